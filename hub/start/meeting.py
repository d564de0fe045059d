"""How the ranks of a job find its one run, without a collective call.

Every rank opens its runs in the same order. So for its nth, rank 0 leaves a note under the job's
key in ``HUB_DIR/.jobs``, and the others look for it.
"""

import contextlib
import itertools
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from hub.journal import disk
from hub.journal.attempt import Attempt
from hub.journal.attempt_writer import AttemptWriter
from hub.journal.folder import RunFolder
from hub.processes import process_age
from hub.start.rank import job_key, job_rank

_count = itertools.count()


@dataclass(frozen=True)
class Meeting:
    """The place of this process's next run, among those under ``root``."""

    root: Path
    number: int | str = field(default_factory=lambda: next(_count))
    since: float = field(default_factory=lambda: time.time() - process_age())
    """When this process started. A run that was over by then is another job's."""

    def note(self, key: str) -> Path:
        return self.root / ".jobs" / f"{key}-{self.number}"

    def find(self, key: str) -> tuple[RunFolder, str] | None:
        """The folder and attempt of rank 0."""
        with contextlib.suppress(OSError):
            if noted := self.noted(key):
                folder, attempt = noted
                if attempt.last_beat() >= self.since or attempt.lives_here():
                    return folder, attempt.id
        return None

    def noted(self, key: str) -> tuple[RunFolder, Attempt] | None:
        with contextlib.suppress(OSError, ValueError):
            id, name = os.fsdecode(self.note(key).read_bytes()).split("/")
            folder = RunFolder(self.root / name)
            return next(((folder, each) for each in folder.attempts() if each.id == id), None)
        return None


class Host:
    """Rank 0's side. It keeps asking: a launcher within the script makes the job only later."""

    def __init__(self, meeting: Meeting, writer: AttemptWriter, *, in_job: bool) -> None:
        self._meeting, self._writer, self._in_job = meeting, writer, in_job
        self._guest = not writer.owner
        self._key: str | None = None

    def tend(self) -> None:
        # From another thread, torch may be half imported or half shut down. It is asked again.
        with contextlib.suppress(Exception):
            if not ((self._writer.owner or self._guest) and (self._in_job or job_rank() == 0)):
                return
            if (key := job_key()) != self._key or not self._meeting.note(key).exists():
                # A subprocess of rank 0 inherits its variables, and must not take its place.
                if (noted := self._meeting.noted(key)) and noted[1].lives_here():
                    return
                disk.make_folder((note := self._meeting.note(key)).parent)
                text = f"{self._writer.attempt}/{self._writer.folder.path.name}"
                disk.replace_file(note, os.fsencode(text))
                self._key = key
