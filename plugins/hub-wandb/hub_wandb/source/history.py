"""A run's rows and summary, as hub's events."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import hub
from hub_wandb import names
from hub_wandb.axes import Axes
from hub_wandb.positions import ROW_KEY, SUMMARY_KEY
from hub_wandb.source.media import MediaReader
from hub_wandb.steps import whole_number

_HUBS = frozenset({names.STEP, names.USERS_STEP, names.HUB_ID, ROW_KEY, SUMMARY_KEY})
_DEEPEST = 32


class History:
    """Takes a run's rows in their order.

    To verify a copy, give ``hubs_column``: only rows that have it count, and the summary does not,
    since it could stand in for a point that is lost.
    """

    def __init__(self, hubs_column: str | None) -> None:
        self.axes = Axes()
        self.media = MediaReader(checks=hubs_column is not None)
        self.time = 0.0
        """Of the latest row."""
        self.next_step = 0
        """In W&B's own count."""
        self._hubs_column = hubs_column
        self._step = 0
        self._last: dict[str, Any] = {}

    def row(self, row: Mapping[str, Any], shift: int = 0) -> Iterator[hub.SourceItem]:
        """``shift`` is added to W&B's step."""
        given = whole_number(row.get("_step"))
        step = self.next_step if given is None else given + shift
        self.next_step = step + 1
        if isinstance(time := row.get("_timestamp"), int | float) and 0 < time < 1e11:
            self.time = float(time)
        if self._hubs_column and self._hubs_column not in row:
            return
        hubs = whole_number(row.get(names.STEP))
        named = {"/".join(path): (".".join(path), value) for path, value in _leaves(row)}
        self._last.update(named.values())
        if hubs is not None and (self._hubs_column or ROW_KEY in row):
            self._step = hubs
            groups = [({key: value for key, (_, value) in named.items()}, hubs)]
        else:
            users = whole_number(row.get(names.USERS_STEP))
            self._step = step if users is None else users
            self.axes.take(named, self._step)
            groups = list(self.axes.ready(row_ends=True))
        for values, at in groups:
            yield from self._items(values, at, by_hub=hubs is not None)

    def summary(self, summary: Mapping[str, Any]) -> Iterator[hub.SourceItem]:
        """What no row has, at the last step. As in the mirror, a best value gets its own key."""
        values = {}
        for path, value in () if self._hubs_column else _leaves(summary):
            key, name = "/".join(path), ".".join(path)
            if name not in self._last:
                values[f"summary/{key}" if _is_plain(self._last.get(path[0])) else key] = value
            elif _is_plain(value) and not _is_same(value, self._last[name]):
                values[key if key in _HUBS else f"summary/{key}"] = value
        yield from self._items(values, self._step, by_hub=False)

    def _items(
        self, values: Mapping[str, Any], step: int, *, by_hub: bool
    ) -> Iterator[hub.SourceItem]:
        numbers, time = {}, self.time
        for stored, value in values.items():
            if stored in _HUBS:
                continue
            key = names.restored(stored) if by_hub else stored
            if isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 1024):
                numbers[key] = float(value)
            elif isinstance(value, dict) and "_type" in value:
                yield from self.media.items(key, value, step, time, by_hub=by_hub)
            elif isinstance(value, dict):
                yield hub.LeftOut(f"values that lie over {_DEEPEST} levels deep")
            else:
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                yield hub.Text(key=key, value=text, step=step, time=time)
        if numbers:
            yield hub.Metrics(step=step, time=time, values=numbers)


def _leaves(tree: Mapping[str, Any], *path: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    """A server's export has ``None`` for each key that a row lacks."""
    for key, value in tree.items():
        if value is None or (not path and key in names.SDKS_KEYS):
            continue
        if not isinstance(value, dict) or value.get("_type") or len(path) >= _DEEPEST:
            yield (*path, key), value
        else:
            yield from _leaves(value, *path, key)


def _is_plain(value: Any) -> bool:
    return value is not None and not isinstance(value, dict)


def _is_same(one: Any, other: Any) -> bool:
    return bool(one == other or (one != one and other != other))
