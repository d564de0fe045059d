"""Each rank's share of a DataLoader, with every sample exactly once across the ranks."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from torch.utils import data

from hub.plugins import say
from hub_torch.private import with_indices
from hub_torch.ranks import Ranks

_UNAWARE_OF_RANKS = (data.SequentialSampler, data.RandomSampler, data.WeightedRandomSampler)


class Shard(NamedTuple):
    batches: Iterable[Any]
    by_sample: bool = False
    """Whether the ranks took turns sample by sample, rather than batch by batch."""


def shard(loader: Iterable[Any], ranks: Ranks, *, deal: bool) -> Shard:
    """``loader`` itself stays as it is. With ``deal``, one that ignores ranks is divided."""
    if ranks.size == 1:
        return Shard(loader)
    batcher = getattr(loader, "batch_sampler", None)
    sampler = _sampler_of(loader)
    role = "sampler" if batcher is None else "batch_sampler"

    if isinstance(sampler, data.DistributedSampler):
        if sampler.drop_last or type(sampler).__iter__ is not data.DistributedSampler.__iter__:
            return Shard(loader, by_sample=True)
        indices: Any = _Unpadded(sampler)
        if batcher is not None:
            indices = data.BatchSampler(indices, batcher.batch_size, batcher.drop_last)
        return Shard(with_indices(loader, role, indices), by_sample=True)

    if not deal:
        return Shard(loader)
    size = len(sampler) if sampler is not None and type(sampler) in _UNAWARE_OF_RANKS else None
    # Datasets of different sizes are divided already.
    if set(ranks.gather(size)) == {size} and size is not None:
        return Shard(with_indices(loader, role, _Dealt(getattr(loader, role), ranks)))
    if ranks.rank == 0:
        say(
            f"This {type(loader).__name__} is used as it is, so it must give each rank its own"
            " share of the data. If it does, pass shard_loaders=False."
        )
    return Shard(loader)


def _sampler_of(loader: Any) -> Any:
    """The source of a DataLoader's indices, if torch's own code makes the batches from them."""
    if not isinstance(loader, data.DataLoader):
        return None
    if loader.batch_sampler is None:
        return loader.sampler
    return loader.batch_sampler.sampler if type(loader.batch_sampler) is data.BatchSampler else None


class _Unpadded:
    """A DistributedSampler, less the samples that it repeats to make the shares equal."""

    def __init__(self, sampler: data.DistributedSampler) -> None:
        self._sampler = sampler

    def __len__(self) -> int:
        sampler = self._sampler
        return len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))

    def __iter__(self) -> Iterator[int]:
        return islice(self._sampler, len(self))


class _Dealt:
    """The batches that one process would see, dealt to the ranks in turn."""

    def __init__(self, batches: Any, ranks: Ranks) -> None:
        self._batches = batches
        self._ranks = ranks

    def __len__(self) -> int:
        return len(range(self._ranks.rank, len(self._batches), self._ranks.size))

    def __iter__(self) -> Iterator[Any]:
        # Rank 0 shuffles for all, because the ranks' seeds may differ.
        order = self._ranks.on_first(lambda: list(self._batches))
        yield from order[self._ranks.rank :: self._ranks.size]
