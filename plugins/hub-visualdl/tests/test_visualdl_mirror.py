"""What a script gives a LogWriter, as the journal and another tracker have it."""

import os

import tensorboard_backend
import visualdl_backend as backend

import hub
from hub.testing import run_python

SCRIPT = """
    import os, numpy as np, hub
    from visualdl import LogWriter

    with LogWriter("before") as writer:
        writer.add_scalar("loss", 1, 1)
    hub.enable()
    for name in ("first", "second"):
        with LogWriter(f"{name}/train") as train, LogWriter(f"{name}/val") as val:
            train.add_scalar("loss", 1, 1)
            for step, loss in enumerate([1, 1, np.array(0.1)]):
                val.add_scalar("loss", loss, step)

    os.environ["HUB_REPORT_TO"] = "visualdl,tensorboard"
    writer = LogWriter("kinds")
    writer.add_hparams({"lr": 0.1, "sizes": [1, 2]}, ["loss"])
    writer.add_scalar("loss", 0.1, 3, walltime=10**12)
    writer.add_scalar(tag="loss", value=np.float32(0.5), step=4)
    writer.add_scalars("acc", {"a": 0.25, "b": 0.75}, 5)
    writer.add_text("note", "hi", 6)
    writer.add_image("digit", np.ones((4, 6, 3)), 6)
    writer.add_audio("voice", np.zeros(80), 7)
    writer.add_histogram("weights", np.arange(100), 8)
    hub.current_run().log({"extra": 2}, 9)
    writer.flush()
"""


def test_a_scripts_writers_reach_the_other_trackers_and_visualdl_gets_only_the_rest():
    done = run_python(SCRIPT, env={"HUB_REPORT_TO": "none"})
    assert "could not" not in done.stderr
    first, second, run = hub.list_runs()
    assert (first.name, second.name, run.name) == ("first", "second", "kinds")
    assert first.summary == second.summary == {"train/loss": 1, "val/loss": 0.1}
    assert (run.params, run.history("loss")[0]) == ({"lr": 0.1, "sizes": [1, 2]}, (3, 0.1, 1e9))

    steps = {tag: [s for s, _ in each] for tag, each in tensorboard_backend.scalars(run.id).items()}
    assert steps == {"loss": [3, 4], "acc/a": [5], "acc/b": [5], "extra": [9]}
    board = tensorboard_backend.events(run.id)
    shown = board.Tensors("note/text_summary") + board.Images("digit") + board.Audio("voice")
    (weights,) = board.Histograms("weights")
    assert ([each.step for each in shown], weights.histogram_value.num) == ([6, 6, 7], 100)

    assert {tag: len(each) for tag, each in backend.scalars(None, "kinds").items()} == {
        "loss": 2,
        "extra": 1,
    }
    assert len(os.listdir("kinds")) == 1
