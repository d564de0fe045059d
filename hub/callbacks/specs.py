"""Hooks of a callback: an object, or a class named by an entry point in ``hub.callbacks``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntFlag
from pathlib import Path
from typing import Any

from hub.hookspecs.markers import hookspec
from hub.run import Run


class Request(IntFlag):
    """What callbacks want from the trainer. Adapters OR it across ranks."""

    NONE = 0
    STOP = 1
    SAVE = 2
    EVALUATE = 4
    FAIL = 8


@dataclass(kw_only=True)
class TrainerState:
    """Where training stands, the same under every framework."""

    run: Run
    """The hub run. What another rank than 0 logs to it joins the run of rank 0."""
    framework: str
    step: int = 0
    """Optimizer updates so far."""
    epoch: float | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    """The latest value of each metric, under hub's names: ``train/loss``, ``eval/accuracy``."""
    model: Any = None
    output_dir: Path | None = None
    rank: int = 0
    requests: Request = Request.NONE
    unfiltered_loss: bool = False
    """Set it in ``hub_train_begin``, and a trainer that hides NaN and infinite losses logs them."""

    def request_stop(self, *, failed: bool = False) -> None:
        """Stop training on every rank; with ``failed``, the run ends as failed."""
        self.requests |= (Request.STOP | Request.FAIL) if failed else Request.STOP

    def request_save(self) -> None:
        """Save a checkpoint."""
        self.requests |= Request.SAVE

    def request_evaluate(self) -> None:
        """Evaluate the model."""
        self.requests |= Request.EVALUATE


class TrainerSpecs:
    """These fire in the training process, on every rank, and only on callbacks that were chosen.

    What they return is ignored. A callback is part of the training program, so an exception
    that it raises goes to the trainer.
    """

    @hookspec
    def hub_train_begin(self, state: TrainerState) -> None:
        """Before the first step. After a resume, ``state.step`` is the checkpoint's."""

    @hookspec
    def hub_step_end(self, state: TrainerState) -> None:
        """After each optimizer update."""

    @hookspec
    def hub_epoch_end(self, state: TrainerState) -> None:
        """After each epoch."""

    @hookspec
    def hub_evaluate(self, state: TrainerState) -> None:
        """After each evaluation; its results are in ``state.metrics``."""

    @hookspec
    def hub_checkpoint_saved(self, state: TrainerState, path: Path) -> None:
        """After the file or folder ``path`` is written. At a URL, it is a ``upath.UPath``."""

    @hookspec
    def hub_train_end(self, state: TrainerState) -> None:
        """After the last step, also on an early stop, but not after an exception."""
