"""The shapes that a batch may have: its fields, its size, and moving it."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

Fields = dict[str, Any] | tuple[Any, ...]
"""A model's arguments: by keyword, or by position."""


def fields_of(batch: Any) -> Fields:
    if isinstance(batch, (dict, Mapping)):  # `dict` first: the abstract check is slow.
        return dict(batch)
    if isinstance(batch, (tuple, list)):  # The default collation turns tuples into lists.
        return tuple(batch)
    return dict(batch.to_dict()) if hasattr(batch, "to_dict") else (batch,)


def call(model: Callable[..., Any], fields: Fields) -> Any:
    return model(**fields) if isinstance(fields, dict) else model(*fields)


def size_of(fields: Fields) -> int | None:
    """The length of the first array; failing that, of one in a mapping, or of a list."""
    values = fields.values() if isinstance(fields, dict) else fields
    for value in values:
        if getattr(value, "ndim", 0):
            return int(value.shape[0])
    for value in values:
        if isinstance(value, Mapping) and (size := size_of(dict(value))) is not None:
            return size
    return next((len(value) for value in values if isinstance(value, list | tuple)), None)


def to_device(value: Any, device: torch.device) -> Any:
    if isinstance(value, torch.Tensor):
        # A copy to a GPU is ordered on its stream. One to the CPU could be read too early.
        return value.to(device, non_blocking=device.type == "cuda")
    if hasattr(value, "to"):  # PackedSequence, BatchEncoding, graphs.
        return value.to(device)
    if isinstance(value, (dict, Mapping)):
        return {key: to_device(item, device) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [to_device(item, device) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return value
