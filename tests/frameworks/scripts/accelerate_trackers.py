"""Four trainings that use accelerate's trackers as real scripts do. It knows nothing of hub."""

import json
import sys
from pathlib import Path

import numpy as np
from accelerate import Accelerator
from accelerate.tracking import MLflowTracker, TensorBoardTracker, WandBTracker

THREE = ["tensorboard", "wandb", "mlflow"]
PIXELS = np.full((2, 8, 8, 3), 99, np.uint8)
seen = {}


def started(project, log_with, **init_kwargs):
    accelerator = Accelerator(cpu=True, log_with=log_with, project_dir="out")
    accelerator.init_trackers(project, {"lr": 0.1, "size": "small"}, init_kwargs)
    seen[project] = [tracker.name for tracker in accelerator.trackers]
    return accelerator


def train(accelerator):
    for step in (1, 2, 3):
        accelerator.log({"loss": 1 / step}, step=step)


def numbers_only():
    accelerator = started("numbers", THREE)
    train(accelerator)
    accelerator.end_training()
    sdks = ("mlflow", "tensorboard", "wandb")
    Path("sdks.json").write_text(json.dumps([name for name in sdks if name in sys.modules]))


def with_every_sdk():
    import mlflow
    import wandb

    accelerator = started(
        "sdks",
        THREE,
        wandb={"name": "first", "tags": ["a"], "group": "g"},
        mlflow={"run_name": "first", "tags": {"team": "vision"}},
        tensorboard={"flush_secs": 5},
    )
    train(accelerator)
    for tracker in accelerator.trackers:
        if tracker.name == "tensorboard" and isinstance(tracker, TensorBoardTracker):
            tracker.writer.add_images("written", PIXELS, 3, dataformats="NHWC")
            tracker.log_images({"batch": PIXELS}, step=3, dataformats="NHWC")
        elif tracker.name == "wandb" and isinstance(tracker, WandBTracker):
            tracker.log({"validation": [wandb.Image(each, caption="c") for each in PIXELS]}, step=3)
            tracker.log_table("rows", columns=["n"], data=[[1], [2]], step=3)
        elif tracker.name == "mlflow" and isinstance(tracker, MLflowTracker):
            Path("note.txt").write_text("note")
            tracker.log_artifact("note.txt")
        else:
            raise ValueError(f"Unknown tracker {tracker.name}")
    accelerator.get_tracker("tensorboard", unwrap=True).add_scalar("from_writer", 0.25, 3)
    assert accelerator.get_tracker("wandb", unwrap=True) is wandb.run
    wandb.log({"from_wandb": 0.5}, step=3)
    wandb.run.summary["best"] = 7
    assert accelerator.get_tracker("mlflow").tracker.info.run_id == mlflow.active_run().info.run_id
    mlflow.log_metric("from_mlflow", 0.75, step=3)
    mlflow.set_tag("stage", "late")
    masks = {"truth": {"mask_data": np.ones((8, 8), int)}}
    accelerator.log({"masked": wandb.Image(PIXELS[0], masks=masks), "score": 4}, step=4)
    log_kwargs = {"wandb": {"commit": False}, "tensorboard": {"new_style": True}}
    accelerator.log({"timed": 5}, step=5, log_kwargs=log_kwargs)
    accelerator.end_training()
    seen["after"] = [wandb.run, mlflow.active_run()]


def with_subclass_and_instance():
    class Doubling(WandBTracker):
        def log(self, values, step=None, **kwargs):
            super().log({**values, "doubled": 2 * values["loss"]}, step, **kwargs)

    trackers = [Doubling("objects"), "mlflow", TensorBoardTracker("objects", "elsewhere")]
    accelerator = started("objects", trackers)
    train(accelerator)
    accelerator.end_training()


def with_settings_that_only_the_built_ins_have():
    settings = {"wandb": {"mode": "disabled"}, "tensorboard": {"filename_suffix": ".mine"}}
    accelerator = started("settings", THREE[:2], **settings)
    train(accelerator)
    accelerator.end_training()


numbers_only()
with_every_sdk()
with_subclass_and_instance()
with_settings_that_only_the_built_ins_have()
Path("seen.json").write_text(json.dumps(seen))
