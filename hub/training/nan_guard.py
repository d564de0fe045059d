"""The callback ``nan_guard``."""

import math

from hub.callbacks.specs import TrainerState
from hub.hookspecs.markers import hookimpl
from hub.notices import warn

_LOSSES = [
    f"{section}{stem}{period}"
    for section in ("train/", "")
    for stem in ("loss", "train_loss")
    for period in ("", "_step", "_epoch")
]


class NanGuard:
    """Stops training once the logged loss is NaN or infinite, and marks the run as failed."""

    def __init__(self) -> None:
        self._tripped = False

    @hookimpl
    def hub_train_begin(self, state: TrainerState) -> None:
        self._tripped = False
        state.unfiltered_loss = True

    @hookimpl
    def hub_step_end(self, state: TrainerState) -> None:
        for key in _LOSSES:
            loss = state.metrics.get(key, 0.0)
            if not math.isfinite(loss) and not self._tripped:
                self._tripped = True
                warn(f"nan_guard: {key} is {loss} by step {state.step}. Stopping.")
                state.request_stop(failed=True)

    # Some losses are logged only as an epoch or the training ends.
    @hookimpl
    def hub_epoch_end(self, state: TrainerState) -> None:
        self.hub_step_end(state)

    @hookimpl
    def hub_train_end(self, state: TrainerState) -> None:
        self.hub_step_end(state)
