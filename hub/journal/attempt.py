"""One attempt of a run: its segments, who owns it and how it ended."""

import contextlib
import re
import time
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from hub.events import End, Start, Status
from hub.journal import disk
from hub.journal.codec import Damaged, Unknown, encode
from hub.journal.reader import first_event, read_backwards
from hub.processes import Process

MAIN = "main"
"""The writer's name in the owner's segment."""
VERDICT = "end"
"""The writer's name in the segment that records a death."""
SEGMENT = re.compile(r"(\d{8}T\d{12}Z-[a-z0-9]+)\.[a-z0-9-]+\.jsonl")
_STAMP = "%Y%m%dT%H%M%S%fZ"


def new_attempt_id(previous: str | None) -> str:
    """An id that sorts after ``previous``, even if that machine's clock ran ahead."""
    stamp = datetime.now(UTC).strftime(_STAMP)
    if previous and (earlier := previous.partition("-")[0]) >= stamp:
        later = datetime.strptime(earlier, _STAMP).replace(tzinfo=UTC) + timedelta(microseconds=1)
        stamp = later.strftime(_STAMP)
    return f"{stamp}-{disk.token()}"


class Attempt:
    """One stretch of a run, from a ``hub.init`` to its end, as the journal shows it."""

    def __init__(self, journal: Path, id: str, segments: list[Path]) -> None:
        self.id = id
        self.segments = segments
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
        """The end record. The owner's own word counts before anyone's verdict."""
        for path in (self.segment(MAIN), self.segment(VERDICT)):
            if path.is_file():
                readable = (e for e in read_backwards(path) if not isinstance(e, Unknown | Damaged))
                if isinstance(last := next(readable, None), End):
                    return last
        return None

    def owner(self) -> Process | None:
        start = self.start
        return Process.that_wrote(start) if start else None

    def lives_here(self) -> bool:
        """Whether the attempt is certainly still going on."""
        owner = self.owner()
        return bool(owner and owner.is_alive() and not self.end())

    def outcome(self) -> tuple[Status, float]:
        """The status, and as of when."""
        if end := self.end():
            return end.status, end.time
        owner = self.owner()
        # Life is checked before the end record is sought: an owner may end and exit in between.
        dead = owner is None or owner.is_dead()
        if end := self.end():
            return end.status, end.time
        return ("killed", self._last_time()) if dead else ("running", time.time())

    def record_death(self) -> None:
        """Write down that the owner died, so that other machines know it too."""
        if self.end() is None:
            with contextlib.suppress(OSError):  # This host can tell again; others must be told.
                verdict = End(time=self._last_time(), status="killed")
                disk.replace_file(self.segment(VERDICT), encode(verdict))

    def _last_time(self) -> float:
        last = (next((e.time for e in read_backwards(s) if e.time), 0) for s in self.segments)
        return max(last, default=0) or time.time()
