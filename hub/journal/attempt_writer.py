"""Writes ready events, with their own times, to one attempt of a run."""

import os

from hub import notices
from hub.events import End, Event, Start, Status
from hub.journal import disk
from hub.journal.attempt import MAIN, new_attempt_id
from hub.journal.folder import RunFolder
from hub.journal.writer import SegmentWriter


class AttemptWriter:
    """One process's part of an attempt. It is not thread-safe.

    The owner writes the main segment. Any other process is a guest, and writes its own.
    """

    def __init__(self, folder: RunFolder, attempt: str, *, owner: bool = False) -> None:
        self.folder = folder
        self.attempt = attempt
        self.owner = owner
        self.segment = self._new_segment()

    @classmethod
    def begin(cls, folder: RunFolder, start: Start) -> "AttemptWriter":
        """Start the run's next attempt, as its owner."""
        attempts = folder.attempts()
        writer = cls(folder, new_attempt_id(attempts[-1].id if attempts else None), owner=True)
        writer.append(start)
        return writer

    def append(self, event: Event) -> None:
        """Write an event, and note in it where it lies."""
        self.segment.append(event)
        event.segment, event.offset = self.segment.path.name, self.segment.offset

    def end(self, status: Status, time: float) -> None:
        """Write the end record. It stays the main segment's last line: the rest is a guest's."""
        main = self.segment
        self._become_guest()
        main.append(End(time=time, status=status))
        main.close()
        if main.dropped:
            notices.warn(f"{main.dropped:,} events could not be written to {self.folder.journal}.")

    def forked(self) -> None:
        """Go on in a child process."""
        self.segment.abandon()
        self._become_guest()

    def _become_guest(self) -> None:
        self.owner = False
        self.segment = self._new_segment()

    def _new_segment(self) -> SegmentWriter:
        name = MAIN if self.owner else f"{os.getpid()}-{disk.token()}"
        return SegmentWriter(self.folder.journal / f"{self.attempt}.{name}.jsonl")
