"""Makes a ``Trainer`` stop or validate when a callback asks."""

from typing import Any

import hub
from hub.plugins import warn
from hub_lightning import private


class Steering:
    """Lightning has no call to validate now, so its schedule is changed for one batch."""

    def __init__(self) -> None:
        self._wanted = False
        self._warned = False
        self._schedule: dict[str, Any] = {}
        self._overridden: list[tuple[Any, str, Any]] = []

    def take(self, trainer: Any, requests: hub.Request) -> None:
        if hub.Request.STOP in requests and trainer.state.fn == "fit":
            trainer.should_stop = True
            if hub.Request.FAIL in requests:
                self._give_up(trainer)
        if hub.Request.EVALUATE in requests:
            self._wanted = trainer.enable_validation
            if not (self._wanted or self._warned) and trainer.is_global_zero:
                self._warned = True
                warn("A callback asked to evaluate, but the trainer has no validation loop.")

    def force_validation(self, trainer: Any) -> None:
        """At the end of a step: validate next, if that was asked for since the last step."""
        if self._wanted:
            self._wanted = False
            self._schedule = private.validate_after_this_batch(trainer)

    def restore(self, trainer: Any) -> None:
        vars(trainer).update(self._schedule)
        self._schedule = {}

    def release(self, trainer: Any) -> None:
        """Training is over: undo every change."""
        self.restore(trainer)
        while self._overridden:
            setattr(*self._overridden.pop())

    def _give_up(self, trainer: Any) -> None:
        """A broken model is neither trained to a minimum, nor saved over the last good one."""
        changes = [(trainer.fit_loop, "min_epochs"), (trainer.fit_loop.epoch_loop, "min_steps")]
        changes += [
            (c, n) for c in trainer.checkpoint_callbacks for n in ("save_top_k", "save_last")
        ]
        for owner, name in changes:
            if hasattr(owner, name):
                self._overridden.append((owner, name, getattr(owner, name)))
                setattr(owner, name, 0)
