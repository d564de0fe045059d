"""Fit a line with Lightning, then test it. Both land in one run.

python examples/lightning_trainer.py
"""

import lightning as L
import torch
from torch.utils.data import DataLoader

from hub_lightning import HubLogger


class Line(L.LightningModule):
    def __init__(self, learning_rate=0.1):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(1, 1)

    def loss(self, x, name):
        loss = torch.nn.functional.mse_loss(self.layer(x), 3 * x + 1)
        self.log(name, loss)
        return loss

    def training_step(self, x):
        return self.loss(x, "train_loss")

    def validation_step(self, x):
        self.loss(x, "val_loss")

    def test_step(self, x):
        self.loss(x, "test_loss")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.hparams.learning_rate)


if __name__ == "__main__":
    train, validation, test = (DataLoader(torch.randn(n, 1), batch_size=16) for n in (160, 32, 32))
    logger = HubLogger("line", callbacks="nan_guard")
    trainer = L.Trainer(logger=logger, max_epochs=3, log_every_n_steps=5, devices=1)
    trainer.fit(Line(), train, validation)
    trainer.test(dataloaders=test, ckpt_path="best")
