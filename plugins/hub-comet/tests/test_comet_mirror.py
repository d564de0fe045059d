"""Scripts that use the real SDK, offline or with a stand-in for the server."""

import json
from pathlib import Path

import pytest
from comet_backend import Server, uploaded

import hub
from hub.testing import run_python

SCRIPT = """
    import pathlib, wave, numpy as np, PIL.Image, hub
    hub.enable()
    import comet_ml

    experiment = comet_ml.start(project="p")
    experiment.set_name("mine")
    experiment.add_tag("a")
    experiment.log_parameters({"lr": 0.5, "net": {"depth": 3}})
    for value in (1, 2):
        experiment.log_metric("stepless", value)
    experiment.log_metrics({"loss": 0.5, "acc": np.float32(1)}, step=3)
    with experiment.test():
        experiment.log_metric("loss", 0.25)
    experiment.log_other("data", "v2")
    experiment.log_text("hello")
    experiment.log_image(PIL.Image.new("L", (4, 4)), name="digit", step=4)
    with wave.open("voice.wav", "w") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(160))
    experiment.log_audio("voice.wav")
    experiment.log_histogram_3d([-1, 1, 1], name="weights")
    experiment.log_table("t.csv", [[1, "a"], [2, "b"]], headers=["n", "letter"])
    experiment.log_html("<p>")
    experiment.log_asset_data({"a": 1}, name="a.json")
    pathlib.Path("w.bin").write_bytes(b"1")
    experiment.log_model("net", "w.bin")
    experiment.send_notification("Halfway", "running")
    hub.current_run().log({"from_hub": 7}, 5)
    experiment.end()

    off = comet_ml.start(project="off", experiment_config=comet_ml.ExperimentConfig(disabled=True))
    off.log_metrics({"x": 1.0}, step=2)
    off.log_metric("y", 2.0)
    off.end()

    comet_ml.OfflineExperiment(project_name="crash").log_metric("x", 1.0, step=0)
    raise MemoryError
"""


def points(run, key):
    return [(point.step, point.value) for point in run.history(key)]


def test_a_scripts_experiments_are_runs_and_get_nothing_twice(monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "comet")
    run_python(SCRIPT, exit_code=1)
    runs = {run.project: run for run in hub.list_runs()}
    assert {name: run.status for name, run in runs.items()} == {
        "p": "finished",
        "off": "finished",
        "crash": "failed",
    }
    run = runs["p"]
    assert (run.name, run.tags) == ("mine", ["a"])
    assert run.params == {"lr": 0.5, "net/depth": 3, "other/data": "v2"}
    assert {key: points(run, key) for key in run.summary} == {
        "stepless": [(0, 1), (1, 2)],
        "loss": [(3, 0.5)],
        "acc": [(3, 1)],
        "test_loss": [(3, 0.25)],
        "from_hub": [(5, 7)],
    }
    events = [e for e, _ in run.folder.events() if isinstance(e, hub.events.Data) and e.subject]
    assert [(type(e), e.subject, getattr(e, "step", None)) for e in events[:-1]] == [
        (hub.Text, "text", 3),
        (hub.Image, "digit", 4),
        (hub.Audio, "voice.wav", 4),
        (hub.Histogram, "weights", 4),
        (hub.Table, "t", 4),
        (hub.Html, "html", 4),
        (hub.Artifact, "a.json", None),
        (hub.Artifact, "net/w.bin", None),
    ]
    assert (sum(events[3].counts), events[4].rows, events[-1].title) == (3, 2, "Halfway")
    assert json.loads(Path(run.folder.path, events[6].path).read_text()) == {"a": 1}
    assert (points(runs["off"], "x"), points(runs["off"], "y")) == ([(2, 1)], [(2, 2)])

    assert {each.project for each in uploaded().values()} == {"p", "crash"}
    experiment = uploaded()[run.id]
    assert (experiment.points("from_hub"), experiment.others["Name"]) == ([(5, 7)], "mine")
    assert (len(experiment.points("acc")), len(experiment.files("image"))) == (1, 1)
    assert [Path(each.name).name for each in experiment.files("source_code")] == ["train.py"]


def test_online_hub_adds_to_the_scripts_experiment_and_leaves_it_open(monkeypatch):
    with Server() as server:
        monkeypatch.setenv("COMET_URL_OVERRIDE", server.env["COMET_URL_OVERRIDE"])
        monkeypatch.setenv("HUB_REPORT_TO", "comet")
        run_python(f"""
            import hub
            hub.enable()
            import comet_ml

            experiment = comet_ml.Experiment({server.env["COMET_API_KEY"]!r}, "p")
            experiment.log_metric("own", 1.0, step=1)
            hub.current_run().log({{"from_hub": 2}}, 2)
            experiment.flush()
            experiment.end()
        """)
    assert (server.only().points("own"), server.only().points("from_hub")) == ([(1, 1)], [(2, 2)])
    assert "hub/status" not in server.only().others
    assert server.env["COMET_API_KEY"] not in "".join(p.read_text() for p in Path().rglob("*.json"))


STAND_IN = """
    import os, random, sys, hub
    from hub.training import stand_in
    hub.enable()
    for name in ("COMET_AUTO_LOG_ENV_DETAILS", "COMET_INTERNAL_REPORTING"):
        del os.environ[name]
    import comet_ml

    # Were hub to leave the probe on, this would be called in its place.
    probes = []
    comet_ml.experiment.get_env_cloud_details = lambda: probes.append(1)

    assert comet_ml.get_running_experiment() is None
    for step in (3, 6):
        random.seed(0)
        with hub.init("p", id="r", resume=True, report_to="comet_ml", finish_timeout=120) as run:
            stand_in(["comet_ml"], run)
            run.log({"loss": 1}, step)
            experiment = comet_ml.get_running_experiment()
            assert comet_ml.start() is experiment
            experiment.log_metric("own", 2.0)
            assert random.random() == random.Random(0).random()
        assert experiment.ended
    assert not probes
"""


@pytest.mark.parametrize("online", [False, True])
def test_the_native_experiment_is_the_one_that_hub_fills(monkeypatch, online):
    with Server() as server:
        for name, value in (server.env | {"COMET_START_ONLINE": str(online)}).items():
            monkeypatch.setenv(name, value)
        run_python(STAND_IN)
    (experiment,) = (server.experiments if online else uploaded()).values()
    for key, value in (("loss", 1), ("own", 2)):
        assert sorted(experiment.points(key)) == [(3, value), (6, value)]
        assert points(hub.read_run("r"), key) == [(3, value), (6, value)]
    assert not experiment.alive
    assert "clientlib/notify/event" not in server.paths


def test_accelerates_tracker_goes_through_hub_and_still_has_its_experiment(monkeypatch):
    monkeypatch.setenv("COMET_PROJECT_NAME", "loses-to-the-argument")
    run_python(
        """
        import hub
        hub.enable()
        from accelerate import Accelerator

        data = "https://me:hunter2@data.example"
        accelerator = Accelerator(cpu=True, log_with="comet_ml")
        accelerator.init_trackers("p", config={"lr": 0.5})
        accelerator.log({"loss": 1.0}, step=1)
        accelerator.log({"loss": 2.0}, step=2, log_kwargs={"comet_ml": {"epoch": 1}})
        accelerator.get_tracker("comet_ml", unwrap=True).log_metric("own", 3.0)
        accelerator.end_training()
    """,
        "--shift",
        "-1",
        "--fast",
        "--data=a",
        "--hf_token",
        "hunter2",
    )
    (experiment,), (run,) = uploaded().values(), hub.list_runs()
    assert (experiment.project, experiment.params["lr"], experiment.others["hub/id"]) == (
        "p",
        0.5,
        run.id,
    )
    assert [experiment.params[key] for key in ("shift", "fast", "data")] == ["-1", True, "a"]
    assert "hunter2" not in str(experiment.params)
    (code,) = [each.data.decode() for each in experiment.files("source_code")]
    assert ("init_trackers" in code, "hunter2" in code) == (True, False)
    for key, expected in {"loss": [(1, 1), (2, 2)], "own": [(2, 3)]}.items():
        assert sorted(experiment.points(key)) == points(run, key) == expected
