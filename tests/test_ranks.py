"""Jobs of several processes. The launcher is only its variables here; torchrun has its own test."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import hub
from hub.start.rank import job_rank
from hub.testing import wait_until

JOB = {"WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
BEGIN = """
import os, sys, time, hub
rank = int(os.environ["RANK"])
def tell(name):
    open(name, "w").close()
def wait(name):
    while not os.path.exists(name):
        time.sleep(0.02)
tell(f"up{rank}")
for each in range(int(os.environ["WORLD_SIZE"])):
    wait(f"up{each}")
"""


def launch(script, each=lambda rank: {}):
    """Returns the ranks' exit codes, and what they printed."""
    for old in Path().glob("up?"):
        old.unlink()
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", BEGIN + textwrap.dedent(script)],
            env=os.environ | JOB | {"RANK": str(rank), "HUB_REPORT_TO": "notebook"} | each(rank),
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(3)
    ]
    printed = "".join(process.communicate()[1] for process in ranks)
    assert "hub/" not in printed.partition("Traceback")[2], printed
    return [process.returncode for process in ranks], printed


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ("RANK=8", None),
        ("RANK=1 WORLD_SIZE=1", None),
        ("RANK=-1 WORLD_SIZE=2", None),
        ("LOCAL_RANK=1", None),
        ("SLURM_PROCID=3 SLURM_NTASKS=4", None),
        ("OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4", None),
        ("SLURM_PROCID=3 SLURM_NTASKS=4 MASTER_ADDR=node1 RAY_RAYLET_PID=7", None),
        ("RANK=0 WORLD_SIZE=2", 0),
        ("RANK=1 WORLD_SIZE=2", 1),
        ("RANK=0 WORLD_SIZE=8 SLURM_PROCID=1 SLURM_NTASKS=2", 0),
        ("PADDLE_TRAINER_ID=1 PADDLE_TRAINERS_NUM=2", 1),
        ("SLURM_PROCID=3 SLURM_NTASKS=4 MASTER_ADDR=node1", 3),
        ("PMI_RANK=2 PMI_SIZE=4 MASTER_ADDR=node1", 2),
        ("LOCAL_RANK=1 NODE_RANK=0 WORLD_SIZE=2 SLURM_PROCID=0 SLURM_NTASKS=2", 1),
        ("LOCAL_RANK=1 NODE_RANK=2 LOCAL_WORLD_SIZE=4 WORLD_SIZE=16", 9),
    ],
)
def test_a_rank_counts_only_in_a_job(monkeypatch, variables, rank):
    for name, value in (pair.split("=") for pair in variables.split()):
        monkeypatch.setenv(name, value)
    assert job_rank() == rank
    with hub.init(report_to="none", finish_timeout=0) as run:
        assert run.dir.exists() == (not rank)


def test_bad_settings_are_explained(monkeypatch):
    with pytest.raises(hub.UsageError, match="Use 'merge', 'all', 'first'"):
        hub.init(ranks="some")
    monkeypatch.setenv("WORLD_SIZE", "many")
    with pytest.raises(hub.SettingsError, match="WORLD_SIZE is 'many'"):
        hub.init()


EVERY_RANK_LOGS = """
    with hub.init(config={{"lr": 1}}) as run:
        for step in range(5):
            run.log({{"x": step + 10 * rank}} | ({{"loss": step}} if rank == 2 else {{}}), step)
        run.log_text("note", str(rank))
        {last}
"""
STEPS = [(step, step) for step in range(5)]


@pytest.mark.parametrize("first", ["any", "rank 0 is over first", "rank 0 starts last"])
def test_trackers_get_rank_0_and_the_keys_that_only_others_log(fakes, first):
    script = textwrap.dedent(EVERY_RANK_LOGS.format(last="tell(f'logged{rank}')"))
    if first == "rank 0 is over first":
        script = f"rank and wait('over')\n{script}\ntell('over')"
    elif first == "rank 0 starts last":
        script = f"rank or [wait('logged1'), wait('logged2')]\n{script}"
    codes, printed = launch(script, lambda rank: {})
    (record,) = hub.list_runs()
    assert (codes, record.status, fakes.status(record.id)) == ([0] * 3, "finished", "finished"), (
        printed
    )
    assert fakes.points(record.id) == fakes.points(record.id, "loss") == STEPS
    assert fakes.calls(record.id, "text") == [["note", 4, "0"]]
    assert record.summary == {"x": 4, "loss": 4}
    assert [point.value for point in record.history("x", rank=1)] == [10, 11, 12, 13, 14]


def test_all_keeps_every_ranks_keys_apart(fakes):
    launch(EVERY_RANK_LOGS.format(last="pass"), lambda rank: {"HUB_RANKS": "all"})
    (record,) = hub.list_runs()
    for rank in range(3):
        assert fakes.points(record.id, f"rank_{rank}/x") == [(s, s + 10 * rank) for s in range(5)]
    assert {key for key, *_ in fakes.calls(record.id, "text")} == {
        f"rank_{r}/note" for r in range(3)
    }


def test_first_writes_rank_0_alone(fakes):
    launch(EVERY_RANK_LOGS.format(last="pass"), lambda rank: {"HUB_RANKS": "first"})
    (record,) = hub.list_runs()
    assert (record.summary, len(os.listdir(record.dir / "journal"))) == ({"x": 4}, 1)


def test_without_shared_storage_a_rank_keeps_a_folder_of_its_own(fakes):
    Path("hub.toml").write_text("finish_timeout = 2")
    _, printed = launch(EVERY_RANK_LOGS.format(last="pass"), lambda rank: {"HUB_DIR": f"n{rank}"})
    (record,) = hub.list_runs("n2")
    assert (record.summary, record.status) == ({"x": 24, "loss": 4}, "finished")
    assert f"Rank 2 cannot see the run of rank 0, so what it logged is in {record.dir}" in printed


def test_each_run_of_each_job_gets_its_own_ranks_data(fakes):
    for job in range(2):
        launch(f"""
            for fold in range(2):
                with hub.init(name=f"{job} {{fold}}") as run:
                    run.log({{f"from{{rank}}": {job} * 10 + fold}})
        """)
    assert {record.name: record.summary for record in hub.list_runs()} == {
        f"{job} {fold}": {f"from{rank}": job * 10 + fold for rank in range(3)}
        for job in range(2)
        for fold in range(2)
    }


def test_a_job_that_is_killed_for_one_ranks_crash_has_failed(fakes):
    launch("""
        import atexit
        atexit.register(tell, f"gone{rank}")
        run = hub.init(id="r")
        if rank == 0:
            tell("open")
            wait("gone1")
            os.kill(os.getpid(), 15)
        wait("open")
        assert rank != 1
    """)
    assert wait_until(lambda: fakes.status("r")) == hub.read_run("r").status == "failed"


@pytest.mark.parametrize("mode", ["merge", "first"])
def test_a_rank_that_crashes_after_rank_0_is_over_fails_the_run(fakes, mode):
    script = """
        with hub.init(id="r"):
            rank and wait("over")
            assert rank != 1
        tell("over")
    """
    launch(script, lambda rank: {"HUB_RANKS": mode})
    assert fakes.status("r") == hub.read_run("r").status == "failed"


def test_flush_waits_for_a_key_that_only_another_rank_logs(fakes):
    Path(fakes.folder, "sitecustomize.py").write_text(
        "import hub.journal.ranks; hub.journal.ranks.UNDECIDED_SECONDS = 3"
    )
    codes, _ = launch("""
        with hub.init(id="r") as run:
            if rank == 1:
                run.flush(0), wait("open"), run.log({"loss": 1}), tell("logged")
            if rank == 0:
                tell("open"), wait("logged")
                assert run.flush(90) and "loss" in open("notebook-r.calls").read()
    """)
    assert codes == [0, 0, 0]


def test_after_a_resume_every_rank_counts_on_and_offline_none_waits(fakes):
    script = """
        with hub.init(id="r", resume=True) as run:
            rank == 0 and tell("open") or wait("open")
            for _ in range(2):
                run.log({f"from{rank}": 1})
            assert not run.flush(None)
    """
    for _ in range(2):
        assert launch(script, lambda rank: {"HUB_OFFLINE": "1"})[0] == [0, 0, 0]
    assert [point.step for point in hub.read_run("r").history("from2")] == [0, 1, 2, 3]


def test_a_subprocess_of_rank_0_does_not_take_its_place(fakes):
    launch("""
        import subprocess
        with hub.init(id="r") as run:
            if rank == 0:
                subprocess.run([sys.executable, "-c", "import hub; hub.init(report_to=[])"])
                tell("ran")
            wait("ran")
            run.log({f"from{rank}": 1})
    """)
    assert hub.read_run("r").summary.keys() == {"from0", "from1", "from2"}


def test_a_run_that_was_opened_before_the_job_existed_is_found(fakes, monkeypatch):
    """As when Lightning starts the other ranks from within the script."""
    script = """
        import hub, sys
        sys.modules["hub.start.meeting"]._count = iter([int(sys.argv[1])])
        with hub.init() as run:
            run.log({"other": 1})
    """
    with hub.init(id="r", report_to="notebook") as run:
        for name, value in (JOB | {"LOCAL_RANK": "0"}).items():
            monkeypatch.setenv(name, value)
        (note,) = wait_until(lambda: list(Path("hub_runs/.jobs").glob("[!.]*")))
        command = [sys.executable, "-c", textwrap.dedent(script), note.name.partition("-")[2]]
        subprocess.run(command, env=os.environ | {"LOCAL_RANK": "1"}, check=True)
    assert fakes.points(run.id, "other") == [(0, 1)]
