"""Which values a tracker's SDK stores in a way of its own."""

from collections.abc import Callable, Mapping
from functools import partial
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


def is_from(libraries: tuple[str, ...], value: Any) -> bool:
    """Whether it is an object of theirs, or a list or a dict that holds one."""
    if isinstance(value, Mapping | list):
        items = value.values() if isinstance(value, Mapping) else value
        return any(is_from(libraries, item) for item in items)
    return type(value).__module__.partition(".")[0] in libraries


NEEDS_SDK: dict[str, Callable[[Any], bool]] = {
    "wandb": needs_wandb,
    "swanlab": partial(is_from, ("swanlab", "pyecharts")),
    "trackio": partial(is_from, ("trackio",)),
}
