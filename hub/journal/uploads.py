"""Automatic copies of checkpoints, the only files that hub ever deletes."""

import contextlib
import shutil
from pathlib import Path

import msgspec

from hub.errors import JournalError
from hub.events import Artifact
from hub.journal import disk
from hub.journal.codec import UNREADABLE
from hub.journal.destinations import Destination
from hub.journal.folder import RunFolder

UPLOADS = "uploads"
SPARE_BYTES = 2**30
"""What waiting copies leave free for everything else."""


def remember(folder: RunFolder, artifact: Artifact) -> None:
    """Note beside a copy which event it belongs to, so that nobody need search the journal."""
    note = (folder.path / artifact.path).parent.with_suffix(".json")
    disk.replace_file(note, msgspec.json.encode(artifact))


def delete_delivered(folder: RunFolder) -> None:
    """Delete the copies that every tracker concerned has confirmed."""
    notes = _notes(folder)
    if not notes:
        return
    with contextlib.suppress(JournalError):  # An unreadable destination may still want them.
        cursors = [(each.address().tracker, each.cursor()) for each in Destination.all(folder)]
        for note, artifact in notes:
            if all(
                cursor.has(artifact)
                for tracker, cursor in cursors
                if artifact.only is None or tracker in artifact.only
            ):
                _delete(note)


def make_room(folder: RunFolder) -> bool:
    """Keep copies from filling the disk in an outage. Returns whether any had to go.

    There must be room for the trainer's next checkpoint and for its copy. The oldest copy stays,
    since it may be on its way, and so do the newest and any final model.
    """
    notes = _notes(folder)
    spare = [note for note, artifact in notes[1:-1] if "final" not in artifact.aliases]
    for count, note in enumerate(spare):
        usage = shutil.disk_usage(folder.path)
        if usage.free >= 2 * notes[-1][1].size + min(SPARE_BYTES, usage.total // 10):
            return count > 0
        _delete(note)
    return bool(spare)


def _notes(folder: RunFolder) -> list[tuple[Path, Artifact]]:
    notes = []
    for note in folder.path.glob(f"{UPLOADS}/*.json"):
        if note.stem.isalnum():
            with contextlib.suppress(OSError, *UNREADABLE):  # Another courier has just deleted it.
                notes.append((note, msgspec.json.decode(note.read_bytes(), type=Artifact)))
    return sorted(notes, key=lambda pair: pair[1].time)


def _delete(note: Path) -> None:
    shutil.rmtree(note.with_suffix(""), ignore_errors=True)
    with contextlib.suppress(OSError):
        note.unlink()
