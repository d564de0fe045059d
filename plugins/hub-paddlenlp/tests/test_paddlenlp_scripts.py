"""Whole scripts, in processes of their own."""

import os
import subprocess
import sys
from pathlib import Path

import parity
import tensorboard_backend
import visualdl_backend
from mlflow_backend import free_port

import hub
from hub.testing import run_python

EXAMPLE = Path(__file__).parents[3] / "examples" / "paddlenlp_trainer.py"

UNMODIFIED = """
import sys
from tiny_paddlenlp import DATA, CrashAt, make_trainer

if sys.argv[1] == "crash":
    make_trainer(CrashAt(7), report_to=None, save_steps=4).train()
trainer = make_trainer(report_to=None)
trainer.train("out/checkpoint-4")
trainer.evaluate()
trainer.predict(DATA)
assert "mlflow" not in sys.modules
"""

TALKATIVE = """
import wandb
from paddlenlp.trainer import TrainerCallback
from paddlenlp.trainer.integrations import VisualDLCallback
from tiny_paddlenlp import make_trainer

class Extras(TrainerCallback):
    def on_evaluate(self, args, state, control, **given):
        wandb.log({"to_wandb": state.global_step / 2})
        board.vdl_writer.add_scalar("to_board", state.global_step / 4, state.global_step)

trainer = make_trainer(Extras(), report_to="all", max_steps=4, eval_steps=2, save_steps=4)
assert trainer.args.report_to == ["visualdl", "wandb", "tensorboard"]
(board,) = [c for c in trainer.callback_handler.callbacks if isinstance(c, VisualDLCallback)]
trainer.train()
"""


def hub_run(*arguments):
    command = [sys.executable, "-m", "hub", "run", "--report-to", "mlflow,tensorboard", "--"]
    return subprocess.run([*command, sys.executable, *arguments], capture_output=True, text=True)


def test_an_unmodified_script_crashes_and_resumes_as_one_run(mlflow_store):
    Path("train.py").write_text(UNMODIFIED)
    assert "the crash" in hub_run("train.py", "crash").stderr
    (run,) = hub.list_runs()
    assert (run.status, mlflow_store.status(run.id)) == ("failed", "FAILED")

    resumed = hub_run("train.py", "resume")
    assert resumed.returncode == 0, resumed.stderr
    assert [(each.id, each.status) for each in hub.list_runs()] == [(run.id, "finished")]
    assert [each.info.status for each in mlflow_store.runs()] == ["FINISHED"]
    (launch,) = {path.parent for path in Path("out/runs").rglob("*vdlrecords*")}
    for stored, steps in [
        (visualdl_backend.scalars(None, launch), [1, 2, 3, 4, 5, 6, 7, 8]),
        (tensorboard_backend.scalars(run.id, "out/runs"), [1, 2, 3, 4, 5, 6, 7, 8]),
        (mlflow_store.metrics(run.id), [1, 2, 3, 4, 5, 5, 6, 6, 7, 8]),
    ]:
        found = [[s for s, _ in stored[f"{part}/loss"]] for part in ("train", "eval", "test")]
        assert found == [steps, [8], [8]]


def test_a_script_that_talks_to_its_trackers_keeps_all_that_it_had(tmp_path):
    command, uploading = [sys.executable, "-c", TALKATIVE], {"WANDB_LOG_MODEL": "checkpoint"}
    both = parity.run(command, tmp_path, report_to="jsonl", env=uploading)
    both.check()
    assert both.hub.only("wandb").place == "PaddleNLP"
    assert len(list(both.hub.folder.glob("out/runs/*/wandb"))) == 1
    for backend in ("visualdl", "wandb", "tensorboard"):
        stored = both.hub.only(backend)
        assert stored.points("to_wandb") == [(2, 1), (4, 2)]
        assert stored.points("to_board") == [(2, 0.5), (4, 1)]


def test_two_ranks_are_one_run_and_stop_when_one_asks():
    Path("train.py").write_text(
        """
import pathlib
from callbacks_for_tests import StopAt
from tiny_paddlenlp import make_trainer
from hub_paddlenlp import HubCallback

trainer = make_trainer(HubCallback(report_to="none", callbacks=StopAt(3, rank=1)))
step = trainer.train().global_step
pathlib.Path(f"rank{trainer.args.process_index}").write_text(str(step))
"""
    )
    endpoints = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    shared = {
        "PADDLE_DISTRI_BACKEND": "gloo",
        "PADDLE_MASTER": f"127.0.0.1:{free_port()}",
        "PADDLE_TRAINERS_NUM": "2",
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
    }
    ranks = []
    try:
        for rank, endpoint in enumerate(endpoints):
            own = dict.fromkeys(("PADDLE_TRAINER_ID", "PADDLE_RANK_IN_NODE"), str(rank))
            env = os.environ | shared | own | {"PADDLE_CURRENT_ENDPOINT": endpoint}
            ranks.append(subprocess.Popen([sys.executable, "train.py"], env=env))
        assert [rank.wait(200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    assert Path("rank0").read_text() == Path("rank1").read_text() == "3"
    (run,) = hub.list_runs()
    assert ([p.step for p in run.history("train/loss")], run.status) == ([1, 2, 3], "finished")


def test_the_example():
    run_python(EXAMPLE.read_text(), env={"HUB_REPORT_TO": "visualdl"})
    (launch,) = Path("checkpoints/runs").iterdir()
    stored = visualdl_backend.scalars(None, launch)
    assert [step for step, _ in stored["eval/accuracy"]] == [50, 100, 150]
    assert stored["test/accuracy"][0][1] > 0.9
    assert len(list(Path().rglob("*vdlrecords*"))) == 1
