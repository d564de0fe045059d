"""A training that reports to the trackers named on its command line, and knows nothing of hub.

A callback also calls each one's SDK itself, as TRL's trainers do.
"""

import sys

import numpy as np
import torch
from tiny_transformers import make_trainer
from transformers import TrainerCallback

PICTURE = np.zeros((4, 4, 3), np.uint8)


def call_comet_ml(step):
    import comet_ml
    import PIL.Image

    experiment = comet_ml.get_running_experiment()
    experiment.log_metric("to_comet", step / 2)
    experiment.log_table("answers.csv", [[step, "a"], [step, "b"]], headers=["step", "answer"])
    experiment.log_image(PIL.Image.fromarray(PICTURE), name="sketch")


def call_trackio(step):
    import trackio

    completions = trackio.Table(columns=["step", "completion"], data=[[step, "a"], [step, "b"]])
    trackio.log({"to_trackio": step / 2, "completions": completions})
    trackio.log({"picture": trackio.Image(PICTURE)})


def call_swanlab(step):
    import swanlab

    swanlab.log({"to_swanlab": step / 2, "sample": swanlab.Text("a")}, step=step)
    swanlab.log({"drawing": swanlab.Image(PICTURE)})


def mend_swanlab():
    """transformers expects `get_run` to give None where the SDK raises, so the built-in fails."""
    import swanlab

    get_run = swanlab.get_run
    swanlab.get_run = lambda: get_run() if swanlab.has_run() else None


def call_clearml(step):
    from clearml import Logger

    logger = Logger.current_logger()
    logger.report_scalar("to_clearml", "to_clearml", step / 2, step)
    logger.report_image("seen", "photo", step, image=PICTURE)
    logger.report_table("seen", "replies", step, table_plot=[["answer"], ["a"], ["b"]])


class CallsTheSdks(TrainerCallback):
    def on_evaluate(self, args, state, control, **given):
        for name in args.report_to:
            globals()[f"call_{name}"](state.global_step)


if "clearml" in sys.argv:
    from clearml import Task
    from clearml_backend import keep_local

    keep_local()
    Task.set_random_seed(None)  # Or its built-in would change the training for all the others.

torch.set_num_threads(1)
if "swanlab" in sys.argv:
    mend_swanlab()
trainer = make_trainer(
    CallsTheSdks(), report_to=sys.argv[1:], run_name="sdks", max_steps=4, eval_steps=2
)
trainer.train()
