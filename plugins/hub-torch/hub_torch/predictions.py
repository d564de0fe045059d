"""A model's predictions for one batch, and their copy on the CPU."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence, unpack_sequence

from hub_torch.objective import Outcome, field
from hub_torch.structure import Rows, map_parts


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
        rest = output[1:] if isinstance(output, tuple | list) else ()
        return rest[0] if len(rest) == 1 else rest or None
    return output


def to_host(value: Any) -> Any:
    """A copy on the CPU, in full precision, which NumPy can read."""
    if isinstance(value, torch.Tensor):
        half = value.dtype in (torch.float16, torch.bfloat16)
        # A view, such as the first token's logits, would keep all of its base alive.
        return value.detach().to("cpu", torch.float32 if half else value.dtype, copy=True)
    if isinstance(value, PackedSequence):
        return Rows(map(to_host, unpack_sequence(value)))
    return map_parts(to_host, value)
