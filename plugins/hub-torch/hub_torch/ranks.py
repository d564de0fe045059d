"""The processes of a distributed job, and how they agree. In one process, nothing is sent."""

import atexit
import os
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist

import hub

T = TypeVar("T")


def local_rank() -> int:
    return max(0, int(os.environ.get("LOCAL_RANK") or 0))


class Ranks:
    """Every method is collective: all ranks must call it, in the same order."""

    def __init__(self, device: torch.device) -> None:
        self.rank, self.size, self._group = 0, 1, None
        if not dist.is_available():
            return
        if not dist.is_initialized() and int(os.environ.get("WORLD_SIZE") or 1) > 1:
            dist.init_process_group(dist.get_default_backend_for_device(device))
            atexit.register(_leave)
        if dist.is_initialized():
            self.rank, self.size = dist.get_rank(), dist.get_world_size()
            self._group = _cpu_group(dist.group.WORLD)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value, self._group)
        return values

    def collect(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and an empty list on the others."""
        if self.size == 1:
            return [value]
        values: list[Any] = [] if self.rank else [None] * self.size
        dist.gather_object(value, values or None, 0, self._group)
        return values

    def gather_numbers(self, *numbers: float) -> list[list[float]]:
        """``gather`` without pickling, for what is sent at each step."""
        if self.size == 1:
            return [list(numbers)]
        mine = torch.tensor(numbers, dtype=torch.float64, device="cpu")
        everyones = [torch.empty_like(mine) for _ in range(self.size)]
        dist.all_gather(everyones, mine, self._group)
        return [each.tolist() for each in everyones]

    def share(self, value: T, source: int = 0) -> T:
        """The value of the rank ``source``, on every rank."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, source, self._group)
        return box[0]

    def on_first(self, action: Callable[[], T]) -> T:
        """Act on rank 0 alone. The others wait, and get its result or fail with it."""
        if self.rank:
            result: T
            result, problem = self.share((None, None))  # type: ignore[assignment]
            if problem:
                raise hub.HubError(f"Rank 0 failed with {problem}")
            return result
        try:
            result = action()
        except Exception as error:  # Raised again, once the others know.
            self.share((None, f"{type(error).__name__}: {error}"))
            raise
        return self.share((result, None))[0]

    def share_buffers(self, module: torch.nn.Module) -> None:
        """Give every rank the buffers of rank 0, such as BatchNorm's statistics."""
        if self.size > 1:
            for buffer in module.buffers():
                shared = buffer.contiguous()
                dist.broadcast(shared, 0)
                buffer.copy_(shared)


@cache
def _cpu_group(world: Any) -> Any:
    """Bookkeeping goes over gloo: through NCCL, each step would have to wait for the GPU."""
    return None if "gloo" in dist.get_backend(world) else dist.new_group(backend="gloo")


def _leave() -> None:
    _cpu_group.cache_clear()
    if dist.is_initialized():
        dist.destroy_process_group()
