"""The orders of calls that every framework is held to. PaddleNLP's are with its plugin."""

import inspect
from pathlib import Path

import call_orders
import lightning as L
import pytest
import tiny_transformers
import torch
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import hub
import hub_torch
from hub_accelerate import HubTracker
from hub_lightning import HubLogger
from hub_transformers import HubCallback

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")
DATA = DataLoader(torch.linspace(-1, 1, 4).reshape(4, 1), batch_size=2)


class Line(torch.nn.Linear):
    def __init__(self, crash_at=None):
        super().__init__(1, 1)
        self.crash_at, self.steps = crash_at, 0

    def forward(self, x):
        self.steps += torch.is_grad_enabled()
        if self.steps == self.crash_at:
            raise RuntimeError("the crash")
        return (super().forward(x) - x).square().mean()


class Transformers(call_orders.ControlJob):
    tiny, make_adapter = tiny_transformers, HubCallback


class Module(L.LightningModule):
    def __init__(self, rate, crash_at):
        super().__init__()
        self.save_hyperparameters("rate")
        self.line = Line(crash_at)

    def training_step(self, x):
        self.log("loss", loss := self.line(x))
        return loss

    def validation_step(self, x):
        self.log("val_loss", self.line(x))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.rate)


class Lightning(call_orders.Job):
    rate_key, make_adapter = "rate", HubLogger

    def build(self):
        self.model = Module(self.rate, self.crash_at)
        self.trainer = L.Trainer(
            logger=self.adapter,
            callbacks=[ModelCheckpoint(self.folder, "{step}", save_top_k=-1)],
            max_steps=self.steps,
            log_every_n_steps=1,
            accelerator="cpu",
            enable_progress_bar=False,
            enable_model_summary=False,
        )

    def train(self):
        start, self.start = self.start, None
        self.trainer.fit(self.model, DATA, ckpt_path=start)

    def evaluate(self):
        self.trainer.validate(self.model, DATA, ckpt_path=self.start, verbose=False)

    def log(self, metrics):
        self.adapter.log_metrics(metrics)

    def checkpoint(self, step):
        return f"{self.folder}/step={step}.ckpt"


class Accelerate(call_orders.Job):
    rate_key, make_adapter, shares_adapters = "rate", HubTracker, False

    def build(self):
        self.accelerator = Accelerator(cpu=True, log_with=self.adapter, project_dir=self.folder)
        model = Line(self.crash_at)
        optimizer = torch.optim.SGD(model.parameters(), self.rate)
        self.model, self.optimizer = self.accelerator.prepare(model, optimizer)
        self.accelerator.init_trackers("line", {"rate": self.rate})
        self.step = 0
        if self.start:
            self.accelerator.load_state(self.start)
            self.step = int(Path(self.start).name)

    def train(self):
        try:
            while self.step < self.steps:
                self.accelerator.backward(loss := self.model(torch.ones(2, 1)))
                self.optimizer.step()
                self.step += 1
                self.log({"train/loss": loss})
                if self.step % 2 == 0:
                    self.accelerator.save_state(self.checkpoint(self.step))
        except RuntimeError:
            self.accelerator.end_training()
            raise

    def evaluate(self):
        self.log({"eval/loss": 1})

    def log(self, metrics):
        self.accelerator.log(metrics, self.step)

    def checkpoint(self, step):
        return f"{self.folder}/{step}"


class Torch(call_orders.Job):
    """Its trainer is its own adapter, and has no `log`."""

    rate_key, make_adapter = "optimizer/lr", dict

    def build(self):
        self.adapter = hub_torch.Trainer(
            Line(self.crash_at),
            log_dir=self.folder,
            max_steps=self.steps,
            resume_from=self.start,
            verbose_step_count=1,
            progress_bar=False,
            device="cpu",
            **self.adapter,
        )
        self.step, self.waiting = 0, None

    def train(self):
        optimizer = torch.optim.SGD(self.adapter.model.parameters(), self.rate)
        self.step = self.adapter.train(DATA, optimizer).step

    def evaluate(self):
        self.adapter.evaluate(DATA)
        if self.waiting:
            self.log(self.waiting)

    def log(self, metrics):
        self.waiting = None if self.run else metrics
        if self.run:
            self.run.log(metrics, self.step)

    def checkpoint(self, step):
        return next(Path(self.folder).rglob(f"checkpoint-{step}.pt"))


@pytest.mark.parametrize("order", call_orders.ORDERS)
@pytest.mark.parametrize("kind", [Transformers, Lightning, Accelerate, Torch])
def test_an_order_of_calls_makes_the_expected_runs(kind, order, fakes):
    call_orders.check(order, kind, fakes)


@pytest.mark.parametrize("adapter", [HubCallback, HubLogger, HubTracker, hub_torch.Trainer])
def test_an_adapter_spells_out_every_argument_of_init(adapter):
    parameters = inspect.signature(adapter).parameters
    assert {*inspect.signature(hub.init).parameters, "log_model", "watch", "trial"} <= {*parameters}
    assert inspect.Parameter.VAR_KEYWORD not in {each.kind for each in parameters.values()}
