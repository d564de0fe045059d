"""A training loop that knows nothing of hub. Its arguments name the SDKs that it calls, and how."""

import contextlib
import os
import sys

import numpy as np

ways = set(sys.argv[1:])
rank = int(os.getenv("RANK", "0"))
config = {"lr": 0.1, "depth": 2}

with contextlib.ExitStack() as stack:
    sinks = []
    if "wandb" in ways and rank == 0:
        import wandb

        wandb.init(project="loops", config=config, tags=["tiny"], sync_tensorboard="sync" in ways)
        if "sync" not in ways:
            sinks.append(lambda key, value, step: wandb.log({key: value}, step=step))
    if "mlflow" in ways and rank == 0:
        import mlflow

        mlflow.set_experiment("loops")
        stack.enter_context(mlflow.start_run(run_name="first", tags={"team": "a"}))
        mlflow.log_params(config)
        sinks.append(mlflow.log_metric)
    if "tensorboard" in ways:
        from tensorboardX import SummaryWriter

        writer = stack.enter_context(SummaryWriter(f"boards/rank{rank}"))
        sinks.append(writer.add_scalar)
        writer.add_image("picture", np.zeros((3, 4, 4)), 0)

    for step in range(0, 50, 10):
        for sink in sinks:
            sink(f"loss_of_{rank}" if rank else "loss", 1 / (step + 2), step)
        if "crash" in ways and step == 20:
            raise RuntimeError("the crash")
    if "wandb" in ways and rank == 0 and "sync" not in ways:
        wandb.log({"samples": wandb.Table(["text"], [["a"], ["b"]])}, step=40)
