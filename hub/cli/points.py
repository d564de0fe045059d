"""What ``hub export`` prints of metrics."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from hub.cli import keys
from hub.cli.writers import Sheet
from hub.events import Metrics
from hub.query.record import RunRecord
from hub.query.runs_table import type_of

_OWN_COLUMNS = ("step", "time", "key")


class Points:
    """The metrics of some runs. ``about`` has columns with a value for each run, which go first."""

    def __init__(
        self,
        records: Sequence[RunRecord],
        about: dict[str, list[Any]],
        patterns: Sequence[str],
        *,
        abandoned: bool,
    ) -> None:
        self._records, self._about, self._abandoned = records, about, abandoned
        self._counts: list[int | None] = [None] * len(records)
        # Now, so that a mistake prints no half table.
        self._keys = keys.select(self._find_keys(), patterns) if patterns else None

    def objects(self) -> Iterator[dict[str, Any]]:
        """One for each ``log`` call."""
        for lead, rows in self._runs():
            about = dict(zip(self._about, lead, strict=True))
            for row in rows:
                yield about | {"step": row.step, "time": row.time, "values": row.values}

    def long(self) -> Sheet:
        """A line for each point."""
        lines = (
            (*lead, row.step, row.time, key, value)
            for lead, rows in self._runs()
            for row in rows
            for key, value in row.values.items()
        )
        return self._sheet(["key", "value"], [str, float], lines)

    def wide(self) -> Sheet:
        """A column for each metric."""
        columns = list(self._find_keys()) if self._keys is None else self._keys
        lines = (
            (*lead, row.step, row.time, *map(row.values.get, columns))
            for lead, rows in self._runs()
            for row in _merged(rows)
        )
        taken = {*_OWN_COLUMNS, *self._about}
        titles = [f"{key} (metric)" if key in taken else key for key in columns]
        return self._sheet(titles, [float] * len(titles), lines)

    def _sheet(self, own: list[str], types: list[type], lines: Iterable[Sequence[Any]]) -> Sheet:
        return Sheet(
            [*self._about, "step", "time", *own],
            lines,
            [*map(type_of, self._about.values()), int, float, *types],
        )

    def _find_keys(self) -> Collection[str]:
        """A live run is then read only as far as it was here, since more could bring a new key."""
        known: dict[str, float] = {}
        for index, record in enumerate(self._records):
            count = 0
            for row in record.rows(abandoned=self._abandoned):
                known |= row.values
                count += 1
            self._counts[index] = count
        return known

    def _runs(self) -> Iterator[tuple[list[Any], Iterable[Metrics]]]:
        for index, (record, count) in enumerate(zip(self._records, self._counts, strict=True)):
            rows = islice(record.rows(abandoned=self._abandoned), count)
            lead = [column[index] for column in self._about.values()]
            yield lead, rows if self._keys is None else _only(rows, set(self._keys))


def _only(rows: Iterable[Metrics], wanted: set[str]) -> Iterator[Metrics]:
    for row in rows:
        if values := {key: value for key, value in row.values.items() if key in wanted}:
            yield msgspec.structs.replace(row, values=values)


def _merged(rows: Iterable[Metrics]) -> Iterator[Metrics]:
    """Calls in a row for one step share a line, unless a value would be overwritten."""
    held = None
    for row in rows:
        if held and held.step == row.step and held.values.keys().isdisjoint(row.values):
            held.values |= row.values
            continue
        if held:
            yield held
        held = row
    if held:
        yield held
