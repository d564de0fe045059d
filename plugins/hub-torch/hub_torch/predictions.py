"""A model's predictions for one batch, and those of all batches and ranks as one."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any

import torch

from hub_torch.objective import Outcome, field

_GAP = object()


def predictions_of(module: torch.nn.Module, outcome: Outcome) -> Any:
    """What ``make_predictions`` gives, else the logits, else the output without its loss."""
    output = outcome.output
    if hasattr(module, "make_predictions"):
        return module.make_predictions(output)
    if (logits := field(output, "logits")) is not None:
        return logits
    if isinstance(output, Mapping):
        return {key: value for key, value in output.items() if key != "loss"} or None
    if outcome.loss_leads:
        rest = output[1:] if isinstance(output, tuple) else ()
        return rest[0] if len(rest) == 1 else rest or None
    return output


def to_host(value: Any) -> Any:
    """A copy on the CPU, in full precision, which NumPy can read."""
    if isinstance(value, torch.Tensor):
        half = value.dtype in (torch.float16, torch.bfloat16)
        # A view, such as the first token's logits, would keep all of its base alive.
        return value.detach().to("cpu", torch.float32 if half else value.dtype, copy=True)
    if isinstance(value, Mapping):
        return {key: to_host(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [to_host(item) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return value


def join(ranks: list[list[Any]], *, by_sample: bool = False) -> Any:
    """Each rank's batches as one value, in the order in which one process would see them.

    Tensors are concatenated, or become a list of rows if their shapes differ. Tuples, and
    mappings that always have the same keys, are joined field by field. Other mappings are taken
    to be keyed by example, and are merged.
    """
    batches = _in_turns(ranks)
    first = batches[0]

    def column(key: Any) -> Any:
        return join([[batch[key] for batch in rank] for rank in ranks], by_sample=by_sample)

    if first is None:
        return None
    if isinstance(first, Mapping):
        if len(batches) > 1 and all(batch.keys() == first.keys() for batch in batches):
            return {key: column(key) for key in first}
        return {key: value for batch in batches for key, value in batch.items()}
    if isinstance(first, tuple) and all(isinstance(item, torch.Tensor) for item in first):
        return tuple(column(index) for index in range(len(first)))
    if not (isinstance(first, list | tuple) or getattr(first, "ndim", 0) > 0):
        return batches  # One value for each batch.

    even = isinstance(first, torch.Tensor) and len({batch.shape[1:] for batch in batches}) == 1
    if not by_sample:
        return torch.cat(batches) if even else list(chain(*batches))
    rows = _in_turns(list(chain(*rank)) for rank in ranks)
    return torch.stack(rows) if even else rows


def _in_turns(ranks: Iterable[Sequence[Any]]) -> list[Any]:
    turns = zip_longest(*ranks, fillvalue=_GAP)
    return [item for turn in turns for item in turn if item is not _GAP]
