"""One attempt of a run: its segments, who owns it and how it ended."""

import contextlib
import os
import re
import time
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

from msgspec.structs import replace

from hub.events import Console, End, Start, Status
from hub.journal import disk
from hub.journal.codec import Damaged, Unknown, encode
from hub.journal.reader import first_event, read_backwards, read_segment
from hub.names import digest
from hub.processes import Process

MAIN = "main"
"""The writer's name in the owner's segment."""
VERDICT = "end"
"""The writer's name in the segment that records a death."""
CRASHED = "crashed"
"""The marker of a rank that ended with an error."""
FILE_NAME = re.compile(r"(\d{8}T\d{12}Z-[a-z0-9]+)\.(?:([a-z0-9-]+)\.jsonl|([a-z0-9-]+))")
"""The attempt, then a segment's writer or else a marker."""
HEARTBEAT_SECONDS = 5.0
MISSED_BEATS = 12
"""Enough for a network file system's cache, and for clocks that differ."""
_ENDED = re.compile(r"(finished|failed|killed)-(\d+)")
_UNWRITTEN = re.compile(r"unwritten-(\d+)-(\d+)-([a-z0-9-]+)")
_CONSOLE = "console-"
_STAMP = "%Y%m%dT%H%M%S%fZ"


def new_attempt_id(previous: str | None) -> str:
    """An id that sorts after ``previous``, even if that machine's clock ran ahead."""
    stamp = datetime.now(UTC).strftime(_STAMP)
    if previous and (earlier := previous.partition("-")[0]) >= stamp:
        later = datetime.strptime(earlier, _STAMP).replace(tzinfo=UTC) + timedelta(microseconds=1)
        stamp = later.strftime(_STAMP)
    return f"{stamp}-{disk.token()}"


def attempt_of(segment: str) -> str:
    """The id of the attempt that the segment with this name belongs to."""
    return segment.partition(".")[0]


class Outcome(NamedTuple):
    """An attempt's status, and as of when. That of the latest attempt is the run's."""

    attempt: str
    status: Status
    time: float
    recorded: bool = False
    """Whether the owner itself gave the status."""
    doubt: str | None = None
    """Why the status is not certain."""
    lost: int = 0
    """Events that never reached the journal, in all attempts."""


class Attempt:
    """One stretch of a run, from a ``hub.init`` to its end, as the journal shows it."""

    def __init__(self, journal: Path, id: str) -> None:
        self.id = id
        self.segments: list[Path] = []
        self.markers: list[str] = []
        """The endings of the names of its empty files, which a full disk still takes."""
        self._journal = journal

    def segment(self, writer: str) -> Path:
        return self._journal / f"{self.id}.{writer}.jsonl"

    @cached_property
    def start(self) -> Start | None:
        """``None`` if the owner died before it wrote a line, or that line is damaged."""
        main = self.segment(MAIN)
        event = first_event(main) if main in self.segments else None
        return event if isinstance(event, Start) else None

    def end(self) -> End | None:
        """The owner's own word on how it ended."""
        if end := self._end_in(MAIN):
            return end
        for marker in filter(None, map(_ENDED.fullmatch, self.markers)):
            return End(time=self._last_time(), status=cast(Status, marker[1]), lost=int(marker[2]))
        return None

    def unwritten(self) -> int:
        """Events that wait in some process's memory for the disk, or went down with it."""
        total = 0
        for marker in filter(None, map(_UNWRITTEN.fullmatch, self.markers)):
            count, size, segment = int(marker[1]), int(marker[2]), self.segment(marker[3])
            # A process may die after it has written them, and before it takes the marker away.
            written = size and segment in self.segments and segment.stat().st_size >= size
            total += 0 if written else count
        return total

    def lives_here(self) -> bool:
        """Whether the attempt is certainly still going on."""
        return bool(self.start and Process.that_wrote(self.start).is_alive() and not self.end())

    def outcome(self) -> Outcome:
        # Life is checked before the end is sought again: an owner may end and exit in between.
        end = self.end()
        dead, doubt = (True, None) if end or self._end_in(VERDICT) else self._is_dead()
        end = end or self.end()
        if not (end or dead):
            return Outcome(self.id, "running", time.time(), doubt=doubt)
        # A launcher answers one rank's crash by killing the others.
        status = "failed" if CRASHED in self.markers else end.status if end else "killed"
        if end is None:
            return Outcome(self.id, status, self._last_time(), doubt=doubt)
        return Outcome(self.id, status, end.time, recorded=True, lost=end.lost)

    def record_death(self) -> None:
        """Write down that the owner died, so that other machines know it too."""
        if not (self.end() or self._end_in(VERDICT)):
            with contextlib.suppress(OSError):  # This host can tell again; others must be told.
                last_words = self.last_words()
                at = max([self._last_time(), *(event.time for event in last_words)])
                events = [*last_words, End(time=at, status="killed")]
                disk.replace_file(self.segment(VERDICT), b"".join(map(encode, events)))

    def end_of_console(self) -> Path:
        """Where this process keeps the latest lines of an output that is over its limit."""
        return self._journal / f"{self.id}.{_CONSOLE}{os.getpid()}"

    def last_words(self) -> list[Console]:
        """Such lines, as long as no segment has them."""
        events: list[Console] = []
        for marker in () if self._end_in(VERDICT) else self.markers:
            with contextlib.suppress(FileNotFoundError):
                path = self._journal / f"{self.id}.{marker}"
                lines = read_segment(path) if marker.startswith(_CONSOLE) else ()
                events += (replace(e, segment="", offset=0) for e in lines if type(e) is Console)
        return events

    def died_with_last_words(self) -> bool:
        """Whether ``record_death`` is due, and would bring such lines into the journal."""
        return bool(self.last_words()) and self._is_dead() == (True, None)

    def mark(self, ending: str) -> Path:
        """Leave a marker. A link needs no inode, for a quota that has none left."""
        marker = self._journal / f"{self.id}.{ending}"
        try:
            marker.touch(disk.FILE_MODE)
        except OSError:
            with contextlib.suppress(OSError):
                os.link(self.segment(MAIN), marker)
        return marker

    def beat(self) -> None:
        """Show readers on other hosts that the owner lives."""
        with contextlib.suppress(OSError):
            os.utime(self.segment(MAIN))

    def last_beat(self) -> float:
        return self.segment(MAIN).stat().st_mtime

    def _is_dead(self) -> tuple[bool, str | None]:
        """And why that is not certain."""
        if self.segment(MAIN) not in self.segments:
            return False, "this folder has only what another process added to the run"
        if (start := self.start) is None or (owner := Process.that_wrote(start)).is_dead():
            return True, None
        if owner.is_alive():
            return False, None
        if not start.heartbeat:
            return False, f"it ran on {start.host}, and gives no heartbeat"
        if time.time() - self.last_beat() < MISSED_BEATS * start.heartbeat:
            return False, None
        folder = self._journal.parent
        if start.inode == folder.stat().st_ino or start.folder == digest(os.path.realpath(folder)):
            return True, f"its heartbeat from {start.host} has stopped"
        return False, f"this is a copy of the run's folder, made while it ran on {start.host}"

    def _end_in(self, writer: str) -> End | None:
        if not (path := self.segment(writer)).is_file():
            return None
        readable = (e for e in read_backwards(path) if not isinstance(e, Unknown | Damaged))
        return last if isinstance(last := next(readable, None), End) else None

    def _last_time(self) -> float:
        last = (next((e.time for e in read_backwards(s) if e.time), 0) for s in self.segments)
        return max(last, default=0) or time.time()
