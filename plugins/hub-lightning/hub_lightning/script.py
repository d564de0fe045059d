"""What a script logs by itself, outside the stages of a ``Trainer``."""

from collections.abc import Collection, Mapping
from typing import Any

from lightning.pytorch.utilities import rank_zero_only

import hub
from hub.training import Lifecycle, Setup

_ROWS_BEFORE_FIT = 10
"""A script that logs more with no ``Trainer`` in sight has a loop of its own."""


class Script:
    """Tells the results of the last ``fit`` from what prepares the next, and keeps params for it.

    The next is meant once a new ``Trainer`` has the logger, the run was finished, or the script
    logs the same keys as before an earlier ``fit``.
    """

    def __init__(self, lifecycle: Lifecycle) -> None:
        self.params: list[dict[str, Any]] = []
        """Those that wait for a run."""
        self._lifecycle = lifecycle
        self._trained: str | None = None
        self._prepares = self._tested = self._has_fitted = False
        self._early_keys: set[str] = set()
        self._rows = 0

    def expect_training(self) -> None:
        self._catch_up()
        self._prepares = True

    def stage_begins(self, stage: str) -> None:
        self._tested = stage == "test"
        self._trained, self._prepares = self._last_training(), False

    def log_params(self, params: dict[str, Any]) -> None:
        repeated = self._early_keys.issuperset(params)
        self._notice(params)
        self.params.append(params)
        run = None if self._prepares or (repeated and self._has_fitted) else self._lifecycle.run
        if run and (run.is_open or self._trained):
            self.open()

    def log_metrics(self, row: Mapping[str, Any], step: int | None, *, has_trainer: bool) -> None:
        self._notice(row)
        run = self.open()
        if step is None and (has_trainer or self._lifecycle.trained_id):
            step = self._lifecycle.step
        with self._lifecycle.already_in():
            run.log(row, step)
        self._rows += 1
        if not (has_trainer or self._trained) and (step or self._rows > _ROWS_BEFORE_FIT):
            self._lifecycle.confirm()

    def open(self) -> hub.Run:
        self._catch_up()
        trainer = object() if self._prepares and self._trained else None
        run = self._lifecycle.attach(
            lambda: Setup(trainer=trainer, rank=rank_zero_only.rank or None)
        )
        self._tested &= trainer is None
        self.flush(run)
        return run

    def flush(self, run: hub.Run) -> None:
        while self.params:
            params = self.params.pop(0)
            if not rank_zero_only.rank:  # They are the same on every rank.
                run.log_params(params)

    def finish(self) -> None:
        self._catch_up()
        if self.params:
            self.open()
        self._prepares = True

    def _notice(self, keys: Collection[str]) -> None:
        self._catch_up()
        self._prepares |= bool(self._trained and keys and self._early_keys.issuperset(keys))
        if self._prepares or not self._trained:
            self._early_keys.update(keys)

    def _catch_up(self) -> None:
        """Spawned workers train with a copy of this, and log the params that were waiting."""
        if (trained := self._last_training()) != self._trained:
            self._trained, self._prepares, self.params = trained, False, []

    def _last_training(self) -> str | None:
        """A test of a reloaded model has a provisional run, but is no start of the next fold."""
        trained = self._lifecycle.trained_id or (self._trained if self._tested else None)
        self._has_fitted |= trained is not None
        return trained
