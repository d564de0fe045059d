"""Fetches a row's numbers from an accelerator together, since each transfer waits for it."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from typing import Any


def is_stackable(value: Any) -> bool:
    """Whether it is a plain torch tensor of one real number, which can be stacked."""
    torch = sys.modules.get("torch")
    return (
        torch is not None
        and type(value) in (torch.Tensor, torch.nn.Parameter)
        and not value.is_meta
        and value.numel() == 1
        and value.layout is torch.strided
        and not (value.dtype.is_complex or value.is_quantized)
    )


def fetch(tensors: Mapping[str, Any]) -> dict[str, float]:
    """One transfer for each device and dtype. Stacking across dtypes would round large counts."""
    torch = sys.modules["torch"]
    groups = defaultdict[object, dict[str, Any]](dict)
    numbers: dict[str, float] = {}
    with torch.no_grad():
        for name, tensor in tensors.items():
            groups[tensor.device, tensor.dtype][name] = tensor.squeeze() if tensor.ndim else tensor
        for group in groups.values():
            first, *others = group.values()
            items = torch.stack([first, *others]).tolist() if others else [first.item()]
            numbers.update(zip(group, map(float, items), strict=True))
    return numbers
