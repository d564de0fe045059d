"""Writes one process's part of an attempt, and hands it on to the inline trackers."""

import os
import threading
import weakref
from collections.abc import Sequence
from time import time

from hub import limits, notices
from hub.capture.values import to_step
from hub.delivery.inline import Inline
from hub.events import End, Event, Metrics, Status, Text
from hub.journal import disk
from hub.journal.attempt import MAIN
from hub.journal.folder import RunFolder
from hub.journal.writer import SegmentWriter


class Recorder:
    """The owner writes the main segment. Any other process is a guest, and writes its own."""

    def __init__(self, folder: RunFolder, attempt: str, step: int | None, *, owner: bool) -> None:
        self.folder = folder
        self.attempt = attempt
        self.step = step
        self.owner = owner
        self.ended = False
        self.inline: Sequence[Inline] = ()
        # Reentrant, because a signal handler may log while its thread is in here.
        self._lock = threading.RLock()
        self.writer = self._new_writer()
        _recorders.add(self)

    def log(self, numbers: dict[str, float], texts: dict[str, str], step: int | None) -> None:
        with self._lock:
            if step is None:
                step = 0 if self.step is None else self.step + 1
            if type(step) is not int or not -limits.STEP <= step <= limits.STEP:
                step = to_step(step)
            self.step = step
            now = time()
            row = Metrics(time=now, step=step, values=numbers)
            if numbers and not (texts or self.inline or self.ended):
                self.writer.append(row)
            else:
                notes = [Text(time=now, step=step, key=k, value=v) for k, v in texts.items()]
                self.record(*notes, *([row] if numbers else []))

    def step_or_last(self, step: int | None) -> int:
        return (self.step or 0) if step is None else to_step(step)

    def record(self, *events: Event) -> None:
        with self._lock:
            for event in events:
                if self.ended and not self.writer.offset and not self.writer.dropped:
                    notices.warn(
                        f"The run in {self.folder.path} is finished. What is logged now goes to its"
                        " journal, and reaches the trackers only with `hub sync`."
                    )
                self.writer.append(event)
                event.segment, event.offset = self.writer.path.name, self.writer.offset
            for event in events:  # Only now: an inline tracker may end the process.
                self.offer(event)

    def offer(self, event: Event) -> None:
        with self._lock:
            for tracker in self.inline:
                tracker.send(event)

    def flush_inline(self) -> bool:
        with self._lock:
            return all([tracker.flush() for tracker in self.inline])  # noqa: C419  Flush each.

    def end(self, status: Status) -> bool:
        """Write the end record. Returns false if this is not the owner, or not the first time."""
        with self._lock:
            if not self.owner:
                return False
            main = self.writer
            self._become_guest()  # The end record stays the main segment's last line.
            self.ended = True
        main.append(End(time=time(), status=status))
        main.close()
        if main.dropped:
            notices.warn(f"{main.dropped:,} events could not be written to {self.folder.journal}.")
        return True

    def _become_guest(self) -> None:
        self.owner, self.inline = False, ()
        self.writer = self._new_writer()

    def _new_writer(self) -> SegmentWriter:
        name = MAIN if self.owner else f"{os.getpid()}-{disk.token()}"
        return SegmentWriter(self.folder.journal / f"{self.attempt}.{name}.jsonl")

    def _forked(self) -> None:
        self._lock = threading.RLock()  # A thread that was not copied may hold the old one.
        self.writer.abandon()
        self._become_guest()


def _after_fork() -> None:
    for recorder in _recorders:
        recorder._forked()


_recorders: weakref.WeakSet[Recorder] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
