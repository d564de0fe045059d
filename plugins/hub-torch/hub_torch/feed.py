"""The training data, one update's worth at a time, from a position that can be saved."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from hub_torch.batches import BatchCounter
from hub_torch.errors import CheckpointError
from hub_torch.loaders import generators_of, length_of, set_epoch
from hub_torch.objective import Objective
from hub_torch.options import Options
from hub_torch.random_state import RandomState
from hub_torch.sharding import shard


class Window(NamedTuple):
    batches: list[tuple[Any, float]]
    """This rank's batches, each with its number of samples. All ranks have equally many."""
    samples: float
    """On all ranks together."""


class Feed:
    """It never reads past the window, so between updates no batch is in flight."""

    def __init__(self, loader: Iterable[Any], objective: Objective, options: Options) -> None:
        self._ranks = objective.placement.ranks
        self._source = loader
        self._loader: Any = shard(loader, self._ranks, deal=options.shard_loaders).batches
        self._stateful = hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")
        self._samples = BatchCounter(loader, objective.count_samples).samples
        self._size = options.gradient_accumulation_steps
        self._random = RandomState(objective.placement.devices, generators_of(loader))
        self._saved: dict[str, Any] | None = None
        self._batches: Iterator[Any] = iter(())
        self._random_at_start: dict[str, Any] | None = None
        self._fetched, self._exhausted = 0, False

    def steps_per_epoch(self) -> int | None:
        lengths = self._ranks.gather(length_of(self._loader))
        known = [length for length in lengths if length is not None]
        return math.ceil(max(known) / self._size) if known == lengths else None

    def open(self, epoch: int) -> None:
        """Start an epoch, or go to the saved position within it."""
        saved, self._saved = self._saved, None
        position = saved and saved["position"]
        if saved and epoch and getattr(self._loader, "persistent_workers", False):
            iter(self._loader)  # Starting workers draws a seed, which only epoch 0 did.
        if saved:
            self._random.restore(position["random"] if position else saved["random"])
        set_epoch(self._source, epoch)
        self._random_at_start = self._random.capture()
        if saved and position:
            self._seek(position)
            self._random.restore(saved["random"])
        else:
            self._batches = iter(self._loader)

    def windows(self) -> Iterator[Window]:
        """The rest of the epoch, which lasts until every rank has run out."""
        while True:
            batches = self._take()
            counts = self._ranks.gather_numbers(len(batches), sum(n for _, n in batches))
            lengths = [int(length) for length, _ in counts]
            if not (longest := max(lengths)):
                self._close()
                return
            if min(lengths) < longest:
                # DDP needs every rank in each pass. Those without data repeat a batch at weight 0.
                spare = self._ranks.share(
                    batches[0][0] if batches else None, lengths.index(longest)
                )
                batches += [(spare, 0)] * (longest - len(batches))
            yield Window(batches, sum(samples for _, samples in counts))

    def state_dict(self) -> dict[str, Any]:
        """Collective: it holds every rank's state."""
        position = self._random_at_start and {
            "random": self._random_at_start,
            "fetched": self._fetched,
            "exhausted": self._exhausted,
            "length": length_of(self._loader),
            "loader": self._loader.state_dict() if self._stateful else None,
        }
        return {
            "ranks": self._ranks.gather({"random": self._random.capture(), "position": position})
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """It takes effect in ``open``, after all else that might draw random numbers."""
        ranks = state["ranks"]
        self._saved = ranks[self._ranks.rank % len(ranks)]
        if position := self._saved["position"]:
            if len(ranks) != self._ranks.size:
                raise _moved(f"with {len(ranks)} ranks, and now there are {self._ranks.size}")
            if position["length"] != (length := length_of(self._loader)):
                raise _moved(f"of {position['length']} batches, and the loader now has {length}")

    def _take(self) -> list[tuple[Any, float]]:
        batches: list[tuple[Any, float]] = []
        while len(batches) < self._size and not self._exhausted:
            try:
                batch = next(self._batches)
            except StopIteration:
                self._exhausted = True
            else:
                self._fetched += 1
                if samples := self._samples(batch):  # The mean of nothing is NaN.
                    batches.append((batch, samples))
        return batches

    def _seek(self, position: dict[str, Any]) -> None:
        self._fetched, self._exhausted = position["fetched"], position["exhausted"]
        if self._stateful and position["loader"] is not None:
            self._loader.load_state_dict(position["loader"])
            self._batches = iter(self._loader)
            return
        # Reading the batches again, and not just their indices, also advances the generators
        # in the workers and in a stream. Reaching the end may draw numbers too.
        self._batches = iter(self._loader)
        found = sum(1 for _ in islice(self._batches, self._fetched + self._exhausted))
        if found < self._fetched:
            raise _moved(f"after {self._fetched} batches, and the loader now ends after {found}")

    def _close(self) -> None:
        self._batches, self._random_at_start = iter(()), None
        self._fetched, self._exhausted = 0, False


def _moved(how: str) -> CheckpointError:
    return CheckpointError(
        f"The checkpoint was saved within an epoch {how}. Resume with the data, batch size and"
        " ranks that it had, or take only its weights with load_checkpoint()."
    )
