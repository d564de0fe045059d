"""``define_metric(step_metric=)``: another key's value is the step of these keys."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hub_wandb.steps import whole_number


class Axes:
    """Gives each value of a row its step. A value waits while its row may yet get that key."""

    def __init__(self) -> None:
        self.defined: dict[str, str] = {}
        """For a key, or a prefix and a star, its step metric."""
        self._of_keys: dict[str, str | None] = {}
        self._last: dict[str, Any] = {}
        self._in_row: set[str] = set()
        self._waiting: list[tuple[str, int, dict[str, Any]]] = []
        self._fractional: set[str] = set()
        self._usual_keys: tuple[str, ...] = ()
        self._usual_axes: set[str | None] = set()

    def define(self, name: str, step_metric: str) -> None:
        self.defined[name], self._of_keys, self._usual_keys = step_metric, {}, ()

    def step_of(self, row: Mapping[str, Any], step: int, *, row_ends: bool) -> int | None:
        """A short cut for a flat row whose keys share a step metric that it has, or have none."""
        if self._waiting:
            return None
        if (keys := tuple(row)) != self._usual_keys:
            self._usual_keys, self._usual_axes = keys, {self._axis(key) for key in keys}
        if len(self._usual_axes) != 1:
            return None
        (axis,) = self._usual_axes
        if axis is not None:
            if type(row.get(axis)) is not int or axis in self._fractional:
                return None
            self._last[axis] = step = row[axis]
            self._in_row.add(axis)
        if row_ends:
            self._in_row.clear()
        return step

    def take(self, row: Mapping[str, tuple[str, Any]], step: int) -> None:
        """``row`` has each value's key in hub, with its key in W&B and the value."""
        groups: dict[str | None, dict[str, Any]] = {}
        metrics = self.defined.values()
        for key, (name, value) in row.items():
            if name in metrics:
                self._last[name] = value
                self._in_row.add(name)
            groups.setdefault(self._axis(name), {})[key] = value
        self._waiting += [(axis or "", step, values) for axis, values in groups.items()]

    def ready(self, *, row_ends: bool) -> Iterator[tuple[dict[str, Any], int]]:
        """Values whose step is known by now, with that step."""
        waiting, self._waiting = self._waiting, []
        for axis, step, values in waiting:
            if axis and axis not in self._in_row and not row_ends:
                self._waiting.append((axis, step, values))
                continue
            own = whole_number(self._last.get(axis))
            if own is None and axis in self._last:  # Mixed with W&B's, whole ones would mislead.
                self._fractional.add(axis)
            yield values, step if own is None or axis in self._fractional else own
        if row_ends:
            self._in_row.clear()

    def _axis(self, name: str) -> str | None:
        if name not in self._of_keys:
            own = name if name in self.defined.values() else None
            best = self.defined.get(longest_glob(name, self.defined))
            self._of_keys[name] = self.defined.get(name) or own or best
        return self._of_keys[name]


def longest_glob(name: str, defined: Iterable[str]) -> str:
    """Of those that end in a star and cover the name. It is empty if there is none."""
    globs = (each for each in defined if each.endswith("*") and name.startswith(each[:-1]))
    return max(globs, key=len, default="")
