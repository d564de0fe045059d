from hub.testing import run_python


def test_asking_whether_the_trackers_are_ready_loads_no_sdk_mirror_or_source():
    script = """
        import sys, hub
        with hub.init(report_to="all") as run:
            assert {"trackio", "swanlab", "clearml", "comet"} <= {*run.trackers, *run.skipped}
        heavy = {"trackio", "swanlab", "clearml", "comet_ml", "dotenv", "requests"}
        heavy |= {"hub.training", "hub.mirror.mirror", "hub.importing"}
        assert not heavy & {*sys.modules}, heavy & {*sys.modules}
    """
    with open(".env", "w") as file:
        file.write("OTHER=1\n")
    run_python(script, env={"HUB_OFFLINE": "1"})
