"""Which values a tracker's SDK stores in a way of its own."""

from collections.abc import Mapping
from numbers import Number
from typing import Any


def needs_wandb(value: Any) -> bool:
    """Its own objects, arrays and lists of plain values, also within a dict."""
    if isinstance(value, float | int | str):
        return False
    if isinstance(value, Mapping):
        return any(map(needs_wandb, value.values()))
    if isinstance(value, list | tuple):
        return any(isinstance(item, Number | str) or needs_wandb(item) for item in value)
    library = type(value).__module__.partition(".")[0]
    if library in ("numpy", "torch"):
        return any(length != 1 for length in getattr(value, "shape", ()))
    return library == "wandb"


def needs_swanlab(value: Any) -> bool:
    """Its own objects and charts, also within a list or a dict."""
    if isinstance(value, Mapping | list):
        return any(map(needs_swanlab, value.values() if isinstance(value, Mapping) else value))
    return type(value).__module__.partition(".")[0] in ("swanlab", "pyecharts")


NEEDS_SDK = {"wandb": needs_wandb, "swanlab": needs_swanlab}
