"""Polls a journal at a cost that stays low with thousands of segments, most of them quiet."""

import heapq
import os
import time

from hub.events import Offsets
from hub.journal.attempt import Attempt
from hub.journal.folder import RunFolder
from hub.journal.reader import complete_size

RECENT = 32
"""So many of the segments that were written last are looked at in every poll."""
SWEPT_PER_SECOND = 500
"""While those and the list of names stay as they are, the others get this much attention."""


class FollowedFolder(RunFolder):
    """A run's folder as of the last ``refresh``.

    Any change that is seen brings a look at all segments, so what is read together is of one time.
    """

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder.path)
        self._folder = folder
        self._names: list[str] = []
        self._attempts: list[Attempt] = []
        self._segments: list[str] = []
        self._sizes: Offsets = {}
        self._recent: list[str] = []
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
        is_due = thorough or listed != self._listed or time.monotonic() >= self._sweep_at
        if not is_due and all(self._measure(name)[0] == self._sizes[name] for name in self._recent):
            return
        self._list(os.listdir(self.journal) if listed is not None else [])
        found = {name: self._measure(name) for name in self._segments}
        self._sizes = {name: size for name, (size, _) in found.items()}
        self._recent = heapq.nlargest(RECENT, found, key=lambda name: found[name][1])
        self._listed, self._sweep_at = listed, time.monotonic() + len(found) / SWEPT_PER_SECOND

    def _list(self, names: list[str]) -> None:
        # An attempt remembers that it had no start, which may have been written since.
        if names != self._names or not all(each.start for each in self._attempts[-1:]):
            self._names, self._attempts = names, self._folder.attempts()
            self._segments = [path.name for each in self._attempts for path in each.segments]

    def _measure(self, name: str) -> tuple[int, float]:
        """Its size without a torn line, and when it was written. NFS tells only one who opens."""
        descriptor = os.open(f"{self.journal}/{name}", os.O_RDONLY)
        try:
            status = os.fstat(descriptor)
        finally:
            os.close(descriptor)
        if (size := status.st_size) != self._sizes.get(name):
            size = complete_size(self.journal / name, size)
        return size, status.st_mtime
