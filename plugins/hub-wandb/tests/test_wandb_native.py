"""A script looks for the run that a built-in would have opened, and finds the one hub fills."""

import json
import signal
import textwrap
from pathlib import Path

import pytest
import wandb_backend as backend
from wandb_server import KEY, Server

import hub
from hub.testing import run_python, wait_until
from hub_wandb.names import STEP

ADAPTER = """
    import os, sys, hub
    from hub.training import Lifecycle, Setup, stand_in
    hub.enable()

    def begin(id, framework="transformers", **options):
        life = Lifecycle(framework, id=id, report_to="wandb,jsonl", options={"wandb": options})
        life.begin(Setup(config=[{"lr": 0.5}]))
        stand_in(["wandb"], life.run)
        return life
"""


def train(script, **arguments):
    return run_python(textwrap.dedent(ADAPTER) + textwrap.dedent(script), **arguments)


def points(id, key):
    return [(row.step, row.values[key]) for row in hub.read_run(id).rows() if key in row.values]


def test_trainings_in_a_row_each_have_one_run_with_the_scripts_rows_on_its_axis():
    done = train(
        """
        life = begin("unseen")
        life.run.log({"loss": 1}, 1)
        assert "wandb" not in sys.modules

        import cloudpickle, numpy, wandb
        from wandb import log
        wandb.Image(numpy.eye(2, dtype="uint8")), wandb.Table(["a"], [[1]])
        assert "run" not in vars(wandb)
        assert cloudpickle.loads(cloudpickle.dumps(wandb)) is wandb
        life.end()
        wandb.finish()
        assert not life.run.is_open and wandb.run is None

        life = begin("seen", group="g", config={"given": 1}, settings={"disable_git": True})
        run = life.run
        log({"early": 0})
        assert (wandb.run.id, wandb.config.lr, wandb.init()) == ("seen", 0.5, wandb.run)
        wandb.config.update({"lr": 0.25}, allow_val_change=True)
        for step in (10, 20, 30):
            run.log({"loss": step}, step)
            wandb.log({"half": step}, commit=False)
            assert step != 20 or run.flush(90)
            wandb.log({"extra": step})
        wandb.log({"stepped": 1}, step=2)
        wandb.log({"own": 1, "train/global_step": 33})
        wandb.log({"watched": 1}, commit=False)
        run.log({"loss": 40}, 40)
        wandb.summary["best"] = 3
        assert (wandb.summary["loss"], wandb.run.summary["best"]) == (40, 3)
        print("printed once")
        life.end()
        wandb.finish(3)
        assert not run.is_open and wandb.run is None

        life = begin("left-open", "accelerate")
        for step in range(3):
            life.run.log({"loss": step}, step)
            wandb.log({"a": step}, step=step)
            wandb.log({"b": step}, step=step)
        life.end()

        life = begin("cut")
        life.run.log({"loss": 1}, 1)
        assert wandb.run.id == "cut"
        wandb.finish()
        life.run.log({"loss": 2}, 2)
        assert wandb.run is None
        life.end()

        begin("crashed").run.log_table("t", [{"a": 1}], 1, append=True)
        wandb.define_metric("t")
        raise MemoryError("out of it")
    """,
        env={"HUB_CAPTURE": "console,traceback"},
        exit_code=1,
    )
    assert backend.console("crashed").count("MemoryError: out of it") == 1
    assert (backend.tables("crashed", "t"), backend.exit_code("crashed")) == ([[{"a": 1}]], 1)
    assert (backend.scalars("cut"), backend.exit_code("cut")) == ({"loss": [(1, 1), (2, 2)]}, 0)
    assert "hub could not" not in done.stderr
    assert [len(backend.files(id)) for id in ("unseen", "seen", "left-open")] == [1, 1, 1]
    assert [backend.exit_code(id) for id in ("unseen", "seen", "left-open")] == [0, 3, 0]
    stored, tens = backend.scalars("seen"), [(step, step) for step in (10, 20, 30)]
    assert stored["loss"] == [*tens, (40, 40)]
    assert stored["half"] == stored["extra"] == points("seen", "extra") == tens
    assert (stored["early"], stored["watched"]) == ([(0, 0)], [(40, 1)])
    assert stored["own"] == points("seen", "own") == [(33, 1)]
    assert all(("half" in row) == ("extra" in row) for row in backend.rows("seen"))
    assert points("seen", "stepped") == stored["stepped"] == [(2, 1)]
    assert {"lr": 0.25, "given": 1}.items() <= backend.config("seen").items()
    assert backend.records("seen", "run")[0].run_group == "g"
    assert backend.console("seen").count("printed once") == 1
    assert (hub.read_run("seen").status, points("seen", "best")) == ("failed", [(40, 3)])
    rows = [row for row in backend.rows("left-open") if "a" in row]
    assert [(row[STEP], row["a"], row["b"]) for row in rows] == [(n, n, n) for n in range(3)]


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_a_late_look_and_a_kill_lose_and_repeat_nothing(mode):
    script = """
        run = begin("r").run
        run.log({"loss": 0}, 0)
        assert run.flush(90)
        import wandb
        for step in range(1, 40):
            run.log({"loss": step}, step)
            if step < 20:
                wandb.log({"extra": step})
            assert step != 20 or run.flush(90)
        os.kill(os.getpid(), 9)
    """
    with Server() as server:
        online = {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": KEY}
        env = online | {"WANDB_MODE": mode, "WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL": "1"}
        train(script, env=env, exit_code=-signal.SIGKILL)
        (cursor,) = Path(hub.read_run("r").dir).glob("delivery/wandb*/cursor.json")
        wait_until(lambda: "killed" in (json.loads(cursor.read_text()).get("closed") or ()))
    if mode == "online":
        (stored,) = server.runs.values()
        found, code = {key: stored.points(key) for key in ("loss", "extra")}, stored.exit_code
    else:
        found, code = backend.scalars("r"), backend.exit_code("r")
    assert found == {"loss": [(n, n) for n in range(40)], "extra": [(n, n) for n in range(1, 20)]}
    assert code == 255
