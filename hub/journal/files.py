"""Logged files: copied into the run's folder, and checked again before they leave it."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from hub.capture.secrets import MASK, mask_certain
from hub.errors import JournalError
from hub.events import Artifact, HasFile
from hub.journal import disk
from hub.journal.folder import RunFolder
from hub.journal.uploads import UPLOADS

FILES = "files"
RESERVE_BYTES = 256 * 2**20
"""What a copy must leave free, on top of a tenth of its own size."""


def new_name(suffix: str) -> str:
    """A relative path for a logged file."""
    return f"{FILES}/{disk.token(12)}{suffix}"


def copy_in(folder: RunFolder, source: Path, subfolder: str = FILES) -> tuple[str, int]:
    """Copy a file or folder into the run's folder. Returns the relative path and the size.

    A hard link would be no snapshot: ``torch.save`` overwrites in place.
    """
    files = list(_walk(source, folder.path.parent))
    size = sum(file.stat().st_size for file in files)
    free = shutil.disk_usage(folder.path).free
    if free - size < min(RESERVE_BYTES, free // 2) + size // 10:
        raise JournalError(
            f"a copy of {size:,} bytes would nearly fill the disk, which has {free:,} free"
        )
    target = _new_place(folder, subfolder, source)
    try:
        disk.make_folder(target if source.is_dir() else target.parent)
        for file in files:
            copy = target / file.relative_to(source)
            disk.make_folder(copy.parent)
            copy.touch(disk.FILE_MODE)
            shutil.copyfile(file, copy)
    except BaseException:
        shutil.rmtree(target.parent, ignore_errors=True)
        raise
    return target.relative_to(folder.path).as_posix(), size


def move_in(folder: RunFolder, source: Path) -> tuple[str, int]:
    """As ``copy_in``, for what hub has put on the folder's own disk."""
    target = _new_place(folder, FILES, source)
    disk.make_folder(target.parent)
    source.rename(target)
    return target.relative_to(folder.path).as_posix(), measure(target)[0]


def measure(source: Path) -> tuple[int, float]:
    """The size of a file or folder, and when anything in it last changed."""
    stats = [file.stat() for file in _walk(source, None)]
    return sum(s.st_size for s in stats), max((s.st_mtime for s in stats), default=0.0)


def is_outside(event: HasFile) -> bool:
    return isinstance(event, Artifact) and event.modified is not None


def locate(folder: RunFolder, event: HasFile) -> Path | None:
    """The event's file, or ``None`` for an automatic copy that hub has deleted.

    Raises ``JournalError`` if it must not be sent, and ``OSError`` if it cannot be read.
    """
    if isinstance(event, Artifact) and is_outside(event):
        path = Path(event.path)
        if measure(path) != (event.size, event.modified):
            raise JournalError(f"{path} changed after it was logged with copy=False")
        return path
    try:
        root = folder.path.resolve()
        path = (root / event.path).resolve()
        # The folder may come from someone else: neither `..` nor a link may lead out of it.
        inside = root in path.parents and all(root in p.resolve().parents for p in path.rglob("*"))
    except (ValueError, RuntimeError):
        inside = False
    if not inside:
        raise JournalError(f"{event.path} leads out of the run's folder")
    if event.path.startswith(f"{UPLOADS}/") and not path.exists():
        return None
    path.stat()
    return path


def files_in(path: Path) -> list[Path]:
    """An artifact's files, in order. One that was not copied may have links to folders."""
    return sorted(_walk(path, None))


def _new_place(folder: RunFolder, subfolder: str, source: Path) -> Path:
    """A folder of its own lets a file keep its name."""
    name = mask_certain(source.name).replace(MASK, "___")
    return folder.path / subfolder / disk.token(12) / (name or "root")


def _walk(source: Path, runs: Path | None) -> Iterator[Path]:
    """The regular files, through links. Skips ``runs``, lest a run be copied into itself."""
    if not source.is_dir():
        source.stat()
        if source.is_file():
            yield source
        return
    for parent, folders, names in os.walk(source, followlinks=True):
        here = Path(parent).resolve()
        skipped = {here, *here.parents, runs.resolve() if runs else None}
        folders[:] = [name for name in folders if Path(parent, name).resolve() not in skipped]
        yield from (path for name in names if (path := Path(parent, name)).is_file())
