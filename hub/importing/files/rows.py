"""From a step's values, as a file has them, to events."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from hub import limits
from hub.events import Metrics, Text
from hub.hookspecs.source import LeftOut, SourceItem
from hub.importing.files.text import too_deep
from hub.metric_names import EPOCH, metric_name

_EARLIEST = 1e8
"""A smaller number in a column ``time`` is a duration."""


def row_items(step: int, time: float, values: Mapping[str, Any]) -> Iterator[SourceItem]:
    """Numbers make one row, and each text an event, as in ``Run.log``."""
    numbers: dict[str, float] = {}
    others: list[SourceItem] = []
    for key, value in _flat(values, "", 0):
        if isinstance(value, str):
            others.append(Text(time=time, step=step, key=key, value=value))
        elif isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 1000):
            numbers[key] = float(value)
        elif value is not None:
            others.append(LeftOut("values that are neither a number nor a text"))
    if numbers:
        yield Metrics(time=time, step=step, values=numbers)
    yield from others


def _flat(values: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth >= limits.NESTING:
        raise too_deep()
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}/", depth + 1)
        else:
            yield prefix + key, value


def without_repeated_epochs(items: Iterable[SourceItem]) -> Iterator[SourceItem]:
    """A step's training and evaluation rows both bring the epoch. Adapters log it once too."""
    last = None
    for item in items:
        if type(item) is Metrics and EPOCH in item.values:
            earlier, last = last, (item.step, round(item.values[EPOCH], 2))
            if earlier == last:
                del item.values[EPOCH]
                if not item.values:
                    continue
        yield item


def usual_names(columns: Iterable[str]) -> dict[str, str]:
    """For Lightning's keys. One such as ``acc`` stays, since the file does not tell its stage."""
    names = {column: column for column in columns}
    taken = set(names)
    for column in names:
        if column == "epoch" or column.startswith("train_"):
            name = f"train/{column.removeprefix('train_')}"
        else:
            name = metric_name(column) if column.startswith(("val_", "eval_", "test_")) else column
        if name not in taken:
            taken.add(name)
            names[column] = name
    return names


def to_time(value: Any) -> float | None:
    """Seconds since the epoch, or an ISO time, which is local if it has no zone."""
    if isinstance(value, str):
        try:
            return datetime.fromisoformat(value).timestamp()
        except (ValueError, OverflowError):
            return None
    return value if isinstance(value, int | float) and _EARLIEST <= value <= limits.TIME else None
