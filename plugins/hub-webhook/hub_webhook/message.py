"""What a message says, whatever its format."""

from typing import Literal

from msgspec import Struct

Reason = Literal["failed", "killed", "finished", "silent", "active", "alert"]
LEVELS = ("info", "warning", "error")


class Note(Struct, kw_only=True):
    """One thing that happened, or ``count`` alike of which this is the latest."""

    event: Reason
    level: str
    time: float
    title: str = ""
    """An alert's title, or an exception's type and message."""
    text: str = ""
    """An alert's text, or the traceback."""
    count: int = 1


class About(Struct, kw_only=True):
    """The run, as it stands when the message is sent."""

    id: str
    name: str
    project: str
    host: str
    step: int | None
    metrics: dict[str, float]
    links: dict[str, str]


class Message(Struct, kw_only=True):
    """The latest note, with those before it that the rate limit kept waiting."""

    note: Note
    earlier: list[Note]
    left_out: int
    """How many more there were."""
    run: About
