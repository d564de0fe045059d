"""One optimizer update, from a window of batches."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from hub_torch.average import make_average, update_average
from hub_torch.feed import Window
from hub_torch.objective import Objective
from hub_torch.options import Options
from hub_torch.schedule import Schedule


class Updater:
    """Accumulates gradients, clips them, and steps the optimizer, scheduler and average."""

    def __init__(
        self,
        objective: Objective,
        optimizer: torch.optim.Optimizer,
        schedule: Schedule,
        options: Options,
    ) -> None:
        placement = objective.placement
        self._objective = objective
        self._max_norm = options.grad_max_norm
        self._model, self._ddp = placement.for_training()
        self.optimizer = optimizer
        self.schedule = schedule
        # After DDP made the ranks equal.
        self.average = make_average(placement.module, options.exponential_moving_average)
        self.scaler = None
        if options.precision == "fp16":
            self.scaler = torch.amp.GradScaler(placement.device.type)
        self._rates: list[float] = []
        self._norm: torch.Tensor | None = None
        placement.module.zero_grad()
        optimizer.zero_grad()

    def update(self, window: Window, gradients_ready: Callable[[], None]) -> Any:
        """Returns the sum of this rank's samples' losses: a number, or a tensor on its GPU."""
        total = self._accumulate(window)
        if self.scaler:
            self.scaler.unscale_(self.optimizer)
        gradients_ready()
        groups = self.optimizer.param_groups
        if self._max_norm is not None:
            parameters = [parameter for group in groups for parameter in group["params"]]
            self._norm = torch.nn.utils.clip_grad_norm_(parameters, self._max_norm)
        self._rates = [float(group["lr"]) for group in groups if group.get("lr") is not None]
        if self._step():
            self.schedule.after("step")
            if self.average is not None:
                update_average(self.average, self._objective.placement.module)
        self.optimizer.zero_grad()
        return total

    def metrics(self) -> dict[str, float]:
        """Of the last update: the rates that it used, and the norm before clipping."""
        metrics = {
            f"train/learning_rate_{group}" if group else "train/learning_rate": rate
            for group, rate in enumerate(self._rates)
        }
        if self._norm is not None:
            metrics["train/grad_norm"] = float(self._norm)
        if self.scaler:
            metrics["train/loss_scale"] = self.scaler.get_scale()
        return metrics

    def _accumulate(self, window: Window) -> Any:
        """Leaves the gradient of the mean loss over all the window's samples, on all ranks."""
        ranks = self._objective.placement.ranks.size  # DDP divides by this.
        total: Any = 0
        for number, (batch, samples) in enumerate(window.batches, 1):
            last = number == len(window.batches)
            with contextlib.nullcontext() if last or self._ddp is None else self._ddp.no_sync():
                loss = self._objective.loss(self._model, batch)
                if loss.element_size() < 4:  # Half precision would round the weight.
                    loss = loss.float()
                weight = samples * ranks / window.samples
                weighted = loss if weight == 1 else loss * weight
                (self.scaler.scale(weighted) if self.scaler else weighted).backward()
            if samples:  # Reading a number is cheapest on a CPU, but would wait for a GPU.
                total += (loss.item() if loss.is_cpu else loss.detach()) * samples
        return total

    def _step(self) -> bool:
        """Whether the weights moved: the scaler skips an update whose gradients overflowed."""
        if not self.scaler:
            self.optimizer.step()
            return True
        scale = self.scaler.get_scale()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return bool(self.scaler.get_scale() >= scale)
