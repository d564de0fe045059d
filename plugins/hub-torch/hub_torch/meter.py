"""The training loss and speed, summed without making each step wait for the device."""

from time import perf_counter
from typing import Any

from hub_torch.ranks import Ranks


class Meter:
    """Sums losses and samples between readings, and the readings over an epoch."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._loss: Any = 0
        self._samples = 0.0
        self._epoch = {"loss": 0.0, "samples": 0.0, "seconds": 0.0}
        self.start_clock()

    @property
    def pending(self) -> bool:
        return self._samples > 0

    def start_clock(self) -> None:
        """Time since the last reading, spent on evaluating or saving, does not count."""
        self._since = perf_counter()

    def add(self, loss: Any, samples: float) -> None:
        """This rank's sum of losses, and all ranks' samples."""
        self._loss = self._loss + loss
        self._samples += samples

    def read(self) -> dict[str, float]:
        """Since the last reading. Collective."""
        loss = sum(each for (each,) in self._ranks.gather_numbers(float(self._loss)))
        samples, seconds = self._samples, max(perf_counter() - self._since, 1e-9)
        for key, amount in {"loss": loss, "samples": samples, "seconds": seconds}.items():
            self._epoch[key] += amount
        self._loss, self._samples = 0, 0.0
        self.start_clock()
        return {"train/loss": loss / samples, "train/samples_per_second": samples / seconds}

    def end_epoch(self) -> dict[str, float]:
        """Over the epoch's readings."""
        epoch, self._epoch = self._epoch, dict.fromkeys(self._epoch, 0.0)
        return {
            "train/epoch_loss": epoch["loss"] / epoch["samples"],
            "train/epoch_seconds": epoch["seconds"],
            "train/epoch_samples_per_second": epoch["samples"] / epoch["seconds"],
        }

    def state_dict(self) -> dict[str, float]:
        return dict(self._epoch)

    def load_state_dict(self, state: dict[str, float]) -> None:
        self._epoch = dict(state)
