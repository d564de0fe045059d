"""Any library's array or tensor. NumPy is imported only when one is logged, and torch never."""

import sys
from typing import Any

from hub.errors import UsageError


def is_torch_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_distributed_tensor(value: Any) -> bool:
    """Whether it is a ``DTensor``, as under FSDP2 and tensor parallelism."""
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, module.DTensor)


def whole_tensor(tensor: Any) -> Any:
    """A plain, detached torch tensor. One rank cannot fetch the others' shards on its own."""
    tensor = tensor.detach()
    if not is_distributed_tensor(tensor):
        return tensor.dequantize() if tensor.is_quantized else tensor
    if tensor.device_mesh.size() > 1 and not all(p.is_replicate() for p in tensor.placements):
        raise UsageError("it is sharded. Call its full_tensor() on every rank, and log that")
    return tensor.to_local()


def to_array(value: Any) -> Any:
    """A NumPy array of real numbers, with NaN for those that are masked."""
    import numpy as np

    if hasattr(value, "detach"):  # A torch or Paddle tensor, on any device.
        value = (whole_tensor(value) if is_torch_tensor(value) else value.detach()).cpu()
        if "float" in str(value.dtype) and "float64" not in str(value.dtype):
            # NumPy has no bfloat16.
            value = value.astype("float32") if hasattr(value, "astype") else value.float()
        value = value.numpy()
    if isinstance(value, list | tuple) and any(
        issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in set(map(type, value))
    ):
        value = [to_array(item) for item in value]  # `asarray` would drop the items' masks.
    array = np.asarray(value)
    if array.dtype.kind not in "buif":
        raise UsageError(f"this {type(value).__name__} is not an array of real numbers")
    if not np.ma.is_masked(value):
        return array
    return np.where(np.ma.getmaskarray(value), np.nan, array)
