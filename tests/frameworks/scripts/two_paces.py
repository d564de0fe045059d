"""A loop that gives TensorBoard each batch's loss, and W&B and MLflow each epoch's mean."""

import time

import mlflow
import wandb
from tensorboardX import SummaryWriter

wandb.init(project="paces", config={"lr": 3.0})
with mlflow.start_run():
    mlflow.log_params({"lr": 3.0, "sizes": (1, 2), "only_here": 1})
    with SummaryWriter("boards/0") as writer:
        writer.add_text("config", "the script's own", 0)
        for epoch in range(2):
            for step in range(4 * epoch, 4 * epoch + 4):
                writer.add_scalar("loss", step, step)
            time.sleep(1.5)  # Longer than a value waits for its twin.
            wandb.log({"loss": -1 - epoch})
            mlflow.log_metric("loss", -1 - epoch, step=epoch)
    with SummaryWriter("boards/1") as writer:
        writer.add_scalar("loss", 100, 0)
    assert dict(wandb.config) == {"lr": 3.0}
    wandb.config.sizes = [1, 2]
    wandb.finish()
    mlflow.log_metric("last", 1)
