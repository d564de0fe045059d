"""The callback ``nan_guard``."""

import math

from hub.hookspecs.markers import hookimpl
from hub.hookspecs.trainer import TrainerState
from hub.notices import warn


class NanGuard:
    """Stops training once the logged loss is NaN or infinite, and marks the run as failed."""

    def __init__(self) -> None:
        self._tripped = False

    @hookimpl
    def hub_train_begin(self) -> None:
        self._tripped = False

    @hookimpl
    def hub_step_end(self, state: TrainerState) -> None:
        loss = state.metrics.get("train/loss", 0.0)
        if not math.isfinite(loss) and not self._tripped:
            self._tripped = True
            warn(f"nan_guard: the loss is {loss} by step {state.step}. Stopping.")
            state.request_stop(failed=True)

    @hookimpl
    def hub_train_end(self, state: TrainerState) -> None:
        self.hub_step_end(state)  # Some trainers log a step's loss after the step has ended.
