"""Scripts that know nothing of hub, under `hub run`."""

import subprocess
import sys
from pathlib import Path

import stored_runs
import tensorboard_backend
from mlflow_backend import free_port

import hub

TRANSFORMERS = """
import torch
from transformers import HfArgumentParser, Trainer, TrainingArguments

class Line(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x) - labels).square().mean()}

(args,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
data = [{"x": torch.tensor([n / 8]), "labels": torch.tensor([n / 4])} for n in range(8)]
trainer = Trainer(Line(1, 1), args, train_dataset=data, eval_dataset=data)
trainer.train()
trainer.predict(data)
trainer.accelerator.end_training()
"""
TRANSFORMERS_ARGUMENTS = [
    *("--output_dir", "out", "--use_cpu", "--max_steps", "4", "--logging_steps", "1"),
    *("--eval_strategy", "steps", "--eval_steps", "4", "--per_device_train_batch_size", "1"),
]

ACCELERATE = """
import pathlib, torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=True)
accelerator.init_trackers("line", config={"ranks": accelerator.num_processes})
model = torch.nn.Linear(1, 1)
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
first = 1
if pathlib.Path("checkpoint").exists():
    accelerator.load_state("checkpoint")
    first = 3
for step in range(first, first + 3):
    loss = (model(torch.ones(2, 1)) - 4).square().mean()
    accelerator.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    accelerator.log({"loss": loss.item()}, step=step)
    if step == 2:
        accelerator.save_state("checkpoint")
if accelerator.num_processes > 1:
    accelerator.end_training()
"""

LIGHTNING = """
import lightning as L, torch

class Line(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def loss(self, x, name):
        self.log(name, loss := (self.layer(x) - 2 * x).square().mean())
        return loss

    def training_step(self, x):
        return self.loss(x, "train_loss")

    def validation_step(self, x):
        self.loss(x, "val_loss")

    def test_step(self, x):
        self.loss(x, "test_loss")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

data = torch.utils.data.DataLoader(torch.rand(8, 1), batch_size=2)
trainer = L.Trainer(accelerator="cpu", max_epochs=1, log_every_n_steps=1)
trainer.fit(Line(), data, data)
trainer.test(dataloaders=data)
"""

EVERYWHERE = {
    "train/loss": [1, 2, 3, 4],
    "train/epoch": [1, 2, 3, 4],
    "eval/loss": [4],
    "test/loss": [4],
}
"""The steps of the metrics that the same training has under every trainer."""


def hub_run(script, *words):
    Path("train.py").write_text(script)
    command = [sys.executable, "-m", "hub", "run", *words]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr
    (run,) = hub.list_runs()
    assert run.status == "finished"
    return run


def torchrun():
    place = ["--master_addr", "127.0.0.1", "--master_port", str(free_port())]
    return [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", "2", *place]


def steps(points):
    return [step for step, _ in points]


def test_a_tracker_that_hub_does_not_ship_works_in_report_to_of_a_transformers_script(fakes):
    command = [sys.executable, "train.py", *TRANSFORMERS_ARGUMENTS, "--report_to", "notebook"]
    run = hub_run(TRANSFORMERS, "--", *command)
    assert {key: steps(fakes.points(run.id, key)) for key in EVERYWHERE} == EVERYWHERE
    assert fakes.calls(run.id, name="other") == []


def test_transformers_with_no_report_to_under_torchrun_is_one_run():
    command = [*torchrun(), "train.py", *TRANSFORMERS_ARGUMENTS]
    run = hub_run(TRANSFORMERS, "--report-to", "tensorboard", "--", *command)
    (folder,) = {path.parent for path in Path().rglob("events.out.*")}
    scalars = tensorboard_backend.scalars(run.id, folder.parent)
    assert {key: steps(scalars[key]) for key in EVERYWHERE} == EVERYWHERE
    assert run.summary["train/epoch"] == 1  # Four steps see eight rows only with two ranks.


def test_accelerate_is_one_run_under_torchrun_and_resumes_under_accelerate_launch(fakes):
    run = hub_run(ACCELERATE, "--report-to", "notebook", "--", *torchrun(), "train.py")
    assert (run.project, run.params["ranks"]) == ("line", 2)
    assert steps(fakes.points(run.id, "loss")) == [1, 2, 3]

    launch = [sys.executable, "-m", "accelerate.commands.accelerate_cli", "launch", "--cpu"]
    run = hub_run(ACCELERATE, "--report-to", "notebook", "--", *launch, "train.py")
    assert [point.step for point in run.history("loss")] == [1, 2, 3, 4, 5]
    assert fakes.status(run.id) == "finished"  # Though the script never says that it has ended.


def test_lightning_reaches_the_chosen_tracker_and_its_own_tensorboard_once(mlflow_store):
    run = hub_run(LIGHTNING, "--report-to", "mlflow", "--", sys.executable, "train.py")
    assert {
        key: steps(points) for key, points in mlflow_store.metrics(run.id).items()
    } == EVERYWHERE
    (board,) = stored_runs.read(".")["tensorboard"]
    assert (board.place, board.steps("train_loss")) == ("lightning_logs/version_0", [0, 1, 2, 3])
    assert board.steps("train/loss") == []
    assert Path("lightning_logs/version_0/checkpoints/epoch=0-step=4.ckpt").exists()
