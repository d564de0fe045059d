"""The predictions or targets of all batches and ranks, as one value."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import torch

import hub
from hub_torch.structure import (
    Layout,
    Rows,
    field_counts,
    holds_arrays,
    is_plain_sequence,
    length_of_array,
    parts_of,
    with_parts,
)

_GAP = object()


class Piece(NamedTuple):
    """One batch's predictions or targets."""

    value: Any
    sizes: set[float]
    """The batch's examples, and its ``count_samples``. Either may be its number of rows."""


def join(
    ranks: list[list[Piece]], name: str, *, by_sample: bool = False, layout: Layout | None = None
) -> Any:
    """Each rank's batches as one value, in the order in which one process would see them.

    Containers are joined field by field. Arrays are concatenated, or become a list of rows if their
    shapes differ. ``layout`` decides for a list that could hold either fields or rows.
    """
    pieces = _in_turns(ranks)
    values = [piece.value for piece in pieces]
    first = values[0]
    if len({_kind(value) for value in values}) > 1:
        kinds = " and ".join(sorted({_kind(value) for value in values}))
        raise hub.UsageError(
            f"{name} cannot be joined: batches give {kinds}. Give all batches one structure."
        )
    if first is None:
        return None
    if isinstance(first, Mapping) and not _has_fields(pieces, name):
        return {key: item for value in values for key, item in value.items()}
    holds_rows = is_plain_sequence(first) and _layout(pieces, name, layout) == "rows"
    if holds_rows or length_of_array(first) is not None:
        return _concatenate([[piece.value for piece in rank] for rank in ranks], by_sample)
    if (parts := parts_of(first)) is None:
        return values  # One value for each batch.

    split = [[(parts_of(piece.value) or {}, piece.sizes) for piece in rank] for rank in ranks]
    for key in parts:
        column = [[Piece(each.get(key), sizes) for each, sizes in rank] for rank in split]
        parts[key] = join(column, f"{name}[{key!r}]", by_sample=by_sample, layout=layout)
    return with_parts(first, parts)


def _kind(value: Any) -> str:
    if value is None:
        return "None"
    if is_plain_sequence(value):
        return "a list"
    if isinstance(value, Mapping):
        return "a mapping"
    if length_of_array(value) is not None:
        return "an array"
    return "a scalar" if parts_of(value) is None else f"a {type(value).__name__}"


def _has_fields(pieces: list[Piece], name: str) -> bool:
    """Otherwise the mappings are keyed by example, and are merged."""
    mappings = [piece.value for piece in pieces]
    if len(pieces) == 1:
        return False  # It is whole as it is.
    if all(each.keys() == mappings[0].keys() for each in mappings):
        return True
    seen: set[Any] = set()
    for mapping, sizes in pieces:
        for key in seen & mapping.keys():
            if length_of_array(mapping[key]) in sizes or all(key in each for each in mappings):
                raise hub.UsageError(
                    f"{name} cannot be joined: {key!r} is in several batches, but their other keys"
                    " differ. Give every batch the same fields, or each example a key of its own."
                )
        seen |= mapping.keys()
    return False


def _layout(pieces: list[Piece], name: str, known: Layout | None) -> Layout:
    first = pieces[0].value
    if isinstance(first, Rows) or len({len(piece.value) for piece in pieces}) > 1:
        return "rows"
    as_rows = all(len(value) in sizes for value, sizes in pieces)
    as_fields = all(sizes & (field_counts(value) or set()) for value, sizes in pieces)
    if as_rows != as_fields:
        return "rows" if as_rows else "fields"
    if known and (as_rows or known == "fields"):
        return known
    if isinstance(first, tuple) and (holds_arrays(first) or not as_rows):
        return "fields"
    if not any(holds_arrays(piece.value) for piece in pieces):
        return "rows"
    raise hub.UsageError(
        f"{name} cannot be joined: its list of {len(first)} could hold fields, or one item for each"
        " example. Give fields as a tuple or dict, and examples as one tensor or as plain lists."
    )


def _concatenate(ranks: list[list[Any]], by_sample: bool) -> Any:
    batches = _in_turns(ranks)
    arrays = all(length_of_array(batch) is not None for batch in batches)
    even = arrays and len({batch.shape[1:] for batch in batches}) == 1
    tensors = even and all(isinstance(batch, torch.Tensor) for batch in batches)
    if tensors and not by_sample:
        return torch.cat(batches)
    rows = _in_turns(list(chain(*rank)) for rank in ranks) if by_sample else list(chain(*batches))
    return torch.stack(rows) if tensors else rows


def _in_turns(ranks: Iterable[Sequence[Any]]) -> list[Any]:
    turns = zip_longest(*ranks, fillvalue=_GAP)
    return [item for turn in turns for item in turn if item is not _GAP]
