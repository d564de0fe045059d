"""Uses a SummaryWriter in the ways that scripts do, each in folders of its own name."""

import importlib
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np

import hub


def kinds():
    import matplotlib.figure

    with SummaryWriter("kinds") as writer:
        writer.add_text("note", "*hi*")
        writer.add_scalar("loss", 0.1, 3, walltime=1e9)
        writer.add_scalar(tag="loss", scalar_value=np.float32(0.5), global_step=4)
        writer.add_scalars("acc/top", {"train": 0.7, "val": np.array(0.25)}, 5)
        writer.add_image("digit", np.ones((3, 4, 6)), 6, walltime=2e9)
        writer.add_images("grid", np.ones((2, 3, 4, 4)), 6)
        writer.add_figure("plot", matplotlib.figure.Figure((1, 1)), 6)
        writer.add_histogram("weights", np.arange(-5.0, 95.0), 7)
        writer.add_audio("voice", np.zeros(80), 8, sample_rate=8000)
        writer.add_pr_curve("pr", np.array([0, 1]), np.array([0.2, 0.8]), 8)
        writer.add_hparams({"lr": 0.1, "layers": 2}, {"best": 0.9})
        # As stable-baselines3 does.
        for summary in summaries.hparams({"algorithm": "ppo"}, {}):
            writer.file_writer.add_summary(summary)
        # As `add_video` does, which needs a release of moviepy that is no longer kept.
        clip = summaries.Summary.Image(encoded_image_string=Path("clip.gif").read_bytes())
        video = summaries.Summary(value=[summaries.Summary.Value(tag="clip", image=clip)])
        writer.file_writer.add_summary(video, 9)


def repeats():
    """A tag's later values take a shorter way than its first."""

    class Elsewhere(torch.Tensor):
        __module__, is_cpu = "torch", False  # tensorboardX goes by the name.

    class Step:
        def __int__(self):  # As a signal handler would, within the other call.
            writer.add_scalar("inner", 2, 9)
            return 9

    values = [0.1, torch.tensor(0.1, dtype=torch.float64, requires_grad=True)]
    values += [torch.tensor([0.2], dtype=torch.float64), np.int64(2**24 + 1)]
    values += [np.float32(0.5), torch.zeros(1).as_subclass(Elsewhere)]
    with SummaryWriter("repeats") as writer:
        for step, value in enumerate(values):
            writer.add_scalar("loss", value, np.int64(step), 1e9 + step)
            writer.add_scalar("/odd tag", step, step)
        writer.add_scalar("loss", float("inf"), global_step=6, walltime=-1.0)
        writer.add_scalar("loss", scalar_value=0.7, global_step=7)
        writer.add_scalars("loss", {"val": np.array(0.8)}, 8)
        writer.add_scalar("outer", 1, Step())
    writers = []
    for name in ("first", "second"):  # They train side by side, so neither ends the other.
        writers.append(SummaryWriter(name))
        for step in range(3):
            for writer in writers:
                writer.add_scalar(name, step, step)
    assert hub.read_run("first").status == "running"
    for writer in writers:
        writer.close()


def splits():
    writers = [SummaryWriter(f"splits/{name}") for name in ("train", "val")]
    for value, writer in enumerate(writers):
        writer.add_scalar("loss", value, 1)
        writer.close()
    with SummaryWriter("late_train") as train:
        train.add_scalar("loss", 0, 1)
        for step in (1, 2):
            with SummaryWriter("late_val") as val:
                val.add_scalar("loss", 1, step)


def sweeps():
    for value in range(2):
        with SummaryWriter(f"sweep/closed{value}") as writer:
            writer.add_scalar("loss", value, 1)
    kept = []
    for value in range(2):
        kept.append(SummaryWriter(f"sweep/open{value}"))
        kept[-1].add_scalar("loss", value, 1)
    assert hub.read_run("open0").status == "finished"
    with SummaryWriter("search") as writer:
        for lr in (1, 2, 3):
            writer.add_hparams({"lr": lr}, {"best": -lr})


def reopening():
    for step in range(4):
        with SummaryWriter("again") as writer:
            writer.add_scalar("loss", step, step)
    writer.add_scalar("loss", 4, 4)
    writer.close()
    with SummaryWriter("purged") as writer:
        for step in range(4):
            writer.add_scalar("loss", 0, step)
    with SummaryWriter("purged", purge_step=2) as writer:
        writer.add_scalar("loss", 1, 2)


def log_in_worker(writer, step):
    hub.enable()
    writer.add_scalar("loss", step, step)
    writer.flush()


def workers():
    writer = SummaryWriter("pickled")
    writer.add_scalar("loss", 0, 0)
    writer.close()
    worker = multiprocessing.get_context("spawn").Process(target=log_in_worker, args=(writer, 1))
    worker.start()
    worker.join()


def only_tensorboardx():
    with SummaryWriter("forked") as writer:
        for step in range(2):
            fork = multiprocessing.get_context("fork")
            (worker := fork.Process(target=log_in_worker, args=(writer, step))).start()
            worker.join()
    writer = SummaryWriter("repurged", purge_step=2)
    for value, steps in enumerate([range(4), [3]]):
        with writer:  # It purges each time that it opens.
            for step in steps:
                writer.add_scalar("loss", value, step)
    with SummaryWriter("unwritten", write_to_disk=False) as writer:
        writer.add_scalar("loss", 0.1, 1)
        writer.add_text("note", "hi", 1)


def only_torch():
    with SummaryWriter("memory://remote") as writer:
        writer.add_scalar("loss", np.array(0.1), 1, new_style=True, double_precision=True)


def crossing():
    os.environ["HUB_REPORT_TO"] = "tensorboard,visualdl"
    writer = SummaryWriter("crossing")
    writer.add_scalar("loss", 0.5, 1)
    hub.current_run().log({"extra": 2}, 1)
    writer.flush()


if __name__ == "__main__":
    sdk = sys.argv[1]
    hub.enable()
    import torch

    assert "tensorboard" not in sys.modules
    SummaryWriter = importlib.import_module(sdk).SummaryWriter
    summaries = importlib.import_module(f"{sdk}.summary")
    scripts = [kinds, repeats, splits, sweeps, reopening]
    for script in scripts + ([only_tensorboardx] if "X" in sdk else [only_torch, workers]):
        script()
    crossing()
    raise RuntimeError("the script's own")
