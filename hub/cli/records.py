"""What ``hub export`` prints of all that is no metric: the names of columns, and a dict a line."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hub.cli import keys
from hub.events import KINDS, Data, HasFile, HasValues, kind_of
from hub.journal.tables import read_table
from hub.names import encodable
from hub.query.record import RunRecord

Records = tuple[list[str], Iterable[dict[str, Any]]]


def of_table(record: RunRecord, key: str, step: int | None, *, abandoned: bool) -> Records:
    """Each row has the step that it was logged at, first, and under a name that no column has."""
    parts = record.table_parts(key, step, abandoned=abandoned)
    tables = [(part.step, read_table(record.file(part))) for part in parts]
    columns = list(dict.fromkeys(name for _, table in tables for name in table.columns))
    title = "step"
    while title in columns:
        title = f"logged_{title}"
    rows = (
        {title: at, **dict(zip(table.columns, row, strict=True))}
        for at, table in tables
        for row in table.rows
    )
    return [title, *columns], rows


def of_kind(
    runs: Sequence[RunRecord], kind: str, patterns: Sequence[str], *, abandoned: bool, long: bool
) -> list[Records]:
    """For each run. With ``long``, an event that has several values gets a line for each."""
    cls = KINDS.get(kind, Data)
    if patterns:  # A mistake must not look like a run that has none.
        logged = (event for record in runs for event in record.logged(cls, abandoned=abandoned))
        known = {key for event in logged for key in _keys(event)}
        chosen = set(keys.select(known, patterns, noun="key"))

    def lines(record: RunRecord) -> Iterator[dict[str, Any]]:
        for event in record.logged(cls, abandoned=abandoned):
            wanted = [key for key in _keys(event) if not patterns or key in chosen]
            if not isinstance(event, HasValues):
                yield from (_fields(record, event) for _ in wanted)
            elif long:
                yield from (
                    {"time": event.time, "key": k, "value": event.values[k]} for k in wanted
                )
            elif wanted:
                yield _fields(record, event) | {"values": {k: event.values[k] for k in wanted}}

    columns = ["time", "key", "value"] if issubclass(cls, HasValues) else _columns(cls)
    return [(columns, lines(record)) for record in runs]


def _keys(event: Data) -> Iterable[str]:
    return event.values if isinstance(event, HasValues) else [event.subject]


def _columns(kind: type[Data]) -> list[str]:
    own = [name for name in kind.__struct_fields__ if name not in Data.__struct_fields__]
    return sorted(["time", *own], key=lambda name: name != "step")


def _fields(record: RunRecord, event: Data) -> dict[str, Any]:
    fields = {"event": kind_of(event)} | {
        name: getattr(event, name) for name in _columns(type(event))
    }
    if isinstance(event, HasFile):
        fields["path"] = encodable(str(record.dir / event.path))
    return fields
