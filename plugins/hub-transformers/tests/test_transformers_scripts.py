"""Whole scripts, in processes of their own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import tensorboard_backend
import visualdl_backend
import wandb_backend
from mlflow_backend import free_port

import hub
from hub.testing import run_python

EXAMPLE = Path(__file__).parents[3] / "examples" / "transformers_trainer.py"
SECRET = "sesame-4f9a1c"

CRASH = """
    import sys
    import hub
    hub.enable()
    from tiny_transformers import CrashAt, make_trainer

    trackers = "mlflow,tensorboard,wandb,visualdl"
    make_trainer(CrashAt(7), report_to=trackers, save_steps=4, hub_token=sys.argv[2]).train()
"""

RESUME = """
    import json, sqlite3, sys
    from tiny_transformers import DATA, make_trainer
    from transformers import TrainerCallback
    import hub
    from hub.testing import wait_until
    hub.enable()
    statuses = []

    class Look(TrainerCallback):
        def on_step_end(self, args, state, control, **given):
            if state.global_step == 6:
                statuses.append(hub.list_runs()[0].status)
                wait_until(lambda: mlflow_statuses() == [("RUNNING",)])

    def mlflow_statuses():
        return sqlite3.connect("mlflow.db").execute("select status from runs").fetchall()

    trainer = make_trainer(Look(), report_to="mlflow,tensorboard,wandb,visualdl")
    trainer.train(resume_from_checkpoint=True)
    results = trainer.evaluate() | trainer.predict(DATA).metrics
    imported = {"mlflow", "tensorboard", "wandb", "visualdl"} & {*sys.modules}
    print(json.dumps([results, statuses, sorted(imported)]))
"""


def holding(secret):
    return {p for p in Path().rglob("*") if p.is_file() and secret.encode() in p.read_bytes()}


def test_a_crash_and_its_resume_are_one_run_in_every_backend(mlflow_store):
    uploading = {"HF_MLFLOW_LOG_ARTIFACTS": "1"}
    crashed = run_python(CRASH, "--hub_token", SECRET, env=uploading, exit_code=1)
    assert "the crash" in crashed.stderr
    (run,) = hub.list_runs()
    id = run.id
    assert (run.status, wandb_backend.status(id)) == ("failed", "failed")
    assert mlflow_store.status(id) == "FAILED"
    assert [step for step, _ in mlflow_store.history(id, "train/loss")] == [1, 2, 3, 4, 5, 6]
    assert "checkpoint-4/optimizer.pt" in mlflow_store.files(id, f"model-{id}")
    # The Trainer itself pickles its arguments, token and all.
    assert holding(SECRET) <= {Path("out/checkpoint-4/training_args.bin")}

    results, statuses, imported = json.loads(run_python(RESUME).stdout.splitlines()[-1])
    assert (statuses, imported) == (["running"], [])
    assert [(run.id, run.status) for run in hub.list_runs()] == [(id, "finished")]
    assert [run.info.status for run in mlflow_store.runs()] == ["FINISHED"]
    assert wandb_backend.status(id) == "finished"
    assert len(list(Path("wandb").glob("offline-run-*"))) == len(wandb_backend.files(id))
    (boards,) = Path("out/runs").iterdir()
    for stored, steps in [
        (tensorboard_backend.scalars(None, boards), [1, 2, 3, 4, 5, 6, 7, 8]),
        (visualdl_backend.scalars(id), [1, 2, 3, 4, 5, 6, 7, 8]),
        # These two keep the abandoned rows that they already have.
        (mlflow_store.metrics(id), [1, 2, 3, 4, 5, 5, 6, 6, 7, 8]),
        (wandb_backend.scalars(id), [1, 2, 3, 4, 5, 6, 5, 6, 7, 8]),
    ]:
        assert [step for step, _ in stored["train/loss"]] == steps
        assert stored["eval/loss"] == [(8, pytest.approx(results["eval_loss"]))]
        assert stored["test/loss"] == [(8, pytest.approx(results["test_loss"]))]


def test_two_ranks_are_one_run_and_stop_when_one_asks(fakes):
    Path("train.py").write_text(
        """
import pathlib, time, torch
from callbacks_for_tests import StopAt
from tiny_transformers import make_trainer
from hub_transformers import HubCallback

callback = HubCallback(report_to="notebook", callbacks=StopAt(3, rank=1), log_model="checkpoint")
trainer = make_trainer(callback, ddp_backend="gloo", ddp_timeout=100, save_steps=3)
if trainer.args.process_index:
    save = trainer._save_rng_state
    trainer._save_rng_state = lambda folder: (time.sleep(1), save(folder))
step = trainer.train().global_step
trainer.evaluate()
pathlib.Path(f"rank{trainer.args.process_index}").write_text(str(step))
torch.distributed.destroy_process_group()
"""
    )
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", "2"]
    address = ["--master_addr", "127.0.0.1", "--master_port", str(free_port())]
    done = subprocess.run([*launcher, *address, "train.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Path("rank0").read_text() == Path("rank1").read_text() == "3"
    (run,) = hub.list_runs()
    assert [step for step, _ in fakes.points(run.id, "train/loss")] == [1, 2, 3]
    assert [step for step, _ in fakes.points(run.id, "eval/loss")] == [3]
    (_, checkpoint, _, _), (_, files, _, _) = fakes.calls(run.id, "artifact")
    assert "rng_state_1.pth" in checkpoint  # Though that rank is slow to write it.
    assert ("model.safetensors" in files, fakes.status(run.id)) == (True, "finished")


def test_hub_run_sends_an_unmodified_script_to_a_third_partys_tracker(fakes):
    Path("train.py").write_text(
        """
from tiny_transformers import DATA, make_model
from transformers import HfArgumentParser, Trainer, TrainingArguments

(args,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
Trainer(make_model(), args, train_dataset=DATA).train()
"""
    )
    flags = ["--report_to", "notebook", "--max_steps", "2", "--logging_steps", "1", "--use_cpu"]
    command = [sys.executable, "-m", "hub", "run", "--", sys.executable, "train.py", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (run,) = hub.list_runs()
    assert [step for step, _ in fakes.points(run.id, "train/loss")] == [1, 2]
    assert fakes.calls(run.id, name="other") == []


def test_the_example(mlflow_store):
    run_python(EXAMPLE.read_text(), env={"HUB_REPORT_TO": "mlflow,tensorboard"})
    (run,) = hub.list_runs()
    (events,) = {file.parent for file in Path().rglob("*tfevents*")}
    for stored in (mlflow_store.metrics(run.id), tensorboard_backend.scalars(None, events)):
        assert [step for step, _ in stored["eval/accuracy"]] == [50, 100, 150]
        assert stored["test/accuracy"][0][1] > 0.9
    assert len(mlflow_store.runs()) == 1
