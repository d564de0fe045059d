"""MLflow's points as hub's rows and system samples, in order of time."""

import contextlib
import math
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter

import hub
from hub_mlflow import captured
from hub_mlflow.source.store import Point

POINTS_IN_MEMORY = 200_000
_ROWS_AT_ONCE = 2_000
_PLACE = itemgetter(0, 1)
_LARGEST = sys.float_info.max


def read_rows(pages: Iterable[list[Point] | hub.Damage]) -> Iterator[hub.SourceItem]:
    damage: list[hub.Damage] = []

    def points() -> Iterator[Point]:
        for page in pages:
            if isinstance(page, hub.Damage):
                damage.append(page)
            else:
                yield from page

    rows: list[hub.Metrics] = []
    for (milliseconds, step), group in groupby(_in_order(points()), _PLACE):
        time = milliseconds / 1000
        for values in _as_rows(list(group)):
            if sample := take_system(values):
                yield hub.System(time=time, values=sample)
            if values:
                rows.append(hub.Metrics(time=time, step=step, values=values))
        if len(rows) >= _ROWS_AT_ONCE:
            yield rows
            rows = []
    yield rows
    yield from damage


def number(value: float) -> float:
    """A database has the largest float for infinity. There is one NaN, so that a set finds it."""
    if -_LARGEST < value < _LARGEST:
        return value
    return math.nan if math.isnan(value) else math.copysign(math.inf, value)


def take_system(values: dict[str, float]) -> dict[str, float]:
    """Move the machine's figures out of a row, and give them hub's names and units."""
    sample = {}
    for key in [key for key in values if key.startswith("system/")]:
        if figure := captured.from_system_metric(key, values[key]):
            sample[figure[0]] = figure[1]
            del values[key]
    return sample


def _as_rows(points: list[Point]) -> list[dict[str, float]]:
    """Of one step and time. A key's next value begins another row, and its repeat is no value."""
    values = {key: number(value) for _, _, key, value in points}
    if len(values) == len(points):
        return [values]
    rows: list[dict[str, float]] = []
    counts: dict[str, int] = {}
    for key, value in dict.fromkeys((key, number(value)) for _, _, key, value in points):
        index = counts[key] = counts.get(key, -1) + 1
        if index == len(rows):
            rows.append({})
        rows[index][key] = value
    return rows


def _in_order(points: Iterator[Point]) -> Iterator[Point]:
    """A long run is sorted on disk, in a temporary database."""
    first = list(islice(points, POINTS_IN_MEMORY))
    if len(first) < POINTS_IN_MEMORY:
        yield from sorted(first, key=_PLACE)
        return
    with contextlib.closing(sqlite3.connect("")) as spool:
        spool.execute("CREATE TABLE points (time, step, key, value)")
        keys: dict[str, int] = {}
        for part in (first, points):
            numbered = ((t, s, keys.setdefault(key, len(keys)), v) for t, s, key, v in part)
            spool.executemany("INSERT INTO points VALUES (?, ?, ?, ?)", numbered)
        first.clear()
        names = list(keys)
        for time, step, key, value in spool.execute("SELECT * FROM points ORDER BY 1, 2, rowid"):
            yield time, step, names[key], math.nan if value is None else value
