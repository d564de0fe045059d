"""The shapes that a batch may have: its fields, its size, and moving it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader, default_collate

import hub
from hub_torch.structure import (
    Layout,
    field_counts,
    is_plain_sequence,
    length_of_array,
    map_parts,
    parts_of,
)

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


def to_device(value: Any, device: torch.device) -> Any:
    if isinstance(value, torch.Tensor):
        # A copy to a GPU is ordered on its stream. One to the CPU could be read too early.
        return value.to(device, non_blocking=device.type == "cuda")
    if hasattr(value, "to"):  # PackedSequence, BatchEncoding, graphs.
        return value.to(device)
    return map_parts(lambda part: to_device(part, device), value)


class BatchCounter:
    """Tells how many examples each batch of one loader holds, and how much it weighs."""

    def __init__(self, loader: Any, count_samples: Callable[[Any], float] | None) -> None:
        collates = isinstance(loader, DataLoader) and loader.collate_fn is default_collate
        self.layout: Layout | None = "fields" if collates else None
        """What this loader's lists of tensors hold, once that is known."""
        self._batch_size = getattr(loader, "batch_size", None)
        self._count_samples = count_samples

    def samples(self, batch: Any) -> float:
        """How many terms the batch's loss is the mean of, and so its weight among batches."""
        if self._count_samples:
            return float(self._count_samples(batch))
        if (rows := self.rows(batch)) is not None:
            return rows
        if sizes := _sizes_by_layout(fields_of(batch)):
            raise hub.UsageError(
                f"Cannot tell whether this batch holds {sizes['fields']} samples or"
                f" {sizes['rows']}: its lists could hold fields, or one item for each sample."
                " Pass count_samples=lambda batch: ..., or put the fields in a dict."
            )
        raise hub.UsageError(
            f"Cannot tell how many samples this {type(batch).__name__} holds, as it has no"
            " tensor or list. Pass count_samples=lambda batch: ..."
        )

    def rows(self, batch: Any) -> int | None:
        """The length of the first array outside a list; else what its lists tell, if anything."""
        fields = fields_of(batch)
        if (length := first_length(fields)) is not None:
            return length
        sizes = _sizes_by_layout(fields)
        if len({*sizes.values()}) == 1:
            if len(sizes) == 1 and self.layout is None:
                (self.layout,) = sizes
            return next(iter(sizes.values()))
        if self.layout is None:
            self.layout = next((k for k, size in sizes.items() if size == self._batch_size), None)
        return sizes.get(self.layout) if self.layout else None


def first_length(fields: Fields, *, in_lists: bool = False) -> int | None:
    """That of the first array among the fields; failing that, of one nested in them."""
    values = list(fields.values() if isinstance(fields, dict) else fields)
    for value in values:
        if (length := length_of_array(value)) is not None:
            return length
    for value in values:
        parts = parts_of(value) if in_lists or not is_plain_sequence(value) else None
        if parts and (length := first_length(parts, in_lists=in_lists)) is not None:
            return length
    return None


def _sizes_by_layout(fields: Fields) -> dict[Layout, int]:
    """The batch's size for each reading of its first list that the other lists agree with."""
    if not (lists := list(_lists(fields.values() if isinstance(fields, dict) else fields))):
        return {}
    first = lists[0]
    shared = field_counts(lists) or set()
    sizes: dict[Layout, int] = {"rows": len(first)} if len(first) in shared else {}
    if (length := first_length(tuple(first), in_lists=True)) in shared:
        sizes["fields"] = length
    return sizes or {"rows": len(first)}


def _lists(values: Any) -> Iterator[Any]:
    for value in values:
        if is_plain_sequence(value):
            yield value
        elif parts := parts_of(value):
            yield from _lists(parts.values())
