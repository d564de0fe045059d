"""The end of a run, for listing many: its status, last step and latest values."""

import contextlib
import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import msgspec

from hub.events import Metrics, Offsets, Params
from hub.journal import disk
from hub.journal.codec import UNREADABLE, from_json, to_json, to_tagged_json
from hub.journal.folder import RunFolder
from hub.journal.ranks import RankView, rank_of
from hub.query.backlog import Delivery, deliveries
from hub.query.record import RunRecord

CACHED_FROM_BYTES = 2**12
AHEAD_SECONDS = 0.5
_CACHE = "index.json"


@dataclass
class Latest:
    """What a list of runs shows of one."""

    record: RunRecord
    status: str
    doubt: str | None = None
    step: int | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    """Each metric's last value, which may be NaN."""
    deliveries: list[Delivery] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    lowest: dict[str, float] = field(default_factory=dict)
    """Of finite values, as is ``highest``. A metric that has none is in neither."""
    highest: dict[str, float] = field(default_factory=dict)

    @property
    def undelivered(self) -> list[Delivery]:
        return [each for each in self.deliveries if not each.backlog.delivered]

    def to_data(self, keys: Collection[str]) -> dict[str, Any]:
        """For ``--json``, with these metrics."""
        return self.record.describe() | {
            "status": self.status,
            "doubt": self.doubt,
            "step": self.step,
            "metrics": {key: self.metrics[key] for key in keys},
            "trackers": [delivery.to_data() for delivery in self.deliveries],
        }


class _Values(msgspec.Struct):
    """``index.json``: each metric's last value, up to a place in the journal."""

    attempts: list[tuple[str, int | None]] = []
    """With their ``from_step``. Another attempt may abandon values."""
    offsets: Offsets = {}
    values: dict[str, float] = {}
    lowest: dict[str, float] = {}
    highest: dict[str, float] = {}
    params: str = "{}"


def read_latest(record: RunRecord) -> Latest:
    folder = record.folder
    outcome, known = folder.outcome(), _last_values(folder, math.inf)
    return Latest(
        record,
        outcome.status,
        outcome.doubt,
        folder.last_step(),
        known.values,
        deliveries(folder, outcome),
        from_json(known.params.encode()),
        known.lowest,
        known.highest,
    )


def remember_latest(folder: RunFolder) -> None:
    """Do the reading for ``hub ls`` ahead of time, as far as that is quick."""
    with contextlib.suppress(OSError):
        if sum(folder.sizes().values()) > CACHED_FROM_BYTES:
            _last_values(folder, time.monotonic() + AHEAD_SECONDS)


def _last_values(folder: RunFolder, deadline: float) -> _Values:
    """Only what the cache lacks is read. It is derived from the journal, and safe to delete."""
    attempts = folder.resumes()
    sizes, known = folder.sizes(), _Values(attempts)
    if sum(sizes.values()) > CACHED_FROM_BYTES:
        with contextlib.suppress(OSError, *UNREADABLE):
            saved = msgspec.json.decode(
                (folder.path / _CACHE).read_bytes(), type=_Values, strict=False
            )
            fits = all(0 <= at <= sizes.get(name, -1) for name, at in saved.offsets.items())
            # With several ranks, a key may have passed to a lower one since.
            fits = fits and (saved.offsets == sizes or not any(map(rank_of, sizes)))
            known = saved if fits and saved.attempts == attempts else known
    unread = sum(size - known.offsets.get(name, 0) for name, size in sizes.items())
    if not unread:
        return known
    view = RankView(folder)
    for count, (event, part) in enumerate(view.events(dict(known.offsets), view.look())):
        known.offsets[event.segment] = event.offset
        if type(part) is Metrics:
            known.values.update(part.values)
            for key, value in part.values.items():
                if math.isfinite(value):
                    known.lowest[key] = min(value, known.lowest.get(key, value))
                    known.highest[key] = max(value, known.highest.get(key, value))
        elif type(part) is Params:
            known.params = to_tagged_json(from_json(known.params.encode()) | part.values).decode()
        if count % 1_000 == 0 and time.monotonic() > deadline:
            break
    if unread > CACHED_FROM_BYTES:
        with contextlib.suppress(OSError):  # A folder that cannot be written is read each time.
            disk.replace_file(folder.path / _CACHE, to_json(msgspec.to_builtins(known)).encode())
    return known
