"""Params as W&B's config, which holds one value for each key."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from hub.plugins import to_json
from hub_wandb import names

EARLIER = "hub/earlier/"
VALUES_KEPT = 10


def remember(history: dict[str, list[Any]], values: Mapping[str, Any]) -> list[str]:
    """Add to each key's distinct values, the latest last. Returns the keys as W&B has them."""
    keys = []
    for key, value in values.items():
        text = to_json(value)
        # The SDK would take such a value for an artifact, and try to fetch it.
        is_reference = '"wandb-artifact://' in text or '"artifactVersion"' in text
        plain = text if is_reference else json.loads(text)
        keys.append(name := names.param(key))
        others = [old for old in history.get(name, []) if old != plain]
        history[name] = [*others, plain][-VALUES_KEPT:]
    return keys


def entries(history: Mapping[str, list[Any]], keys: Iterable[str]) -> dict[str, Any]:
    found = {}
    for key in keys:
        *earlier, found[key] = history[key]
        if earlier:
            found[EARLIER + key] = earlier
    return found
