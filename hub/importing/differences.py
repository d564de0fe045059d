"""Compares a run's journal with what a source reads back of its copy."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from hub.capture.config import to_params
from hub.errors import describe
from hub.events import (
    Artifact,
    Data,
    Diff,
    HasValues,
    Metrics,
    Params,
    Stepped,
    System,
    Table,
    Text,
    kind_of,
)
from hub.hookspecs.source import Copy, Damage, SourceArtifact, SourceDiff, SourceItem, SourceMedia
from hub.importing.tally import Series, Tally, marks_of, point_mark, step_mark
from hub.names import shortened
from hub.notices import Once

EXAMPLES = 3
_NUMBERS = kind_of(Metrics), kind_of(System)


class Verdict(Struct, kw_only=True):
    """Whether one destination holds a run as its journal does."""

    tracker: str
    destination: str
    compared: int = 0
    """How many items."""
    differences: list[str] = []
    not_compared: list[str] = []
    """The kinds that cannot be read back, or why nothing can."""

    @property
    def ok(self) -> bool:
        return not self.differences


class _Item(NamedTuple):
    series: Series
    mark: int
    step: int | None
    value: Any
    time: float
    rows: int = 0


class _Ticks:
    """The points of each key's latest tick, for a backend that stores equal ones once."""

    def __init__(self, per_second: int | None) -> None:
        self._per_second = per_second
        self._latest: dict[Series, tuple[int, set[int]]] = {}

    def is_new(self, item: _Item) -> bool:
        if self._per_second is None or item.series[0] not in _NUMBERS:
            return True
        tick, marks = self._latest.get(item.series, (None, set()))
        if tick != (now := int(item.time * self._per_second)):
            _, marks = self._latest[item.series] = now, set()
        is_new = item.mark not in marks
        marks.add(item.mark)
        return is_new


class Comparison:
    """``due`` are the events that the backend must have, and ``allowed`` those that it may.

    ``due`` is gone through several times. A key that the journal lacks is the backend's own affair.
    """

    def __init__(self, copy: Copy, due: Iterable[Data], allowed: Iterable[Data]) -> None:
        self._copy, self._events = copy, due
        self._due, self._repeats, self._allowed = Tally(), Tally(), Tally()
        self._params: dict[str, Any] = {}
        self._overwritten: dict[str, float] = {}
        """When the script last set a param through the backend's own SDK."""
        self._lags: dict[Series, array[float]] = {}
        """At the first place of each mark, its times in the copy less those in the journal."""
        self._rows_lacking: dict[tuple[str, int], float] = defaultdict(float)
        """By a table's key and step."""
        self._counts: Counter[Series] = Counter()
        self._origin: float | None = None
        self.unreadable: set[str] = set()
        for item, _ in self._expected(allowed, keep_params=False):
            self._allowed.add(item.series, item.mark)
        for item, is_due in self._expected(due):
            (self._due if is_due else self._repeats).add(item.series, item.mark)
            self._counts[item.series] += 1
            if item.series[0] == kind_of(Table) and item.step is not None:
                self._rows_lacking[item.series[1], item.step] += item.rows

    @property
    def count(self) -> int:
        return self._counts.total() + len(self._params)

    def differences(self, found: Iterable[SourceItem]) -> list[str]:
        params: dict[str, Any] = {}
        extra: dict[Series, list[_Item]] = defaultdict(list)
        surplus: Counter[Series] = Counter()
        lines = []
        for each in found:
            if isinstance(each, Damage):
                lines.append(each.message)
            elif isinstance(each, Params):
                params |= to_params(each.values, Once(lambda _: None))
            elif isinstance(each, SourceMedia) and each.kind == kind_of(Table):
                lines += self._count_rows(each)
            for item in _found_items(each):
                if item.series not in self._due:
                    continue
                if self._due.take(item.series, item.mark):
                    self._add_time(item, 1)
                elif not self._may_have(item):
                    surplus[item.series] += 1
                    extra[item.series][EXAMPLES - 1 :] = [item]
        lacking = self._due.left()
        for series, items in self._examples(lacking).items():
            lines.append(
                _line(series, f"lacks {lacking[series]:,} of", items, self._counts[series])
            )
        for series, count in surplus.items():
            if series[0] != kind_of(Artifact):
                lines.append(
                    _line(series, f"has {count:,} besides", extra[series], self._counts[series])
                )
        lines += (
            f"the table {key!r} lacks {count:,.0f} of its rows at step {step}"
            for (key, step), count in self._rows_lacking.items()
            if count > 0 and (kind_of(Table), key) not in lacking
        )
        return [*lines, *self._time_differences(lacking), *self._param_differences(params)]

    def _count_rows(self, table: SourceMedia) -> Iterator[str]:
        if (place := (table.key, table.step)) in self._rows_lacking:
            count = None
            try:
                count = table.rows() if table.rows else None
            except Exception as error:  # The plugin boundary.
                yield f"the table {table.key!r} at step {table.step} is damaged: {describe(error)}"
            self._rows_lacking[place] -= math.inf if count is None else count

    def _may_have(self, item: _Item) -> bool:
        tallies = self._repeats, self._allowed
        return self._copy.shared or any(each.take(item.series, item.mark) for each in tallies)

    def _expected(
        self, events: Iterable[Data], *, keep_params: bool = True
    ) -> Iterator[tuple[_Item, bool]]:
        """Each item as it should read back, and whether it must."""
        copy, last = self._copy, dict[Series, Any]()
        ticks = _Ticks(copy.ticks_per_second)
        for event in events:
            if (kind := kind_of(event)) not in copy.kinds:
                self.unreadable.add(kind)
            elif isinstance(event, Params):
                self._note_params(event, is_due=keep_params)
            else:
                parts = copy.events(event) if copy.events else (event,)
                for item in filter(ticks.is_new, (i for p in parts for i in _items(p, copy))):
                    repeats = kind in copy.merges_repeats and last.get(item.series) == item.value
                    last[item.series] = item.value
                    again = isinstance(event, Artifact) and self._counts[item.series] > 0
                    yield item, not (repeats or again)

    def _note_params(self, params: Params, *, is_due: bool) -> None:
        for key, value in params.values.items():
            if is_due and params.time >= self._overwritten.get(key, 0):
                self._params[key] = value
            elif not is_due and params.origin and key not in self._params:
                self._overwritten[key] = params.time

    def _add_time(self, item: _Item, sign: int) -> None:
        """Times are no part of a mark, which could not allow for rounding."""
        if places := self._timed_places(item):
            self._origin = item.time if self._origin is None else self._origin
            if item.series not in self._lags:
                self._lags[item.series] = array("d", [0]) * self._counts[item.series]
            self._lags[item.series][places.start] += sign * (item.time - self._origin)

    def _timed_places(self, item: _Item) -> range:
        """A resume may repeat an abandoned point exactly. Then nothing says which one is found."""
        copy, kind = self._copy, item.series[0]
        timed = kind == _NUMBERS[0] and copy.time_error is not None
        if not timed or kind in copy.merges_repeats or self._allowed.places(item.series, item.mark):
            return range(0)
        return self._due.places(item.series, item.mark)

    def _examples(self, lacking: Collection[Series]) -> dict[Series, list[_Item]]:
        """What is still not ticked off."""
        examples: dict[Series, list[_Item]] = {series: [] for series in lacking}
        for item, _ in self._expected(self._events, keep_params=False) if lacking else ():
            wanted = len(examples.get(item.series, [item] * EXAMPLES)) < EXAMPLES
            if wanted and self._due.take(item.series, item.mark):
                examples[item.series].append(item)
        return examples

    def _time_differences(self, lacking: Collection[Series]) -> Iterator[str]:
        error = (self._copy.time_error or 0) + 1e-5
        repeated: dict[tuple[Series, int], int] = {}
        for item, _ in self._expected(self._events, keep_params=False) if self._lags else ():
            self._add_time(item, -1)
            if len(places := self._timed_places(item)) > 1:
                repeated[item.series, places.start] = len(places)
        for series, lags in self._lags.items():
            means = (lag / repeated.get((series, place), 1) for place, lag in enumerate(lags))
            if series not in lacking and abs(worst := max(means, key=abs)) > error:
                yield f"{series[1]!r} has times that are off by up to {worst:+.3f} s"

    def _param_differences(self, found: dict[str, Any]) -> Iterator[str]:
        due = (
            self._copy.params(self._params) if self._copy.params and self._params else self._params
        )
        for key, value in due.items():
            if key not in found:
                yield f"the param {key!r} is missing"
            elif found[key] != value and str(found[key]) != str(value):
                yield f"the param {key!r} is {_shown(found[key])}, not {_shown(value)}"


def _items(event: Data, copy: Copy | None) -> Iterator[_Item]:
    """With a ``copy``, as its backend changes them."""
    kind, step = kind_of(event), event.step if isinstance(event, Stepped) else None
    if copy and copy.points and type(event) is Metrics:
        for key, point in copy.points(event):
            yield _Item((kind, key), point_mark(event.step, point), step, point, event.time)
        return
    rename, number = (copy.key, copy.number) if copy else (None, None)
    for (_, key), mark in marks_of(event):
        value = event.values[key] if isinstance(event, HasValues) else None
        if type(event) is Metrics and number:
            if (value := number(event.values[key])) is None:
                continue
            mark = point_mark(event.step, value)
        elif type(event) is System and number:
            if (value := number(event.values[key])) is None:
                continue
            mark = point_mark(round(event.time * 1000), value)
        value = event.value if type(event) is Text else value
        series = kind, rename(kind, key) if rename else key
        yield _Item(
            series, mark, step, value, event.time, event.rows if type(event) is Table else 0
        )


def _found_items(item: SourceItem) -> Iterator[_Item]:
    if isinstance(item, list):
        for row in item:
            yield from _items(row, None)
    elif isinstance(item, SourceMedia):
        yield _Item((item.kind, item.key), step_mark(item.step), item.step, None, item.time)
    elif isinstance(item, SourceArtifact):
        yield _Item((kind_of(Artifact), item.name), 0, None, None, item.time)
    elif isinstance(item, SourceDiff):
        yield _Item((kind_of(Diff), ""), 0, None, None, item.time)
    elif isinstance(item, Data) and not isinstance(item, Params):
        yield from _items(item, None)


def _line(series: Series, problem: str, items: list[_Item], total: int) -> str:
    kind, key = series
    name = repr(key) if kind == kind_of(Metrics) else f"the {kind} {key!r}"
    places = [
        f"step {item.step}" + ("" if item.value is None else f" ({_shown(item.value)})")
        for item in items
        if item.step is not None
    ]
    return f"{name} {problem} the journal's {total:,}" + f": {', '.join(places)}" * bool(places)


def _shown(value: object) -> str:
    return shortened(repr(value), 60)
