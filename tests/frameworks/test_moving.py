"""A run of each SDK's own goes to every tracker that can be read back."""

import math
from pathlib import Path

import numpy as np
import pytest
import tensorboard_backend

import hub
from hub.testing import run_python

TRACKERS = ["jsonl", "mlflow", "tensorboard", "visualdl", "wandb"]
CURVE = [(step, 1 / step) for step in (1, 2, 3, 5, 8)]
IMAGE = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)


def mlflow(folder):
    from mlflow import MlflowClient

    client = MlflowClient(Path(folder).absolute().as_uri())
    id = client.create_run(client.create_experiment("digits"), run_name="first").info.run_id
    client.log_param(id, "lr", 0.5)
    for step, value in CURVE:
        client.log_metric(id, "train/loss", value, step=step)
    client.log_metric(id, "odd: key", math.nan, step=8)
    client.log_image(id, IMAGE, key="sample", step=3, synchronous=True)
    client.log_table(id, {"prompt": ["a", "b"]}, "answers.json")
    client.log_text(id, "weights", "model/weights.txt")
    client.set_terminated(id, "FAILED")


def wandb(folder):
    run_python(f"""
        import numpy, wandb
        with wandb.init(dir={folder!r}, project="digits", config={{"lr": 0.5}}) as run:
            for step, value in {CURVE}:
                run.log({{"train/loss": value, "odd@key": float("inf")}}, step)
            table = wandb.Table(["prompt"], [["a"], ["b"]])
            image = wandb.Image(numpy.array({IMAGE.tolist()}, "uint8"))
            run.log({{"sample": image, "answers": table, "h": wandb.Histogram([1, 2, 2])}}, 9)
    """)


def tensorboard(folder):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(f"{folder}/first") as writer:
        for step, value in CURVE:
            writer.add_scalar("train/loss", value, step)
        writer.add_image("sample", IMAGE, 3, dataformats="HWC")
        writer.add_text("note", "hello", 3)
        writer.add_histogram("h", IMAGE, 3)
        writer.add_audio("tone", np.zeros(800), 3, sample_rate=8000)
        writer.add_hparams({"lr": 0.5}, {"best": 0.125})


def visualdl(folder):
    from visualdl import LogWriter

    with LogWriter(f"{folder}/first") as writer:
        writer.add_hparams({"lr": 0.5}, ["train/loss"])
        for step, value in CURVE:
            writer.add_scalar("train/loss", value, step)
        writer.add_image("sample", IMAGE, 3)
        writer.add_text("note", "hello", 3)
        writer.add_histogram("h", IMAGE.ravel(), 3)


def files(folder):
    from lightning.pytorch.loggers import CSVLogger

    logger = CSVLogger(folder)
    logger.log_hyperparams({"lr": 0.5})
    for step, value in CURVE:
        logger.log_metrics({"train_loss": value}, step)
    logger.finalize("success")


def test_every_source_is_imported_delivered_and_verified(mlflow_store, monkeypatch):
    """In one test, so that the couriers are reused."""
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    Path("new").mkdir()
    asked = {"to": TRACKERS, "options": {"wandb": {"dir": "new"}}, "verify": True}
    writers = {
        f"old/{each.__name__}": each for each in (mlflow, wandb, tensorboard, visualdl, files)
    }
    for folder, write in writers.items():
        write(folder)
    for folder in writers:
        (report,) = hub.import_runs(folder, artifacts=True, **asked)
        assert report.problems == [], folder
        differences = {each.tracker: each.differences for each in report.verdicts}
        assert differences == {tracker: [] for tracker in TRACKERS}, folder
        assert min(each.compared for each in report.verdicts) >= len(CURVE), folder
        assert float(mlflow_store.run(report.id).data.params["lr"]) == 0.5, folder
        steps, values = zip(*tensorboard_backend.scalars(report.id)["train/loss"], strict=True)
        assert (steps, values) == tuple(map(pytest.approx, zip(*CURVE, strict=True))), folder
