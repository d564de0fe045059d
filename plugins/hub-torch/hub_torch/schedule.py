"""When the learning rate scheduler steps."""

from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

import hub
from hub_torch.options import Interval, Options


class Schedule:
    """``given`` is a scheduler, a function from the optimizer to one, or ``None``."""

    def __init__(self, given: Any, optimizer: Optimizer, options: Options) -> None:
        self.scheduler = given(optimizer) if callable(given) else given
        self.interval: Interval | None = None
        if given is None:
            return
        if not all(hasattr(self.scheduler, name) for name in ("step", "state_dict")):
            raise hub.UsageError(
                f"learning_rate_scheduler gives a {type(self.scheduler).__name__}. Pass a"
                " scheduler, or a function that makes one: lambda optimizer: StepLR(optimizer, 10)."
            )
        if getattr(self.scheduler, "optimizer", optimizer) is not optimizer:
            raise hub.UsageError(
                "learning_rate_scheduler belongs to another optimizer than the one to train with."
                " Make it from this one, or pass a function: lambda optimizer: ..."
            )
        plateau = isinstance(self.scheduler, ReduceLROnPlateau)
        self.interval = options.scheduler_interval or ("metric" if plateau else "step")
        is_torchs = type(self.scheduler).__module__.startswith("torch.")
        if is_torchs and plateau != (self.interval == "metric"):
            raise hub.UsageError(
                f"{type(self.scheduler).__name__} cannot step with"
                f" scheduler_interval={self.interval!r}. Leave scheduler_interval out."
            )
        if plateau and self.scheduler.mode != options.metric_mode:
            raise hub.UsageError(
                f"ReduceLROnPlateau has mode={self.scheduler.mode!r}, but {options.metric_key} has"
                f" metric_mode={options.metric_mode!r}. Make them the same."
            )

    def after(self, event: Interval, *score: float) -> None:
        if event == self.interval:
            self.scheduler.step(*score)
