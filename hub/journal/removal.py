"""Deleting a run's folder, and nothing beyond it."""

import os
import shutil

from hub.errors import JournalError
from hub.journal.files import FILES
from hub.journal.folder import HEADER, RunFolder


def size_of(folder: RunFolder) -> int:
    """The bytes that ``remove`` would free."""
    if folder.path.is_symlink():
        return 0
    total = 0
    for parent, _, names in os.walk(folder.path):
        for name in names:
            try:
                total += os.lstat(os.path.join(parent, name)).st_size
            except OSError:  # A live run's temporary file.
                continue
    return total


def runs_within(folder: RunFolder) -> int:
    """How many other runs ``remove`` would take along. A copy in a logged folder is none."""
    if folder.path.is_symlink():
        return 0
    count = 0
    for parent, folders, names in os.walk(folder.path):
        if parent == str(folder.path):
            folders[:] = [name for name in folders if name != FILES]
        else:
            count += HEADER in names and "journal" in folders
    return count


def remove(folder: RunFolder) -> None:
    """A link goes, and what it leads to stays, also if the folder itself is one."""
    path = folder.path if folder.path.is_symlink() else folder.path.resolve()
    try:
        if path.is_symlink():
            path.unlink()
            return
        # First, so that no sync takes what an interruption leaves for a whole run.
        (path / HEADER).unlink()
    except OSError as error:
        raise JournalError(f"Cannot remove {path}: {error.strerror}.") from None
    try:
        shutil.rmtree(path)
    except OSError as error:
        raise JournalError(
            f"Cannot remove all of {path}: {error.filename}: {error.strerror}. Delete the rest."
        ) from None
