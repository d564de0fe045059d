"""Trainings that use Lightning's loggers as real scripts do. It knows nothing of hub."""

import lightning as L
import numpy as np
import torch
import wandb
from lightning.pytorch.loggers import MLFlowLogger, TensorBoardLogger, WandbLogger
from PIL import Image

DATA = torch.utils.data.DataLoader(torch.linspace(-1, 1, 6).reshape(6, 1), batch_size=2)
PIXELS = np.full((8, 8, 3), 99, np.uint8)
URI = "sqlite:///mlflow.db"


class Line(L.LightningModule):
    def __init__(self, case, lr=0.1):
        super().__init__()
        self.save_hyperparameters()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(1, 1)

    def forward(self, x):
        return self.layer(x)

    def training_step(self, x):
        self.log("train_loss", loss := (self(x) - 3 * x).square().mean())
        return loss

    def test_step(self, x):
        self.log("test_loss", (self(x) - 3 * x).square().mean())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.hparams.lr)


class WithMedia(Line):
    def on_train_end(self):
        board, own, flow = self.loggers[:3]
        board.experiment.add_image("drawn", PIXELS, self.global_step, dataformats="HWC")
        own.log_image("samples", [PIXELS, PIXELS], caption=["a", "b"])
        own.log_text("texts", columns=["text"], data=[["one"]], step=self.global_step)
        own.log_table("rows", columns=["n"], data=[[1], [2]])
        own.log_audio("sound", [np.zeros(80)], sample_rate=[8000])
        own.log_video("clip", ["clip.gif"], format=["gif"])
        own.experiment.log({"from_wandb": 0.5})
        flow.experiment.log_metric(flow.run_id, "from_mlflow", 0.75, step=3)


class Doubling(WandbLogger):
    def log_metrics(self, metrics, step=None):
        super().log_metrics({**metrics, "doubled": 2 * step}, step)


def trainer(logger, epochs=1, **arguments):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    return L.Trainer(
        logger=logger,
        accelerator="cpu",
        max_epochs=epochs,
        log_every_n_steps=1,
        **quiet,
        **arguments,
    )


def with_media():
    Image.fromarray(PIXELS).save("clip.gif")
    own = WandbLogger("first", project="media", log_model=True)
    flow = MLFlowLogger("media", "first", URI, tags={"team": "vision"}, log_model=True)
    own.watch(model := WithMedia("media"), log_freq=1)
    (fitted := trainer([TensorBoardLogger("logs", "media"), own, flow])).fit(model, DATA)
    fitted.test(model, DATA, verbose=False)
    wandb.finish()


def with_the_default_logger_and_a_resume():
    first = trainer(True)
    first.logger.log_hyperparams({"seed": 1})
    first.fit(Line("resume"), DATA)
    second = trainer(True, epochs=2)
    second.logger.log_hyperparams({"seed": 1})
    second.fit(Line("resume"), DATA, ckpt_path=first.checkpoint_callback.best_model_path)


def with_prefixes_a_subclass_and_two_of_a_kind():
    own = Doubling(project="several", prefix="w")
    own.log_metrics({"baseline": 9.0}, 0)
    loggers = [own, MLFlowLogger("several", tracking_uri=URI, prefix="m")]
    loggers += [TensorBoardLogger("logs", name, prefix=name) for name in "ab"]
    (fitted := trainer(loggers)).fit(model := Line("several"), DATA)
    fitted.test(model, DATA, verbose=False)
    wandb.finish()


def with_two_spawned_ranks():
    loggers = [TensorBoardLogger("logs", "spawn"), WandbLogger(project="spawn")]
    trainer(loggers, devices=2, strategy="ddp_spawn").fit(Line("spawn"), DATA)
    wandb.finish()


if __name__ == "__main__":
    with_media()
    with_the_default_logger_and_a_resume()
    with_prefixes_a_subclass_and_two_of_a_kind()
    with_two_spawned_ranks()
