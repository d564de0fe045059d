"""Rows of metrics, turned into a column for each key."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from hub.events import Metrics


class Column(NamedTuple):
    """One metric's points in the order logged. Metrics of the same rows share the first two."""

    steps: list[int]
    times: list[float]
    values: list[float]


def columns(rows: Sequence[Metrics]) -> dict[str, Column]:
    """A run logs few sets of keys, each many times, so this goes by set and not by value."""
    dicts = [row.values for row in rows]
    by_keys: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for number, keys in enumerate(map(tuple, dicts)):
        by_keys[keys].append(number)
    values: dict[str, list[float]] = defaultdict(list)
    sets_of: dict[str, list[int]] = defaultdict(list)
    for index, (keys, numbers) in enumerate(by_keys.items()):
        flat = list(chain.from_iterable(map(dict.values, map(dicts.__getitem__, numbers))))
        for at, key in enumerate(keys):
            values[key] += flat[at :: len(keys)]
            sets_of[key].append(index)

    numbers_of, found = list(by_keys.values()), {}
    axes: dict[tuple[int, ...], tuple[list[int], list[float], list[int]]] = {}
    for key, column in values.items():
        if (sets := tuple(sets_of[key])) not in axes:
            numbers = [number for index in sets for number in numbers_of[index]]
            order = sorted(range(len(numbers)), key=numbers.__getitem__) if sets[1:] else []
            own = [rows[number] for number in sorted(numbers)]
            axes[sets] = [row.step for row in own], [row.time for row in own], order
        steps, times, order = axes[sets]
        found[key] = Column(steps, times, [column[at] for at in order] if order else column)
    return found
