"""Where a run is sent, and how far it has got there: the folders under ``delivery/``."""

import contextlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import msgspec

from hub.capture.secrets import could_be, mask, mask_text
from hub.errors import JournalError
from hub.events import Edits, Event, Offsets, Status, kind_of
from hub.hookspecs.tracker import Prepared
from hub.journal import disk
from hub.journal.attempt import MAIN, Attempt, Outcome
from hub.journal.codec import UNREADABLE
from hub.journal.edits import NO_EDITS, read_edits
from hub.journal.folder import RunFolder
from hub.names import digest, file_name


class Address(msgspec.Struct, frozen=True):
    """``route.json``. Destination and settings are masked."""

    tracker: str
    destination: str
    settings: dict[str, Any] = {}
    captures: list[str] = []
    """The parts that the tracker gets unasked."""
    sends_back: bool = False
    """Whether it gets what the script gave this tracker's SDK, which went to another store."""
    shared: bool = False
    """Whether it is a run of the script's own, in which other SDKs' data is kept apart."""
    editable: bool = True

    @classmethod
    def of(cls, tracker: str, prepared: Prepared) -> Self:
        return cls(
            tracker,
            prepared.destination,
            prepared.settings,
            prepared.captures,
            shared=prepared.shared,
            editable=prepared.editable,
        )


NOT_CHOSEN = "not chosen"
"""The reason of a gap that holds a part which is not meant for this tracker."""


class Gap(msgspec.Struct, omit_defaults=True):
    """The events of one kind, in a stretch of a segment, that a backend does not have.

    They are those whose offsets lie above ``start`` and up to ``end``.
    """

    segment: str
    kind: str = msgspec.field(name="event")
    start: int
    end: int
    reason: str
    key: str | None = None
    """If set, the backend lacks only this one of each event's values."""
    rejected: int = 0
    """How many items the backend refused here."""

    def covers(self, event: Event) -> bool:
        within = event.segment == self.segment and self.start < event.offset <= self.end
        return within and kind_of(event) == self.kind


class SavedCursor(msgspec.Struct, kw_only=True):
    """``cursor.json``, written only by the courier that holds the destination's lock."""

    offsets: Offsets = {}
    """The backend has confirmed everything before this, except for the gaps."""
    held: list[Gap] = []
    """What failed or was rejected. Every courier tries it again."""
    skipped: list[Gap] = []
    """What the tracker had no hook for, or was not chosen for. It is sent once that changes."""
    rejected: int = 0
    excused: int = 0
    """Of the events that the journal lost, how many arrived all the same, or were given up."""
    state: dict[str, Any] = {}
    link: str | None = None
    closed: tuple[str, Status] | None = None
    """The attempt and status with which the backend's run was last closed."""
    problem: str | None = None
    edits: Edits = NO_EDITS
    """Those that the backend has."""

    def has(self, event: Event) -> bool:
        """Whether the backend has confirmed this event."""
        passed = event.offset <= self.offsets.get(event.segment, 0)
        return passed and not any(gap.covers(event) for gap in (*self.held, *self.skipped))

    def known(self, outcome: Outcome) -> Outcome:
        """A status that the trainer gave the backend counts before any that is inferred."""
        attempt, status = self.closed or ("", "running")
        told = attempt == outcome.attempt and status in ("finished", "failed")
        return outcome._replace(status=status) if told and not outcome.recorded else outcome

    def behind(self, sizes: Mapping[str, int]) -> int:
        """How many bytes of a journal with these sizes are not confirmed."""
        behind = 0
        for name, size in sizes.items():
            behind += max(0, size - self.offsets.get(name, 0))
        return behind

    def unplaced(self) -> int:
        """How many rejected items no gap names. Format 1 lets a cursor merely count them."""
        return max(0, self.rejected - sum(gap.rejected for gap in self.held))


_decode_address = msgspec.json.Decoder(Address).decode
_decode_cursor = msgspec.json.Decoder(SavedCursor).decode


class Destination:
    """One place of one tracker that a run is sent to, as its folder under ``delivery/``."""

    top = "delivery"

    def __init__(self, folder: RunFolder, key: str) -> None:
        self.folder = folder
        self.key = key
        self._path = os.sep.join((str(folder.path), self.top, key))  # `hub ls` would feel a Path.

    @property
    def tracker(self) -> str:
        """By the folder's name, which tells it even if ``route.json`` cannot be read."""
        return self.key.rpartition("-")[0]

    @property
    def path(self) -> Path:
        return Path(self._path)

    @property
    def cursor_path(self) -> Path:
        return Path(self._path, "cursor.json")

    @property
    def lock_path(self) -> Path:
        return Path(self._path, "lock")

    @property
    def log_path(self) -> Path:
        return Path(self._path, "courier.log")

    @classmethod
    def of(cls, folder: RunFolder, tracker: str, place: str) -> Self:
        new = cls(folder, f"{file_name(tracker)}-{digest(mask_text(place))}")
        # Another environment, or an earlier release, may have masked the same place differently.
        for known in [] if os.path.exists(new.path) else cls.all(folder):
            with contextlib.suppress(JournalError):
                saved = known.address()
                if saved.tracker == tracker and could_be(saved.destination, place):
                    return known
        return new

    @classmethod
    def all(cls, folder: RunFolder) -> list[Self]:
        top = f"{folder.path}/{cls.top}"  # Not glob, which `hub ls` would feel.
        try:
            keys = sorted(os.listdir(top))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [cls(folder, key) for key in keys if os.access(f"{top}/{key}/route.json", os.F_OK)]

    def save_address(self, address: Address) -> None:
        masked = msgspec.structs.replace(
            address, destination=mask_text(address.destination), settings=mask(address.settings)
        )
        try:
            disk.make_folder(self.path)
            disk.replace_file(self.path / "route.json", msgspec.json.encode(masked))
        except OSError as error:
            raise JournalError(
                f"Cannot write in {self.folder.path}: {error.strerror}. Delivery keeps its place"
                " there, so make the folder writable or work on a copy."
            ) from None

    def address(self) -> Address:
        path = f"{self._path}{os.sep}route.json"
        try:
            return _decode_address(disk.read_file(path))
        except (OSError, *UNREADABLE) as error:
            raise JournalError(
                f"Cannot read {path}: {error}. Write it anew with `hub sync --to NAME`."
            ) from None

    def cursor(self) -> SavedCursor:
        """The saved cursor. Without a readable one, delivery starts over: nothing is lost."""
        try:
            cursor = _decode_cursor(disk.read_file(f"{self._path}/cursor.json"))
        except (OSError, *UNREADABLE):
            return SavedCursor()
        if min(cursor.offsets.values(), default=0) < 0:
            cursor.offsets = {name: max(0, offset) for name, offset in cursor.offsets.items()}
        return cursor

    def lacks_edits(self, cursor: SavedCursor) -> bool:
        """Whether the run was tagged or renamed since, and the backend has a place for that."""
        if read_edits(self.folder.path) in (NO_EDITS, cursor.edits):
            return False
        with contextlib.suppress(JournalError):
            return self.address().editable
        return True

    def save_cursor(self, cursor: SavedCursor) -> None:
        data = msgspec.json.encode(cursor)
        try:
            disk.replace_file(self.cursor_path, data)
        except OSError:
            # A full disk still takes what fits the old file's blocks. Torn, it only costs repeats.
            with self.cursor_path.open("r+b", buffering=0) as file:
                file.truncate(file.write(data))


class LiveDestination(Destination):
    """Of one attempt, for a tracker that is live only. No sync sees it, and nothing is owed."""

    top = "live"

    def lacks_edits(self, cursor: SavedCursor) -> bool:
        return False


class InlineDestination(Destination):
    """Where an inline tracker wrote, for ``hub verify``. A sync sends it edits, and no data."""

    top = "inline"

    def note_attempt(self, address: Address, attempt: str, link: str | None) -> None:
        """It gets all that the attempt's owner logs, and nothing of other processes."""
        self.save_address(address)
        cursor = self.cursor()
        cursor.offsets[Attempt(self.folder.journal, attempt).segment(MAIN).name] = sys.maxsize
        cursor.link = link
        cursor.edits = NO_EDITS  # The script has opened the run with its own name and tags.
        self.save_cursor(cursor)
