"""What the trainers write by themselves is imported under the names that their adapters use."""

import argparse
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.loggers import CSVLogger
from tiny_transformers import CrashAt, make_trainer

import hub
from hub_transformers import HubCallback


def curves(run):
    return {key: [point[:2] for point in run.history(key)] for key in run.summary}


def test_a_trainers_checkpoints_give_what_its_adapter_logged():
    arguments = {"save_steps": 2, "eval_steps": 4, "save_total_limit": 2, "report_to": "none"}
    callback = HubCallback(report_to="none")
    with pytest.raises(RuntimeError, match="the crash"):
        make_trainer(callback, CrashAt(6), **arguments).train()
    (first,) = hub.import_runs("out", dir="imported")
    run = hub.read_run(first.id, "imported")
    assert (run.status, len(run.history("train/loss"))) == ("killed", 4)

    trainer = make_trainer(callback, **arguments)
    trainer.train(resume_from_checkpoint=True)
    trainer.save_state()
    callback.finish()
    (grown,) = hub.import_runs("out", dir="imported")
    assert (grown.id, grown.problems, run.status) == (run.id, [], "finished")
    assert curves(run) == curves(hub.read_run(callback.run.id))
    assert (run.params["max_steps"], run.params["hidden_size"]) == (8, 4)
    assert [each.outcome for each in hub.import_runs("out")] == ["hub's own"]


class Model(lightning.LightningModule):
    def __init__(self, lr, betas, data, act, args):
        super().__init__()
        self.save_hyperparameters()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def training_step(self, batch):
        self.log("train_loss", self.global_step / 2)
        return self.weight.sum()

    def validation_step(self, batch):
        self.log("val_loss", 0.25, batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def test_lightnings_csv_logger():
    model = Model(1e-5, (0.9, 0.99), Path("/data"), torch.nn.ReLU, argparse.Namespace(depth=3))
    trainer = lightning.Trainer(
        logger=CSVLogger("."),
        max_epochs=2,
        log_every_n_steps=1,
        accelerator="cpu",
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    batches = torch.utils.data.DataLoader([0.0, 1.0])
    trainer.fit(model, batches, batches)
    (report,) = hub.import_runs("lightning_logs")
    run = hub.read_run(report.id)
    assert (report.problems, run.name) == ([], "version_0")
    assert curves(run) == {
        "train/epoch": [(0, 0), (1, 0), (2, 1), (3, 1)],
        "train/loss": [(0, 0), (1, 0.5), (2, 1), (3, 1.5)],
        "eval/loss": [(1, 0.25), (3, 0.25)],
    }
    assert run.params == {
        "lr": 1e-5,
        "betas": [0.9, 0.99],
        "data": "/data",
        "act": "torch.nn.modules.activation.ReLU",
        "args/depth": 3,
    }
