"""Which items a journal has, in nine bytes each, so that a source's can be ticked off."""

import json
import math
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from hub.events import Data, HasFile, Histogram, Metrics, Params, Stepped, System, Text, kind_of

Series = tuple[str, str]
"""A kind and a key."""
_point = struct.Struct("qd").pack


class Tally:
    """A multiset of marks for each series. Add all, then take."""

    def __init__(self) -> None:
        self._marks: dict[Series, array[int]] = defaultdict(lambda: array("q"))
        self._taken: dict[Series, bytearray] = {}

    def __bool__(self) -> bool:
        return bool(self._marks)

    def __contains__(self, series: Series) -> bool:
        return series in self._marks

    def add(self, series: Series, mark: int) -> None:
        self._marks[series].append(mark)

    def take(self, series: Series, mark: int) -> bool:
        """Tick one off. Returns false if none with this mark is left."""
        if (taken := self._taken.get(series)) is None:
            if series not in self._marks:
                return False
            taken = self._sort(series)
        marks = self._marks[series]
        # Bounded, or each new item of a grown run would search through all that are ticked off.
        first = bisect_left(marks, mark)
        if found := (index := taken.find(0, first, bisect_right(marks, mark, first))) >= 0:
            taken[index] = 1
        return found

    def places(self, series: Series, mark: int) -> range:
        """Where those with this mark stand in their series, ticked off or not."""
        if series not in self._marks:
            return range(0)
        if series not in self._taken:
            self._sort(series)
        marks = self._marks[series]
        return range(first := bisect_left(marks, mark), bisect_right(marks, mark, first))

    def left(self) -> dict[Series, int]:
        """How many are not ticked off, where there are any."""
        counts = {s: len(m) - self._taken.get(s, b"").count(1) for s, m in self._marks.items()}
        return {series: count for series, count in counts.items() if count}

    def _sort(self, series: Series) -> bytearray:
        self._marks[series] = array("q", sorted(self._marks[series]))
        self._taken[series] = bytearray(len(self._marks[series]))
        return self._taken[series]


def point_mark(step: int, value: float) -> int:
    """Of bytes, since Python gives -1 and -2 one hash, and each NaN its own."""
    return hash(_point(step, math.nan if value != value else value + 0.0))


def step_mark(step: int) -> int:
    return point_mark(step, 0)


def marks_of(event: Data) -> Iterator[tuple[Series, int]]:
    """For each item of an event, what tells it from its series' others.

    Times count only where there is no step: a source may have none, and give the file's.
    """
    kind = kind_of(event)
    if type(event) is Metrics:
        for key, value in event.values.items():
            yield (kind, key), point_mark(event.step, value)
    elif type(event) is System:
        for key, value in event.values.items():
            yield (kind, key), point_mark(round(event.time * 1000), value)
    elif type(event) is Params:
        for key, given in event.values.items():
            yield (kind, key), hash(json.dumps(given))
    elif type(event) is Text:
        yield (kind, event.key), hash(f"{event.step} {event.value}")
    elif type(event) is Histogram:
        yield (kind, event.key), point_mark(event.step, sum(event.counts))
    elif isinstance(event, Stepped):
        yield (kind, event.subject), step_mark(event.step)
    else:
        fields: dict[str, Any] = msgspec.structs.asdict(event)
        own = (value for name, value in fields.items() if name not in Data.__struct_fields__)
        yield (kind, event.subject), 0 if isinstance(event, HasFile) else hash(repr([*own]))
