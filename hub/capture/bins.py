"""Counts numbers into a histogram's bins, on the device where they lie.

It takes two passes, ``measure`` and ``count``, and the results of each add up. So a tensor is read
a chunk at a time, and one that is sharded is never put together.
"""

import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hub.capture.arrays import is_torch_tensor, to_array, whole_tensor
from hub.errors import UsageError
from hub.events import Histogram

BINS = 64
_CHUNK_ON_CPU, _CHUNK_ON_DEVICE = 2**16, 2**23
"""A chunk fits in a CPU's cache. On a GPU, each one costs a wait."""


class Extent(NamedTuple):
    """Of the finite numbers in an array. The default is that of none."""

    low: float = math.inf
    high: float = -math.inf
    sum: float = 0.0
    sum_squares: float = 0.0

    @classmethod
    def of_all(cls, parts: Iterable["Extent"]) -> "Extent":
        lows, highs, sums, squares = zip(cls(), *parts, strict=True)
        return cls(min(lows), max(highs), sum(sums), sum(squares))

    def bounds(self) -> tuple[float, float]:
        """Where the bins begin and end. Equal, or all but equal, values get some room."""
        low, high = self.low, self.high
        margin = 0.0 if high - low > abs(high) * 1e-12 + 1e-300 else max(abs(high) * 1e-6, 0.5)
        return low - margin, high + margin


def of_numbers(value: Any, *, key: str, step: int, time: float) -> Histogram:
    """The finite numbers of a sequence, array or tensor, in equal bins."""
    numbers = value if is_torch_tensor(value) else to_array(value)
    extent = measure(numbers)
    return to_event(extent, count(numbers, extent), key=key, step=step, time=time)


def of_counts(counts: Any, edges: Any, *, key: str, step: int, time: float) -> Histogram:
    """Numbers that are binned already. Each is taken to lie in the middle of its bin."""
    import numpy as np

    counts, edges = to_array(counts), to_array(edges).astype(np.float64)
    if counts.ndim != 1 or edges.shape != (len(counts) + 1,):
        raise UsageError(f"it has {counts.size} counts and {edges.size} edges. Pass one edge more")
    if not (np.isfinite(edges).all() and (np.diff(edges) >= 0).all()):
        raise UsageError("its edges are not finite and rising")
    if not (np.isfinite(counts).all() and (counts >= 0).all() and counts.any()):
        raise UsageError("its counts are all 0, or some are negative or not finite")
    if (counts % 1).any():  # Densities keep their shape, as shares of a million.
        counts = counts * np.diff(edges) if np.diff(edges).all() else counts
        counts = (counts / counts.sum() * 1e6).round()
    filled, middles = np.flatnonzero(counts), edges[:-1] / 2 + edges[1:] / 2
    return Histogram(
        time=time,
        step=step,
        key=key,
        edges=edges.tolist(),
        counts=counts.astype(np.int64).tolist(),
        min=float(edges[filled[0]]),
        max=float(edges[filled[-1] + 1]),
        sum=float(counts @ middles),
        sum_squares=float(counts @ middles**2),
    )


def measure(value: Any) -> Extent:
    return Extent.of_all(
        Extent(low, high, float(chunk.sum()), float(chunk @ chunk))
        for chunk, low, high in _finite_chunks(value)
    )


def count(value: Any, extent: Extent) -> list[int]:
    """How many of the value's finite numbers lie in each bin of ``extent``."""
    import numpy as np

    low, high = extent.bounds()
    width = high / BINS - low / BINS
    counts = np.zeros(BINS, np.int64)
    for chunk, _, _ in _finite_chunks(value):
        chunk -= low
        chunk /= width
        if is_torch_tensor(chunk):
            # `histc` would be refused on a GPU where deterministic algorithms are asked for.
            counts += chunk.clamp_(0, BINS - 1).byte().bincount(minlength=BINS).tolist()
        else:
            counts += np.bincount(chunk.clip(0, BINS - 1).astype(np.intp), minlength=BINS)
    return list(counts.tolist())


def to_event(extent: Extent, counts: list[int], *, key: str, step: int, time: float) -> Histogram:
    if not any(counts):
        raise UsageError("it holds no finite number")
    low, high = extent.bounds()
    inner = (low / BINS * (BINS - edge) + high / BINS * edge for edge in range(1, BINS))
    return Histogram(
        time=time,
        step=step,
        key=key,
        edges=[low, *inner, high],
        counts=counts,
        min=extent.low,
        max=extent.high,
        sum=extent.sum,
        sum_squares=extent.sum_squares,
    )


def _finite_chunks(value: Any) -> Iterator[tuple[Any, float, float]]:
    """Copies in double precision, each with its least and greatest number."""
    import numpy as np

    with np.errstate(over="ignore"):
        for chunk in _tensor_chunks(value) if is_torch_tensor(value) else _array_chunks(value):
            low, high = float(chunk.min()), float(chunk.max())
            if math.isfinite(low) and math.isfinite(high):
                yield chunk, low, high
            elif len(chunk := chunk[abs(chunk) < math.inf]):
                yield chunk, float(chunk.min()), float(chunk.max())


def _array_chunks(value: Any) -> Iterator[Any]:
    import numpy as np

    flat = to_array(value).reshape(-1)
    for start in range(0, len(flat), _CHUNK_ON_CPU):
        yield flat[start : start + _CHUNK_ON_CPU].astype(np.float64)


def _tensor_chunks(tensor: Any) -> Iterator[Any]:
    torch = sys.modules["torch"]
    tensor = whole_tensor(tensor)
    if tensor.is_complex():
        raise UsageError("this tensor is not of real numbers")
    if tensor.is_sparse:  # As the gradient of an embedding may be. Its other entries are zeros.
        stored = tensor.coalesce().values()
        parts = [stored, stored.new_zeros(()).expand(tensor.numel() - stored.numel())]
    else:
        parts = [tensor.to_dense()]
    widest = torch.float32 if tensor.device.type == "mps" else torch.float64
    for part in filter(torch.numel, parts):
        for chunk in part.reshape(-1).split(_CHUNK_ON_CPU if part.is_cpu else _CHUNK_ON_DEVICE):
            yield chunk.to(widest, copy=True)
