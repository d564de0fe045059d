"""Holds a tracker's records until they are written, and writes none of them twice."""

import copy
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from hub.delivery.job_state import current
from hub.events import Event, Metrics
from hub.plugins.storage import is_in_memory
from hub.settings import is_url

_UPLOAD_PAUSE_SECONDS = (2.0, 15.0)
_PAUSE_PER_UPLOAD_SECOND = 10
_MOST_PENDING_BYTES = 64 * 2**20
_BACKLOG_SECONDS, _BACKLOG_BYTES = 1.0, 4 * 2**20
"""How much of a backlog is gathered for one write, since each waits for the disk."""


class WriteBuffer:
    """The records on their way to the files at ``location``, for a tracker's ``state``.

    Sift events with ``is_new`` or ``new_rows``, ``add`` their records, return ``flush`` from
    ``hub_flush``, and end with ``close``. A killed courier may have written more than its cursor
    says: in ``hub_open``, pass the records that lie beyond ``state.get("checked")`` to ``found``.
    """

    def __init__(self, location: str, state: dict[str, Any]) -> None:
        self.state = copy.deepcopy(state)
        """Use this in place of the tracker's: it is saved only with the records that it is of."""
        self.pending = bytearray()
        self._saved = state
        self._offsets: dict[str, int] = self.state.setdefault("offsets", {})
        self._at_open = dict(self._offsets)
        self._unwritten: set[str] = set()
        self._present: Counter[tuple[int, int]] = Counter()
        self._end: Any = None
        self._rows: Sequence[Metrics] = ()
        self._step_before: int = self.state.setdefault("step", 0)
        self._paced = is_url(location) and not is_in_memory(location)
        self._due = self._written_at = 0.0

    def is_new(self, event: Event) -> bool:
        """False if it was written before: rows overtake, and so may be ahead of the cursor."""
        if not event.offset:  # An inline tracker gets each event once, and without its place.
            return True
        if event.offset <= self._at_open.get(event.segment, 0):
            return False
        self._offsets[event.segment] = event.offset
        self._unwritten.add(event.segment)
        return True

    def new_rows(self, batch: Sequence[Metrics]) -> list[Metrics]:
        self._rows, self._step_before = batch, self.state["step"]
        self.state["step"] = batch[-1].step
        return [row for row in batch if self.is_new(row)]

    def step_at(self, time: float) -> int:
        """The step of the last row that was logged by ``time``, though later ones came first."""
        later = bisect_right(self._rows, time, key=lambda row: row.time)
        return self._rows[later - 1].step if later else self._step_before

    def timed_step(self, key: str, seconds: float) -> int:
        """For what has no step: its whole seconds into the run, and always after the key's last."""
        steps: dict[str, int] = self.state.setdefault("timed", {})
        steps[key] = max(int(seconds), steps.get(key, -1) + 1)
        return steps[key]

    def found(self, record: bytes, step: int) -> None:
        """The files have this record, so ``add`` passes over it once."""
        self._present[step, hash(record)] += 1

    def forget_after(self, step: int) -> None:
        """What was found of later steps no longer counts, as after a rewind."""
        self._present = Counter({key: n for key, n in self._present.items() if key[0] <= step})
        self._rows = ()
        self._step_before = self.state["step"] = step

    def add(self, record: bytes, step: int) -> None:
        if self._present and self._present[key := (step, hash(record))] > 0:
            self._present[key] -= 1
            if not self._present[key]:
                del self._present[key]
        else:
            self.pending += record

    def add_all(self, records: Sequence[bytes], step: int) -> None:
        """As ``add`` for each, but faster."""
        if not self._present:
            self.pending += b"".join(records)
            return
        for record in records:
            self.add(record, step)

    def flush(self, write: Callable[[bytes], Any], *, now: bool = False) -> dict[str, int] | None:
        """Have ``write`` store the records and return where they end, for ``state["checked"]``.

        Unless it is ``now``, it may wait: at a URL, where each write uploads a whole file, and
        while the courier has further batches at hand.
        """
        began = time.monotonic()
        if not now and self._can_wait(began):
            written = self._saved.get("offsets", {})
            return {name: written.get(name, 0) for name in self._unwritten} or None
        end = write(bytes(self.pending))
        if self._paced and self.pending:
            least, most = _UPLOAD_PAUSE_SECONDS
            pause = _PAUSE_PER_UPLOAD_SECOND * (time.monotonic() - began)
            self._due = time.monotonic() + min(max(pause, least), most)
        if self.pending:
            self._end, self._written_at = end, time.monotonic()
        # While a record that was found may still come again, a successor must find it too.
        if self._end is not None and not self._present:
            self.state["checked"] = self._end
        self.pending.clear()
        self._unwritten.clear()
        self._saved.update(copy.deepcopy(self.state))
        return None

    def close(self, write: Callable[[bytes], Any]) -> None:
        """The last ``flush``. Whatever was found and has not come again by now never will."""
        self._present.clear()
        self.flush(write, now=True)

    def _can_wait(self, now: float) -> bool:
        size, more_follows = len(self.pending), bool(current.state and current.state.left)
        is_gathering = now - self._written_at < _BACKLOG_SECONDS and 0 < size < _BACKLOG_BYTES
        return (more_follows and is_gathering) or (now < self._due and size < _MOST_PENDING_BYTES)
