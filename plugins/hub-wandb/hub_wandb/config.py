"""Params as W&B's config, which holds one value for each key."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from hub.plugins import to_json
from hub_wandb import names
from hub_wandb.failures import translated

EARLIER = "hub/earlier/"
VALUES_KEPT = 10


class Config:
    """A run's config. ``history`` has each key's distinct values, the latest last."""

    def __init__(self, history: dict[str, list[Any]]) -> None:
        self._history = history

    def update(self, native: Any, values: Mapping[str, Any]) -> None:
        named = {names.param(key): plain(value) for key, value in values.items()}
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


def plain(value: Any) -> Any:
    text = to_json(value)
    # The SDK would take such a value for an artifact, and try to fetch it.
    is_reference = '"wandb-artifact://' in text or '"artifactVersion"' in text
    return text if is_reference else json.loads(text)
