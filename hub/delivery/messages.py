"""What a supervisor and its courier tell each other, as JSON lines through a pair of pipes."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from hub.capture.parts import Audience
from hub.events import Status
from hub.journal.codec import UNREADABLE
from hub.journal.destinations import Destination, InlineDestination, LiveDestination
from hub.journal.folder import AttemptFolder, RunFolder
from hub.processes import Process
from hub.query.backlog import Backlog


class Message(msgspec.Struct, tag=True):
    pass


class Job(Message, kw_only=True):
    """Deliver one run to one destination."""

    folder: bytes
    key: str
    """The name of the destination's folder."""
    tracker: str
    target: str
    """The tracker's ``module:Class``."""
    settings: dict[str, Any]
    """Unmasked, which is why they come through a pipe."""
    supervisor: Process
    timeout: float
    attempt: str | None = None
    """The live attempt to follow. A sync has none: it delivers what is there."""
    live_only: bool = False
    """Only that attempt is delivered, and the tracker is owed nothing."""
    delayed: bool = False
    """The run may yet be withdrawn. Nothing is sent before a ``Flush``, or the run's end."""
    audience: Audience = Audience()
    untaken: tuple[str, ...] = ()
    """The kinds of which the user is to hear that they stay in the journal."""
    sends_back: bool = False
    """Send what the script gave this tracker's SDK too, since that went to another store."""
    shared: bool = False
    """The destination is a run of the script's own."""
    outside_files: bool = False
    from_start: bool = False
    skip_held: bool = False
    anonymous: bool = False
    """The courier gets none of the user's credentials."""
    inline: bool = False
    """The destination is an inline tracker's, and gets only edits."""

    def destination(self) -> Destination:
        kind = LiveDestination if self.live_only else Destination
        return (InlineDestination if self.inline else kind)(self.view_of(self.folder), self.key)

    def view_of(self, folder: bytes) -> RunFolder:
        """What the job covers of a run's folder."""
        path = Path(os.fsdecode(folder))
        if self.live_only and self.attempt:
            return AttemptFolder(path, self.attempt)
        return RunFolder(path)


class Flush(Message):
    ticket: int


class Finish(Message):
    status: Status
    rescue: bytes | None = None
    """The folder in which the journal is whole, if the run's own disk is full."""
    withdrawn: bool = False
    """A delayed run is not to be sent after all."""


class Opened(Message):
    link: str | None


class Notice(Message):
    text: str
    warning: bool


class Trouble(Message):
    """Delivery is held up; with no problem, it is moving again."""

    problem: str | None


class Progress(Message):
    left: int | None
    """Bytes of journal. ``None`` until the courier has begun to read it."""
    patience: float
    """Seconds until the courier gives up, unless delivery moves on."""
    starting: bool


class Flushed(Message):
    ticket: int
    confirmed: bool


class Done(Message):
    """The job is over. After a problem the process exits; otherwise it waits for another job."""

    problem: str | None = None
    backlog: Backlog | None = None
    """As the courier knows it. On a full disk, the saved cursor does not."""


_decode = msgspec.json.Decoder(
    Job | Flush | Finish | Opened | Notice | Trouble | Progress | Flushed | Done
).decode


def send(pipe: io.RawIOBase, message: Message) -> None:
    """Write a message. If the other side is gone, that shows in other ways."""
    data = msgspec.json.encode(message) + b"\n"
    try:
        while data:
            data = data[pipe.write(data) or 0 :]
    except (OSError, ValueError):
        return


def receive(pipe: io.RawIOBase) -> Iterator[Message]:
    """Messages until the pipe closes. Unbuffered: a buffer's lock is unsafe in fork and at exit."""
    partial = b""
    while chunk := pipe.read(2**16):
        *lines, partial = (partial + chunk).split(b"\n")
        for line in lines:
            try:
                yield _decode(line)
            except UNREADABLE:  # Something that Python's start-up printed.
                continue
