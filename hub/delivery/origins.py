"""Keeps a sync from sending a run's data back to the store that it came from."""

import contextlib

from hub.capture.secrets import mask_text
from hub.errors import JournalError
from hub.events import Captured, Data
from hub.hookspecs.tracker import Prepared
from hub.journal.destinations import Destination
from hub.journal.folder import RunFolder


def is_origin(folder: RunFolder, tracker: str, prepared: Prepared) -> bool:
    """Whether the tracker's SDK wrote to the store that was prepared, or to a folder within it."""
    store = mask_text(prepared.store or prepared.destination).rstrip("/")
    return any(
        f"{each}/".startswith(f"{store}/") for each in folder.header.origins.get(tracker, ())
    )


def sends_back(destination: Destination, tracker: str, prepared: Prepared) -> bool:
    """Whether a destination is to get what went through its own tracker's SDK."""
    with contextlib.suppress(JournalError):  # Its cursor has gone by the earlier answer.
        return destination.address().sends_back
    return not is_origin(destination.folder, tracker, prepared)


def has_nothing_new(folder: RunFolder, tracker: str) -> bool:
    """Whether all that was logged came from the tracker. A second run there would be empty."""
    logged = (e for e, _ in folder.events() if isinstance(e, Data) and not isinstance(e, Captured))
    return all(tracker in event.origin for event in logged)
