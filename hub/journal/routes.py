"""A route leads from a run to one tracker's destination; its cursor says how far delivery got."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from hub.capture.secrets import mask, mask_text
from hub.errors import JournalError
from hub.events import Event, Offsets, Status
from hub.journal import disk
from hub.journal.codec import UNREADABLE
from hub.journal.folder import RunFolder
from hub.names import digest, file_name


class Address(msgspec.Struct, frozen=True):
    """``route.json``. Destination and settings are masked."""

    tracker: str
    destination: str
    settings: dict[str, Any] = {}


class Held(msgspec.Struct):
    """The events of one kind, in a stretch of a segment, that the cursor passed undelivered."""

    segment: str
    event: str
    start: int
    end: int
    reason: str

    def holds(self, event: Event) -> bool:
        within = event.segment == self.segment and self.start < event.offset <= self.end
        return within and kind_of(event) == self.event


class Cursor(msgspec.Struct, kw_only=True):
    """``cursor.json``, written only by the courier that holds the route's lock."""

    offsets: Offsets = {}
    state: dict[str, Any] = {}
    link: str | None = None
    closed: tuple[str, Status] | None = None
    """The attempt and status with which the backend's run was last closed."""
    rejected: int = 0
    held: list[Held] = []
    problem: str | None = None

    def has(self, event: Event) -> bool:
        """Whether the backend has confirmed this event."""
        passed = event.offset <= self.offsets.get(event.segment, 0)
        return passed and not any(held.holds(event) for held in self.held)

    def behind(self, sizes: Mapping[str, int]) -> int:
        """How many bytes of a journal with these sizes are not confirmed."""
        return sum(max(0, size - self.offsets.get(name, 0)) for name, size in sizes.items())


class Route:
    def __init__(self, folder: RunFolder, key: str) -> None:
        self.folder = folder
        self.key = key
        self.path = folder.path.joinpath("delivery", key)
        self.cursor_path = self.path / "cursor.json"
        self.lock_path = self.path / "lock"
        self.log_path = self.path / "courier.log"

    @classmethod
    def to(cls, folder: RunFolder, tracker: str, destination: str) -> "Route":
        return cls(folder, f"{file_name(tracker)}-{digest(mask_text(destination))}")

    @classmethod
    def all(cls, folder: RunFolder) -> list["Route"]:
        top = os.path.join(folder.path, "delivery")  # Not glob, which `hub ls` would feel.
        keys = sorted(os.listdir(top)) if os.path.isdir(top) else []
        return [cls(folder, key) for key in keys if os.path.exists(f"{top}/{key}/route.json")]

    def save_address(self, tracker: str, destination: str, settings: dict[str, Any]) -> None:
        address = Address(tracker, mask_text(destination), mask(settings))
        try:
            disk.make_folder(self.path)
            disk.replace_file(self.path / "route.json", msgspec.json.encode(address))
        except OSError as error:
            raise JournalError(
                f"Cannot write in {self.folder.path}: {error.strerror}. Delivery keeps its place"
                " there, so make the folder writable or work on a copy."
            ) from None

    def address(self) -> Address:
        path = self.path / "route.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=Address)
        except (OSError, *UNREADABLE) as error:
            raise JournalError(
                f"Cannot read {path}: {error}. Write it anew with `hub sync --to NAME`."
            ) from None

    def cursor(self) -> Cursor:
        """The saved cursor. Without a readable one, delivery starts over: nothing is lost."""
        try:
            cursor = msgspec.json.decode(self.cursor_path.read_bytes(), type=Cursor)
        except (OSError, *UNREADABLE):
            return Cursor()
        cursor.offsets = {name: max(0, offset) for name, offset in cursor.offsets.items()}
        return cursor

    def save_cursor(self, cursor: Cursor) -> None:
        disk.replace_file(self.cursor_path, msgspec.json.encode(cursor))

    def is_settled(self) -> bool:
        """Whether the backend has everything, the run's present status included."""
        attempt, status, _ = self.folder.outcome()
        cursor = self.cursor()
        caught_up = not cursor.behind(self.folder.sizes()) and not cursor.held
        return caught_up and cursor.closed == (attempt, status)


def covers(offsets: Mapping[str, int], wanted: Mapping[str, int]) -> bool:
    return all(offsets.get(segment, 0) >= offset for segment, offset in wanted.items())


def kind_of(event: Event) -> str:
    return str(event.__struct_config__.tag)
