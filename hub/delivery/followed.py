"""Polls a journal at a cost that stays low with thousands of segments, most of them quiet."""

import heapq
import os
import time

from hub.events import Offsets
from hub.journal.attempt import Attempt
from hub.journal.folder import RunFolder
from hub.journal.ranks import rank_of
from hub.journal.reader import complete_size

RECENT = 32
"""So many of the segments that were written last are looked at in every poll."""
SWEPT_PER_SECOND = 250
"""The others are swept when the list of names changes, and otherwise at this rate."""
LONGEST_PAUSE = 20.0
"""Between two sweeps. It is within the time that a worker's ``flush`` waits by default."""


class FollowedFolder(RunFolder):
    """A run's folder as of the last ``refresh``."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder.path)
        self._folder = folder
        self._names: list[str] = []
        self._attempts: list[Attempt] = []
        self._segments: dict[str, str] = {}
        self._sizes: Offsets = {}
        self._recent: set[str] = set()
        self._listed: int | None = None
        self._sweep_at = 0.0

    def attempts(self) -> list[Attempt]:
        return self._attempts

    def sizes(self) -> Offsets:
        return self._sizes

    def refresh(self, *, thorough: bool) -> None:
        """``thorough`` leaves no segment for later."""
        try:
            listed = os.stat(self.journal).st_mtime_ns
        except FileNotFoundError:
            listed = None
        if not thorough and listed == self._listed and time.monotonic() < self._sweep_at:
            news = self._news()
            # Whether a key is a rank's to log depends on what all lower ranks have written.
            if not any(map(rank_of, news)):
                self._sizes = self._sizes | news if news else self._sizes
                return
        self._list(os.listdir(self.journal) if listed is not None else [])
        written, sizes = {}, {}
        for name, path in self._segments.items():
            status = _fresh_stat(path) if thorough or name in self._recent else os.stat(path)
            written[name], sizes[name] = status.st_mtime, self._whole(name, status.st_size)
        self._sizes, self._listed = sizes, listed
        self._recent = set(heapq.nlargest(RECENT, written, key=written.__getitem__))
        pause = min(len(sizes) / SWEPT_PER_SECOND, LONGEST_PAUSE)
        self._sweep_at = time.monotonic() + pause

    def _news(self) -> Offsets:
        """The sizes of those recent segments that have changed."""
        paths = ((name, self._segments[name]) for name in self._recent if name in self._segments)
        sizes = {name: self._whole(name, _fresh_stat(path).st_size) for name, path in paths}
        return {name: size for name, size in sizes.items() if size != self._sizes[name]}

    def _list(self, names: list[str]) -> None:
        # An attempt remembers that it had no start, which may have been written since.
        if names != self._names or not all(each.start for each in self._attempts[-1:]):
            self._names, self._attempts = names, self._folder.attempts()
            self._segments = {p.name: str(p) for each in self._attempts for p in each.segments}

    def _whole(self, name: str, size: int) -> int:
        """Without a torn line."""
        return size if size == self._sizes.get(name) else complete_size(self.journal / name, size)


def _fresh_stat(path: str) -> os.stat_result:
    """NFS asks its server when a file is opened. A plain ``stat`` may come from its cache."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)
