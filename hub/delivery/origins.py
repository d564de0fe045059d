"""Stores that had a run before hub: nothing goes back to them, or mixes with what they have."""

import contextlib
from typing import Any

from msgspec.structs import replace

from hub.capture.secrets import mask_text
from hub.errors import JournalError
from hub.events import Artifact, Captured, Data, Metrics, Stepped
from hub.hookspecs.tracker import Prepared
from hub.journal.destinations import Address, Destination
from hub.journal.folder import RunFolder


def is_origin(folder: RunFolder, tracker: str, prepared: Prepared) -> bool:
    """Whether the tracker's SDK wrote to the store that was prepared, or to a folder within it."""
    store = mask_text(prepared.store or prepared.destination).rstrip("/")
    return any(
        f"{each}/".startswith(f"{store}/") for each in folder.header.origins.get(tracker, ())
    )


def address_for(destination: Destination, tracker: str, prepared: Prepared) -> Address:
    """For a sync. A saved one keeps how it stands to the script, as its cursor has gone by that."""
    new = Address.of(tracker, prepared)
    with contextlib.suppress(JournalError):
        saved = destination.address()
        return replace(new, sends_back=saved.sends_back, shared=saved.shared)
    return replace(new, sends_back=not is_origin(destination.folder, tracker, prepared))


def set_apart(event: Data) -> Data:
    """The event as a run of the script's own gets it: what another SDK was given is ``SDK/key``.

    The script may log that key there at any later time, and no backend could unmix the two.
    """
    if (sdk := event.came_from) is None:
        return event

    def apart(name: str) -> str:
        return f"{sdk}/{name.removeprefix(f'{sdk}/')}"

    changes: dict[str, Any] = {}
    if isinstance(event, Metrics):
        changes["values"] = {apart(key): value for key, value in event.values.items()}
    elif isinstance(event, Stepped | Artifact):
        changes["name" if isinstance(event, Artifact) else "key"] = apart(event.subject)
    return replace(event, **changes)


def has_nothing_new(folder: RunFolder, tracker: str) -> bool:
    """Whether all that was logged came from the tracker. A second run there would be empty."""
    logged = (e for e, _ in folder.events() if isinstance(e, Data) and not isinstance(e, Captured))
    return all(tracker in event.origin for event in logged)
