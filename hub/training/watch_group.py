"""The ranks that watch a sharded model together.

A collective call would hang if an adapter were on some ranks only, as accelerate's trackers are.
So the ranks first sign in at the job's key-value store, where nobody waits.
"""

import contextlib
import itertools
import sys
from typing import Any, TypeVar

T = TypeVar("T")

_trainings = itertools.count()
_NOT_ALL = "not all"


class WatchGroup:
    """Made on each rank as a training begins. Only rank 0 knows what ``kinds`` are wanted."""

    def __init__(self, kinds: list[str]) -> None:
        self._dist: Any = sys.modules.get("torch.distributed")
        self.rank, self.size = 0, 1
        self._key, self._rounds = f"hub/watch/{next(_trainings)}", itertools.count()
        self._kinds = kinds
        self._store: Any = None
        if self._dist and self._dist.is_available() and self._dist.is_initialized():
            self.rank, self.size = self._dist.get_rank(), self._dist.get_world_size()
        self.together = self.size == 1
        """Whether all ranks take part, as ``agree`` last found."""
        if self.size > 1 and (kinds or self.rank):
            # Without a store, as under MPI, rank 0 goes on alone.
            with contextlib.suppress(AttributeError, RuntimeError):
                store = self._dist.group.WORLD.get_group_store()
                if self.rank == 0:
                    store.set(f"{self._key}/kinds", ",".join(kinds))
                store.add(self._key, 1)
                self._store = store

    def agree(self) -> list[str]:
        """The kinds that this rank is to bin now. The first rank to ask decides for all."""
        if (store := self._store) is not None:
            everyone = store.add(self._key, 0) == self.size
            verdict = store.get(f"{self._key}/kinds").decode() if everyone else _NOT_ALL
            verdict = store.compare_set(f"{self._key}/{next(self._rounds)}", "", verdict).decode()
            self.together = verdict != _NOT_ALL
            if self.together:
                return list(verdict.split(","))
        return [] if self.rank else self._kinds

    def gather(self, value: T) -> list[T]:
        """On rank 0, the value of each rank that takes part."""
        if self.size == 1 or not self.together:
            return [value]
        values: list[Any] = [] if self.rank else [None] * self.size
        self._dist.gather_object(value, values or None, 0)
        return values

    def share(self, value: T) -> T:
        """Rank 0's value."""
        box = [value]
        if self.size > 1 and self.together:
            self._dist.broadcast_object_list(box, 0)
        return box[0]
