"""A loop that gives TensorBoard each batch's loss, and W&B and MLflow each epoch's mean."""

import sys
import time

import mlflow
import wandb
from tensorboardX import SummaryWriter

wandb.init(project="paces", config={"lr": 3.0})
with mlflow.start_run():
    mlflow.log_params({"lr": 3.0, "sizes": (1, 2), "only_here": 1})
    for fold in range(int(sys.argv[1])):
        with SummaryWriter(f"boards/{fold}") as writer:
            writer.add_text("config", "the script's own", 0)
            for epoch in range(3):
                for step in range(4 * epoch, 4 * epoch + 4):
                    writer.add_scalar("loss", 100 * fold + step, step)
                time.sleep(1.5)  # Longer than a value waits for its twin.
                wandb.log({"loss": -1 - epoch - 10 * fold})
                mlflow.log_metric("loss", -1 - epoch - 10 * fold, step=3 * fold + epoch)
    assert dict(wandb.config) == {"lr": 3.0}
    wandb.config.sizes = [1, 2]
    wandb.finish()
    mlflow.log_metric("last", 1)
