"""Reads a journal on from where an index stopped, if all that it had read still stands."""

import math
import os
import time
from collections.abc import Iterator

from msgspec import Struct, field

from hub.events import Event, Offsets
from hub.journal.attempt import FILE_NAME, attempt_of
from hub.journal.folder import RunFolder
from hub.journal.ranks import Owners, RankView
from hub.journal.reader import checksum, read_segment

BATCH_BYTES = 2**20
UNORDERED_SECONDS = 5.0
"""For this long, another process of a live run may yet write an event that is older."""

_END_BYTES = 2**12
_SECOND = 10**9
_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND

Stamp = tuple[int, int, int, int]
"""A file's inode, size, and the times of its last write and change. No tool can set the latter."""


def stamps(folder: RunFolder) -> dict[str, Stamp]:
    """Of the journal's files, by name."""
    found = {}
    try:
        with os.scandir(f"{folder.path}/journal") as entries:
            for entry in entries:
                if not FILE_NAME.fullmatch(entry.name):
                    continue
                try:
                    info = entry.stat(follow_symlinks=False)
                except FileNotFoundError:  # A marker that was taken away.
                    continue
                inode = info.st_ino % 2**64
                found[entry.name] = inode, info.st_size, _ns(info.st_mtime_ns), info.st_ctime_ns
    except FileNotFoundError:
        return {}
    return found


def _ns(moment: int) -> int:
    return moment % 2**63  # A tool may set any date.


class Seen(Struct, array_like=True):
    """The first ``size`` bytes of a segment."""

    inode: int
    size: int = 0
    checksum: int = 0
    end_checksum: int = 0
    stamp: Stamp | None = None
    """While the file has this stamp, it is known to begin with those bytes."""


class Position(Struct, array_like=True):
    """How far an index has read, and all that its reading depended on."""

    seen: dict[str, Seen] = {}
    offsets: Offsets = {}
    """Of the events taken in. In a live run these may lie before what was seen."""
    last: tuple[str, float, str] = ("", 0.0, "")
    """The attempt, time and segment by which the last of them had its place in the order."""
    resumes: list[tuple[str, int | None]] = []
    owners: Owners = field(default_factory=Owners)


class Reading:
    """One look at a journal, which goes on from a saved ``Position`` or else starts over."""

    def __init__(self, folder: RunFolder, saved: Position | None = None) -> None:
        self._folder, self._began = folder, time.time_ns()
        self.stamps = stamps(folder)
        # The status comes first: whatever was logged before an end is then read as well.
        self.outcome = folder.outcome()
        self.moved = False
        """Whether ``position`` differs from the saved one."""
        if saved and not self._stands(saved):
            saved = None
        self._view = RankView(folder, saved.owners if saved else None)
        self.sizes = self._view.look()
        self._resumes = folder.resumes()
        self.continues = saved is not None and self._only_grew(saved)
        """If not, what was made of the saved position is void."""
        self.position = saved if saved and self.continues else Position()

    @property
    def unread(self) -> int:
        """In bytes."""
        return sum(self.sizes.values()) - sum(self.position.offsets.values())

    def stamps_will_tell(self) -> bool:
        """Whether any later change to the journal is sure to show in its stamps."""
        return all(map(self._will_tell, self.stamps.values()))

    def advance(self) -> Iterator[list[Event]]:
        """Batches of the new events whose order is final. ``position`` moves past them."""
        position = self.position
        position.resumes, position.owners = self._resumes, self._view.owners
        for name, size in self.sizes.items():
            self._see(name, size)
        until = math.inf
        if sum(map(self._is_live, self.sizes)) > 1:
            until = self._began / _SECOND - UNORDERED_SECONDS
        for batch in self._batches(position, until):
            self.moved = True
            yield batch

    def rest(self) -> Iterator[list[Event]]:
        """Batches of all events after ``position``, which stays."""
        if self.unread:
            yield from self._batches(Position(offsets=dict(self.position.offsets)), math.inf)

    def _batches(self, position: Position, until: float) -> Iterator[list[Event]]:
        offsets, (_, latest, segment) = position.offsets, position.last
        batch: list[Event] = []
        size, offset = 0, offsets.get(segment, 0)
        for whole, event in self._view.events(dict(offsets), self.sizes):
            if whole.time > until:
                break
            if whole.segment != segment:
                segment, latest, offset = whole.segment, whole.time, offsets.get(whole.segment, 0)
            elif whole.time > latest:
                latest = whole.time
            size += whole.offset - offset
            offsets[segment] = offset = whole.offset
            if event is not None:
                batch.append(event)
            if size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
        position.last = attempt_of(segment), latest, segment
        if size:
            yield batch

    def _stands(self, saved: Position) -> bool:
        """Whether the journal still has every byte that was read."""
        for name, offset in (*saved.offsets.items(), *saved.owners.read.items()):
            if name not in saved.seen or not 0 <= offset <= saved.seen[name].size:
                return False
        return all(self._is_unchanged(name, seen) for name, seen in saved.seen.items())

    def _is_unchanged(self, name: str, seen: Seen) -> bool:
        if (stamp := self.stamps.get(name)) is None or not 0 <= seen.size <= stamp[1]:
            return False
        if stamp == seen.stamp:
            return True
        if self._is_live(name) and not self.outcome.doubt and stamp[0] == seen.inode:
            # Its writer only appends. With no stamp, all of it is checked once the run is over.
            seen.stamp = None
            return self._end_checksum(name, seen.size) == seen.end_checksum
        if checksum(self._folder.journal / name, 0, seen.size) != seen.checksum:
            return False
        seen.inode, seen.stamp = stamp[0], stamp if self._will_tell(stamp) else None
        self.moved |= seen.stamp is not None
        return True

    def _only_grew(self, saved: Position) -> bool:
        """Whether no event that was read has since been abandoned, outranked or overtaken."""
        known = len(saved.resumes)
        if self._resumes[:known] != saved.resumes or self._view.changes:
            return False
        if any(step is not None for _, step in self._resumes[known:]):
            return False
        if any(self.sizes.get(name, -1) < seen.size for name, seen in saved.seen.items()):
            return False
        for name, size in self.sizes.items():
            offset = saved.offsets.get(name, 0)
            if offset < size and name != saved.last[2]:
                events = read_segment(
                    self._folder.journal / name, offset, size, among=len(self.sizes)
                )
                first = next(events, None)
                if first is None or (attempt_of(name), first.time, name) < saved.last:
                    return False
        return True

    def _see(self, name: str, size: int) -> None:
        stamp = self.stamps.get(name)
        if (seen := self.position.seen.get(name)) is None:
            seen = self.position.seen[name] = Seen(stamp[0] if stamp else 0)
            seen.stamp = stamp if stamp and self._will_tell(stamp) else None
        if size > seen.size:
            seen.checksum = checksum(self._folder.journal / name, seen.size, size, seen.checksum)
            seen.size, seen.end_checksum = size, self._end_checksum(name, size)
            self.moved = True

    def _end_checksum(self, name: str, size: int) -> int:
        return checksum(self._folder.journal / name, max(0, size - _END_BYTES), size)

    def _is_live(self, name: str) -> bool:
        return self.outcome.status == "running" and attempt_of(name) == self.outcome.attempt

    def _will_tell(self, stamp: Stamp) -> bool:
        """A second change within one tick of the file system's clock leaves the same stamp."""
        changed = stamp[3]
        return self._began - changed > (_TICK if changed % _SECOND else _COARSE_TICK)
