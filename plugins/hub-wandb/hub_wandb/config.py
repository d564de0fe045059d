"""Params as W&B's config, which holds one value for each key."""

import json
from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from hub.plugins import to_json
from hub_wandb import names, private
from hub_wandb.failures import translated

EARLIER = "hub/earlier/"
VALUES_KEPT = 10

_hubs_keys: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
"""For each of the SDK's config objects, the keys whose values are hub's."""


class Config:
    """A run's config. ``history`` has each key's distinct values, the latest last."""

    def __init__(self, history: dict[str, list[Any]]) -> None:
        self._history = history

    def update(self, native: Any, values: Mapping[str, Any]) -> None:
        named = _named(values)
        for key, value in named.items():
            if key not in self._history and key in native.config:  # From another machine.
                self._history[key] = [*native.config.get(EARLIER + key, []), native.config[key]]
            others = [old for old in self._history.get(key, []) if old != value]
            self._history[key] = [*others, value][-VALUES_KEPT:]
        self._send(native, named)

    def send_all(self, native: Any) -> None:
        self._send(native, self._history)

    def _send(self, native: Any, keys: Iterable[str]) -> None:
        entries = {}
        for key in keys:
            *earlier, entries[key] = self._history[key]
            if earlier:
                entries[EARLIER + key] = earlier
        if entries:
            with translated():
                native.config.update(entries, allow_val_change=True)
            _hubs_keys.setdefault(native.config, set()).update(entries)


def add_unseen(native: Any, values: Mapping[str, Any]) -> None:
    """Store what the script's config lacks, and leave that object alone: the script reads it."""
    named = _named(values)
    if entries := {key: value for key, value in named.items() if key not in native.config}:
        with translated():
            private.send_config(native, entries)


def give_way(config: Any, key: str, *_: object, **__: object) -> None:
    """The script sets a key. If hub has spelled its value otherwise, the SDK would raise."""
    if (key := key.strip("-")) in (keys := _hubs_keys.get(config, set())):
        keys.remove(key)
        private.forget_config_key(config, key)


def _named(values: Mapping[str, Any]) -> dict[str, Any]:
    return {names.param(key): plain(value) for key, value in values.items()}


def plain(value: Any) -> Any:
    text = to_json(value)
    # The SDK would take such a value for an artifact, and try to fetch it.
    is_reference = '"wandb-artifact://' in text or '"artifactVersion"' in text
    return text if is_reference else json.loads(text)
