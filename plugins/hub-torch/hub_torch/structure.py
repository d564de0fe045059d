"""Nested values: mappings, lists, tuples, dataclasses and namespaces, with arrays at the ends.

A list or tuple can be either of two things. Its items may be *fields*, such as the logits of two
heads, each with a row for every example. Or they may be the *rows* themselves, such as images of
different sizes.
"""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, Literal

import torch
from torch.nn.utils.rnn import PackedSequence

Layout = Literal["fields", "rows"]


class Rows(list[Any]):
    """A list that is known to hold rows."""


def parts_of(value: Any) -> dict[Any, Any] | None:
    """What a container holds, by key, index or attribute. ``None`` for anything else."""
    if isinstance(value, (dict, Mapping)):  # `dict` first: the abstract check is slow.
        return dict(value)
    if isinstance(value, (tuple, list)):
        return dict(enumerate(value))
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    if dataclasses.is_dataclass(type(value)):
        names = (field.name for field in dataclasses.fields(value))
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return None


def with_parts(value: Any, parts: dict[Any, Any]) -> Any:
    """A container like ``value`` that holds ``parts``. A mapping becomes a dict."""
    if isinstance(value, (dict, Mapping)):
        return parts
    if isinstance(value, (tuple, list)):
        return getattr(value, "_make", type(value))(list(parts.values()))
    replica = copy.copy(value)  # Its constructor may take other arguments, or check them.
    for name, part in parts.items():
        object.__setattr__(replica, name, part)
    return replica


def map_parts(function: Callable[[Any], Any], value: Any) -> Any:
    if (parts := parts_of(value)) is None:
        return value
    return with_parts(value, {key: function(part) for key, part in parts.items()})


def is_plain_sequence(value: Any) -> bool:
    """Whether it may hold either fields or rows. A named tuple always holds fields."""
    return isinstance(value, (tuple, list)) and not hasattr(value, "_fields")


def length_of_array(value: Any) -> int | None:
    """``None`` for a scalar, and for what is no array."""
    if isinstance(value, PackedSequence):
        return int(value.batch_sizes[0])
    return int(value.shape[0]) if getattr(value, "ndim", 0) else None


def holds_arrays(value: Any) -> bool:
    parts = parts_of(value) or {}
    return length_of_array(value) is not None or any(map(holds_arrays, parts.values()))


def row_counts(value: Any) -> set[int] | None:
    """Each number of examples that the value could be of. ``None`` if it has no rows at all."""
    if (length := length_of_array(value)) is not None:
        return {length}
    counts = field_counts(value)
    return (counts or set()) | {len(value)} if is_plain_sequence(value) else counts


def field_counts(value: Any) -> set[int] | None:
    """The ``row_counts`` that all parts of a container share."""
    if isinstance(value, torch.Tensor):
        return None
    counts = [
        each for each in map(row_counts, (parts_of(value) or {}).values()) if each is not None
    ]
    return set.intersection(*counts) if counts else None
