"""Tiny models and data for hub-torch's tests."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

import hub
from hub_torch import Trainer


class Net(nn.Module):
    """In double precision, so that a wrong weighting cannot hide within a tolerance."""

    def __init__(self, dropout=0.0, norm=False, dtype=torch.float64):
        super().__init__()
        torch.manual_seed(0)
        middle = [nn.BatchNorm1d(8)] if norm else []
        layers = [nn.Linear(4, 8), *middle, nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, 3)]
        self.layers = nn.Sequential(*layers).to(dtype)

    def forward(self, x, labels=None):
        logits = self.layers(x)
        if labels is None:
            return {"logits": logits}
        return {"loss": F.cross_entropy(logits, labels), "logits": logits}


def points(count, seed=1, dtype=torch.float64):
    x = torch.randn(count, 4, dtype=dtype, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(x, x[:, :3].argmax(1))


def loader(count=20, batch_size=4, dtype=torch.float64, **options):
    return DataLoader(points(count, dtype=dtype), batch_size, **options)


class Stream(IterableDataset):
    """No length. With `shuffle`, its order comes from Python's global generator."""

    def __init__(self, samples, shuffle=False):
        self.samples, self.shuffle = list(samples), shuffle

    def __iter__(self):
        left = list(self.samples)
        while left:
            yield left.pop(random.randrange(len(left)) if self.shuffle else 0)


class Noisy(Dataset):
    """Augments with each of the three global generators."""

    def __init__(self, count):
        self.points = points(count)

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        x, label = self.points[index]
        return x + 0.1 * (torch.rand(4) + random.gauss(0, 1) + np.random.normal()), label


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def trainer_for(model, **options):
    defaults = {"report_to": "none", "num_epochs": 2, "device": "cpu", "log_dir": "out"}
    return Trainer(model, **defaults | options)


def sgd(model, lr=0.1):
    return torch.optim.SGD(model.parameters(), lr, momentum=0.9)


def accuracy(logits, labels):
    return {"accuracy": (logits.argmax(1) == labels).double().mean()}


def scripted(scores):
    """A `compute_metrics` that gives these scores in turn."""
    scores = iter(scores)
    return lambda predictions, targets: {"score": next(scores)}


def weights(model):
    return {name: value.clone() for name, value in model.state_dict().items()}


def assert_same(actual, expected, tolerance=0.0):
    actual, expected = (weights(m) if isinstance(m, nn.Module) else m for m in (actual, expected))
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


def logged(trainer, key):
    return [(point.step, point.value) for point in hub.read_run(trainer.run.id).history(key)]


def steps_of(trainer, key):
    return [step for step, _ in logged(trainer, key)]


def saved_steps(folder="out"):
    return sorted(int(path.stem.split("-")[1]) for path in Path(folder).rglob("checkpoint-*.pt"))


def torchrun(script, folder):
    """With two ranks, on loopback."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HUB_")}
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*launch, *meeting, script],
        cwd=folder,
        env=environment | {"HOME": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


class CrashAt:
    def __init__(self, step, crash=None):
        self.step, self.crash = step, crash

    @hub.hookimpl
    def hub_step_end(self, state):
        if state.step == self.step:
            if self.crash:
                self.crash()
            raise ZeroDivisionError


def everything_on(data, seed=0, **options):
    """Train with dropout, BatchNorm, Adam, a schedule, accumulation, clipping and EMA."""
    model = Net(dropout=0.3, norm=True)
    seed_all(seed)
    optimizer = torch.optim.AdamW(model.parameters(), 0.05)
    defaults = {
        "num_epochs": 3,
        "gradient_accumulation_steps": 2,
        "grad_max_norm": 0.5,
        "exponential_moving_average": 0.8,
        # NumPy's cosine makes the rate a NumPy scalar, which `weights_only` would refuse.
        "learning_rate_scheduler": torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: np.cos(step / 20)
        ),
        "eval_and_save_step_count": 2,
        "verbose_step_count": 1,
    }
    trainer = trainer_for(model, **defaults | options)
    return trainer, trainer.train_and_evaluate(data, loader(10), optimizer)
