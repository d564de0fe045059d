"""The end of a run, for listing many: its status, last step and latest values."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from hub.events import Metrics
from hub.query.backlog import Delivery, deliveries
from hub.query.record import RunRecord

TAIL_EVENTS = 10
"""The least that is read of a run."""


@dataclass
class Latest:
    """What a list of runs shows of one."""

    record: RunRecord
    status: str
    step: int | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    deliveries: list[Delivery] = field(default_factory=list)

    @property
    def undelivered(self) -> list[Delivery]:
        return [each for each in self.deliveries if not each.backlog.delivered]

    def to_data(self, keys: Collection[str]) -> dict[str, Any]:
        """For ``--json``, with these metrics."""
        return self.record.describe() | {
            "status": self.status,
            "step": self.step,
            "metrics": {key: self.metrics[key] for key in keys},
            "trackers": [delivery.to_data() for delivery in self.deliveries],
        }


def read_latest(record: RunRecord, sought: Sequence[Callable[[str], bool]], effort: int) -> Latest:
    """Read back for ``effort``, of which a value costs 1 and an event 10.

    Only for a key that one of ``sought`` accepts does it go on to the start.
    """
    outcome = record.folder.outcome()
    latest = Latest(record, outcome.status, deliveries=deliveries(record.folder, outcome))
    for index, event in enumerate(record.folder.recent(), 1):
        if latest.step is None:
            latest.step = event.step
        values = event.values if type(event) is Metrics else {}
        if not values.keys() <= latest.metrics.keys():
            for key, value in values.items():
                latest.metrics.setdefault(key, value)
            sought = [accepts for accepts in sought if not any(map(accepts, values))]
        effort -= 10 + len(values)
        if effort <= 0 and index >= TAIL_EVENTS and not sought:
            break
    return latest
