"""The arguments of ``WandbLogger``'s methods for media, as hub's ``Media``."""

from collections.abc import Mapping
from typing import Any, Literal

import hub
from hub.plugins import warn

_STORED = {"image": {"caption"}, "audio": {"caption", "sample_rate"}, "video": {"caption", "fps"}}
_ENCODING = {"format", "file_type", "mode"}
"""These say how W&B is to make its file. hub makes its own."""


def listed(
    kind: Literal["image", "audio", "video"],
    values: list[Any],
    arguments: Mapping[str, Any],
    warned: set[str],
) -> list[hub.Media]:
    """Each of ``arguments`` has an item for each of ``values``."""
    if not isinstance(values, list):
        raise hub.UsageError(f"log_{kind} takes a list, not a {type(values).__name__}.")
    for name, items in arguments.items():
        if isinstance(items, str) or not hasattr(items, "__len__") or len(items) != len(values):
            raise hub.UsageError(f"Give log_{kind} a list of {len(values)} items as {name}.")
    for name in sorted(arguments.keys() - _STORED[kind] - _ENCODING - warned):
        warned.add(name)
        warn(f"hub stores each {kind} without its {name}. A WandbLogger beside hub's keeps them.")
    stored = arguments.keys() & _STORED[kind]
    return [
        hub.Media(kind, value, {name: arguments[name][index] for name in stored})
        for index, value in enumerate(values)
    ]
