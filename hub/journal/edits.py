"""``edits.json``: what ``hub tag`` and ``hub rename`` have changed of a run.

They lie beside the header, which a trainer or an import may rewrite at any time.
"""

import os
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from hub import notices
from hub.errors import JournalError
from hub.events import Edits
from hub.journal import disk
from hub.journal.codec import UNREADABLE
from hub.journal.lock import Lock

EDITS = "edits.json"
NO_EDITS = Edits()

_once = notices.Once()


def read_edits(folder: Path) -> Edits:
    """A damaged file costs the edits, and neither the run nor its training."""
    path = f"{folder}/{EDITS}"  # Not a Path, which `hub ls` would feel.
    if not os.access(path, os.F_OK):  # Most runs have none, and an exception costs more.
        return NO_EDITS
    try:
        return msgspec.json.decode(disk.read_file(path), type=Edits)
    except (FileNotFoundError, NotADirectoryError):
        return NO_EDITS
    except (OSError, *UNREADABLE) as error:
        _once(path, f"Passed over {path}: {error}. Tag or rename the run again.")
        return NO_EDITS


def add_edits(
    folder: Path, *, name: str | None = None, add: Sequence[str] = (), remove: Sequence[str] = ()
) -> None:
    """Lay these over the earlier edits. Processes take turns, so none is lost."""
    lock = Lock(folder / "edits.lock")
    try:
        while not lock.acquire():
            time.sleep(0.02)
        try:
            old = read_edits(folder)
            new = Edits(
                name=name or old.name,
                added=[tag for tag in dict.fromkeys([*old.added, *add]) if tag not in remove],
                removed=[tag for tag in dict.fromkeys([*old.removed, *remove]) if tag not in add],
            )
            with disk.atomic_write(folder / EDITS) as file:
                file.write(msgspec.json.encode(new) + b"\n")
        finally:
            lock.release()
    except OSError as error:
        raise JournalError(
            f"Cannot write in {folder}: {error.strerror}. Make it writable, or work on a copy."
        ) from None
