"""The Trainer's plain settings, checked before any training time is spent."""

import operator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, NoReturn, get_args

import hub
from hub_torch.early_stopping import Mode

Interval = Literal["step", "epoch", "metric"]
Precision = Literal["fp32", "bf16", "fp16"]


@dataclass(kw_only=True)
class Options:
    """``Trainer`` documents each. They are logged as params, under ``trainer/``."""

    num_epochs: int | None
    max_steps: int | None
    gradient_accumulation_steps: int
    grad_max_norm: float | None
    scheduler_interval: Interval | None
    exponential_moving_average: float | None
    metric_key: str
    metric_mode: Mode
    early_stopping_threshold: int | None
    max_eval_examples: int
    verbose_step_count: int
    eval_and_save_step_count: int | Literal["epoch"]
    save_checkpoint: bool
    max_to_keep: int | None
    precision: Precision
    shard_loaders: bool

    def __post_init__(self) -> None:
        for name in ("num_epochs", "max_steps", "early_stopping_threshold", "max_to_keep"):
            if getattr(self, name) is not None:
                self._whole(name, otherwise=", or None for no limit")
        self._whole("gradient_accumulation_steps")
        self._whole("verbose_step_count")
        self._whole("max_eval_examples", least=0)
        if self.eval_and_save_step_count != "epoch":
            self._whole("eval_and_save_step_count", otherwise=", or 'epoch'")
        norm, decay = self.grad_max_norm, self.exponential_moving_average
        if norm is not None and not (isinstance(norm, Real) and norm > 0):
            self._refuse("grad_max_norm", "a number above 0, or None for no clipping")
        if decay is not None and not (isinstance(decay, Real) and 0 < decay < 1):
            self._refuse("exponential_moving_average", "a decay between 0 and 1, or None")
        self._one_of("metric_mode", get_args(Mode))
        self._one_of("precision", get_args(Precision))
        self._one_of("scheduler_interval", (*get_args(Interval), None))
        self._one_of("save_checkpoint", (True, False))
        self._one_of("shard_loaders", (True, False))

    def _whole(self, name: str, least: int = 1, otherwise: str = "") -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
            self._refuse(name, f"a whole number from {least} up{otherwise}")
        setattr(self, name, operator.index(value))

    def _one_of(self, name: str, allowed: tuple[object, ...]) -> None:
        if getattr(self, name) not in allowed:
            self._refuse(name, " or ".join(map(repr, allowed)))

    def _refuse(self, name: str, remedy: str) -> NoReturn:
        raise hub.UsageError(f"{name} is {getattr(self, name)!r}. Use {remedy}.")
