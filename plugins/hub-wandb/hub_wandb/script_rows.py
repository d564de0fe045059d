"""The script's rows, in a run whose other rows hub writes a moment late, from another thread."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from hub_wandb import names, private
from hub_wandb.steps import Steps, ends_row, next_step


class ScriptRows:
    """Stands in the run's ``log``, and puts each of the script's rows on hub's axis.

    A row that the script builds in several calls is kept here until it ends, so that none of hub's
    can split it or be mixed into it. Hold ``lock`` around ``make_way`` and ``write``.
    """

    def __init__(
        self,
        native: Any,
        steps: Steps,
        trainers_step: Callable[[], int | None],
        count: Callable[[], None],
    ) -> None:
        self.lock = threading.RLock()
        self._native, self._steps, self._trainers_step = native, steps, trainers_step
        self._count = count
        self._free = next_step(native)
        self._has_written = False
        self._row: dict[str, Any] = {}
        self._given: int | None = None
        """The ``step=`` of the open row."""
        self._trainers: int | None = None
        """The trainer's step when the script last added to it."""
        self._log = private.intercept_rows(native, self._take)

    def write(self, row: Mapping[str, Any], step: int | None = None) -> None:
        """Write a whole row. It gets W&B's ``step`` if that is still free."""
        step = step if step is not None and step > self._free else None
        self._log(row, step, True)
        # Only now is the SDK sure of the step at which a resumed run has gone on.
        self._free = (step or self._free) + 1 if self._has_written else next_step(self._native)
        self._has_written = True

    def make_way(self, step: int, time: float) -> None:
        """For a row of hub's. Without hub, the trainer's next row would have ended the open one."""
        if self._row and time >= self._row["_timestamp"]:
            if self._given is None:
                self._end_row_at(step)
            elif step > self._given:
                self.end_row()

    def end_row(self) -> None:
        with self.lock:
            row, step, self._row, self._given = self._row, self._given, {}, None
            if row:
                self.write(row, step)
                self._count()

    def _take(self, data: Mapping[str, Any], step: int | None, commit: bool | None) -> None:
        ends, trainers = ends_row(step, commit), self._trainers_step()
        # Outside the lock, lest hub's rows wait for a video. The script may yet change its values.
        encoded = private.encoded_row(self._native, data)
        with self.lock:
            at = self._steps.place(data, step, commit, trainers)
            if self._given is None and trainers is not None and trainers != self._trainers:
                self._end_row_at(trainers)
            elif (step, self._given) != (None, None) and at != self._row.get(names.STEP):
                self.end_row()
            if step is not None:
                self._given = step
            if encoded:
                self._row |= {"_timestamp": time.time(), **encoded, names.STEP: at}
            self._trainers = trainers
            if ends:
                self.end_row()

    def _end_row_at(self, step: int) -> None:
        if self._row and self._steps.on_trainers_axis:
            self._row[names.STEP] = step
        self.end_row()
