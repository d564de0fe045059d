"""What a run holds, gathered in a space that does not grow with its length."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from hub.events import (
    Captured,
    Data,
    Event,
    HasFile,
    Metrics,
    Params,
    Step,
    Stepped,
    Table,
    kind_of,
)
from hub.journal.codec import Damaged, decode, encode
from hub.notices import Once
from hub.query.captured import Parts
from hub.query.columns import columns
from hub.query.curve import Curve


class Logged(Struct):
    """What a run holds under one key, if that is no metric."""

    kind: str
    key: str
    count: int = 0
    step: Step | None = None
    latest: str | None = None
    """The text, or the file's path."""
    rows: int | None = None
    """Of a table, with all that was appended."""


class Contents(Struct, array_like=True):
    """The result does not depend on how the events were split into batches."""

    created: float
    """The run's time of creation, from which the curves of system use count."""
    params: bytes = b""
    """As the line of one event, which can hold whatever the journal does."""
    curves: dict[str, Curve] = {}
    others: dict[tuple[str, str], Logged] = {}
    parts: Parts = field(default_factory=Parts)
    damaged: int = 0
    first_damaged: list[Damaged] = []

    def add(self, batch: Sequence[Event]) -> None:
        rows, captured, params = [], [], {}
        for event in batch:
            if type(event) is Metrics:
                rows.append(event)
            elif type(event) is Params and _can_encode(event):
                params.update(event.values)
            elif isinstance(event, Captured) and not isinstance(event, HasFile):
                captured.append(event)
            elif isinstance(event, Damaged | Params):
                self.damaged += 1
                if self.damaged <= Once.MOST + 1:
                    line = Damaged(time=0, segment=event.segment, offset=event.offset)
                    self.first_damaged.append(line)
            elif isinstance(event, Data):
                self._note(event)
        for key, column in columns(rows).items():
            curve = self.curves.get(key) or self.curves.setdefault(key, Curve())
            curve.extend(column.steps, column.values)
        self.parts.add(captured, self.created)
        if params:
            self.params = encode(Params(time=0, values=decode_params(self.params) | params))

    def _note(self, event: Data) -> None:
        kind, key = kind_of(event), event.subject
        logged = self.others.setdefault((kind, key), Logged(kind, key))
        logged.count += 1
        logged.step = event.step if isinstance(event, Stepped) else None
        logged.latest = event.preview
        if isinstance(event, Table):
            logged.rows = event.rows + ((logged.rows or 0) if event.append else 0)


def _can_encode(params: Params) -> bool:
    """Another program's may be nested too deeply."""
    try:
        return bool(encode(params))
    except RecursionError:
        return False


def decode_params(line: bytes) -> dict[str, Any]:
    event = decode(line, 0.0)
    return event.values if isinstance(event, Params) else {}
