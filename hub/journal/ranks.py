"""What counts of a job's ranks: each key of an attempt is that of the lowest rank that logs it."""

import re
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from hub.events import Captured, Data, Event, HasValues, Offsets, kind_of
from hub.journal.attempt import attempt_of
from hub.journal.folder import RunFolder
from hub.journal.reader import read_segment

UNDECIDED_SECONDS = 10.0
"""For this long, a key that only another rank has logged may yet come from a lower one."""

_RANK = re.compile(r"\.rank(\d+)-")


@lru_cache(maxsize=4096)
def rank_of(segment: str) -> int:
    match = _RANK.search(segment)
    return int(match[1]) if match else 0


class Owners(Struct, array_like=True):
    """Whose the keys are, by attempt, kind and name, going by the journal as far as it is read."""

    read: Offsets = {}
    ranks: dict[tuple[str, str, str], int] = {}


class RankView:
    """A run's events as trackers and people see them. Use one view to follow a live run."""

    def __init__(self, folder: RunFolder, known: Owners | None = None) -> None:
        self._folder = folder
        self.owners = Owners(dict(known.read), dict(known.ranks)) if known else Owners()
        self._read, self._owners = self.owners.read, self.owners.ranks
        self._new: dict[tuple[str, str, str], tuple[float, str, int]] = {}
        """For other ranks' keys: when each was first logged, and where its line starts."""
        self.changes = 0
        """How often a key has passed to a lower rank."""

    def look(self) -> Offsets:
        """Learn whose the keys are. Returns the journal's sizes."""
        sizes = self._folder.sizes()
        if not any(map(rank_of, sizes)):
            return sizes
        for name in sorted(sizes, key=rank_of):
            rank, start = rank_of(name), self._read.get(name, 0)
            for event in read_segment(self._folder.journal / name, start, sizes[name]):
                for key in _keys(event):
                    if rank < self._owners.get(key, rank + 1):
                        self.changes += key in self._owners
                        self._owners[key] = rank
                        self._new.pop(key, None)
                        if rank:
                            self._new[key] = min(event.time, time.time()), name, start
                start = self._read[name] = event.offset
        return sizes

    def decided(self, sizes: Offsets) -> Offsets:
        """How far a live run can be read before a key comes whose rank may yet change."""
        limits, now = dict(sizes), time.time()
        self._new = {key: new for key, new in self._new.items() if now - new[0] < UNDECIDED_SECONDS}
        for _, name, start in self._new.values():
            limits[name] = min(limits.get(name, 0), start)
        return limits

    def events(
        self, after: Mapping[str, int], until: Offsets, *, abandoned: bool = False
    ) -> Iterator[tuple[Event, Event | None]]:
        """Each event, with what counts of it. ``until`` lies within what ``look`` returned."""
        ranked = bool(self._owners)
        for event, is_abandoned in self._folder.events(after, until):
            if is_abandoned and not abandoned:
                yield event, None
            else:
                yield event, self._own_part(event) if ranked else event

    def _own_part(self, event: Event) -> Event | None:
        keys, rank = _keys(event), rank_of(event.segment)
        own = [key[2] for key in keys if self._owners.get(key, rank) == rank]
        if len(own) == len(keys):
            return event
        if own and isinstance(event, HasValues):
            return replace(event, values={key: event.values[key] for key in own})
        return None


def _keys(event: Event) -> list[tuple[str, str, str]]:
    if not isinstance(event, Data) or isinstance(event, Captured):  # Each rank's own.
        return []
    attempt, kind = attempt_of(event.segment), kind_of(event)
    names = event.values if isinstance(event, HasValues) else [event.subject]
    return [(attempt, kind, name) for name in names]
