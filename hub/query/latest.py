"""The end of a run, for listing many: its status, params, and each metric in three numbers."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hub.errors import JournalError
from hub.journal.folder import RunFolder
from hub.query.backlog import Delivery, deliveries
from hub.query.contents import decode_params
from hub.query.index.reading import stamps
from hub.query.index.summary import SummaryIndex
from hub.query.record import RunRecord

AHEAD_BYTES = 2**24
"""A journal up to this size is indexed as its run ends, which takes a fraction of a second."""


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
    lowest: dict[str, float] = field(default_factory=dict)
    """Of finite values, as is ``highest``. A metric that has none is in neither."""
    highest: dict[str, float] = field(default_factory=dict)
    params_line: bytes = b""

    @cached_property
    def params(self) -> dict[str, Any]:
        return decode_params(self.params_line)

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


def read_latest(record: RunRecord) -> Latest:
    overview = SummaryIndex(record.folder).overview()
    outcome = overview.outcome
    return Latest(
        record,
        outcome.status,
        outcome.doubt,
        overview.step,
        overview.last,
        deliveries(record.folder, outcome, overview.sizes),
        overview.lowest,
        overview.highest,
        overview.params,
    )


def remember_latest(folder: RunFolder) -> None:
    """Do the reading for ``hub ls`` ahead of time, if that is quick."""
    with contextlib.suppress(OSError, JournalError):
        if sum(size for _, size, *_ in stamps(folder).values()) <= AHEAD_BYTES:
            SummaryIndex(folder).read()
