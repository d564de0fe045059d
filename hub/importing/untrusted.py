"""Reads files that a source's data names."""

import shutil
from pathlib import Path

from hub import limits
from hub.errors import SourceError


def within(folder: Path, relative: str) -> Path:
    """``folder / relative``. Raises if that, or a link on the way, leads out of ``folder``."""
    root = folder.resolve()
    try:
        inside = (path := (root / relative).resolve()).is_relative_to(root)
    except (ValueError, RuntimeError):
        inside = False
    if not inside:
        raise SourceError(f"{relative} leads out of {folder}")
    return path


def read_within(folder: Path, relative: str) -> bytes:
    """The contents of a regular file that is ``within`` a folder, up to the limit for media."""
    if not (path := within(folder, relative)).is_file():
        raise SourceError(f"there is no file {relative} in {folder}")
    if path.stat().st_size > limits.MEDIA_BYTES:
        raise SourceError(f"{relative} is larger than {limits.MEDIA_BYTES >> 20} MiB")
    return path.read_bytes()


def copy_within(folder: Path, relative: str, into: Path) -> Path:
    """For ``SourceArtifact.fetch``: copy a file or folder, all of it ``within`` ``folder``."""
    source = within(folder, relative)
    target = into / (source.name or "root")
    if not source.exists():
        raise SourceError(f"there is no {relative} in {folder}")
    for path in source.rglob("*") if source.is_dir() else [source]:
        if (real := within(folder, str(path))).is_file():
            (copy := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(real, copy)
    if source.is_dir():
        target.mkdir(exist_ok=True)
    return target
