"""Creating files and folders: never world-writable, never half written."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

FILE_MODE = 0o664
FOLDER_MODE = 0o775
_PAGE = 2**12
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def token(length: int = 8) -> str:
    """Random lower-case text. It does not come from ``random``, which trainers seed."""
    alphabet = "abcdefghijkmnpqrstuvwxyz23456789"
    first, *rest = os.urandom(length)
    # A letter first, so that no parser or spreadsheet takes it for a number.
    return alphabet[first % 24] + "".join(alphabet[byte % 32] for byte in rest)


def opener(path: str, flags: int, mode: int = FILE_MODE) -> int:
    return os.open(path, flags, mode)


def occupy_standard_streams() -> None:
    """If stdout is closed, the next file takes its number, and gets whatever native code prints."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def make_folder(path: Path) -> None:
    """As ``mkdir -p``, but the parents get the mode too."""
    if not path.parent.exists():
        make_folder(path.parent)
    path.mkdir(FOLDER_MODE, exist_ok=True)


@contextlib.contextmanager
def atomic_write(
    path: Path,
    *,
    durable: bool = True,
    overwrite: bool = True,
    draft: str | None = None,
    mode: int = FILE_MODE,
) -> Iterator[BinaryIO]:
    """A binary file that becomes ``path`` when the block ends, so no reader sees half of it.

    If ``durable``, it is on the disk by then. Without ``overwrite``, a file that is there stays,
    and ``FileExistsError`` is raised. A folder's only writer can name its ``draft``, so that the
    next write clears away what a killed one left.
    """
    temporary = path.with_name(draft or f".{token()}.tmp")
    try:
        temporary.unlink(missing_ok=True)
        with open(temporary, "xb", opener=partial(opener, mode=mode)) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        (os.replace if overwrite else os.link)(temporary, path)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
    if durable:
        sync_to_disk(path.parent)


def read_file(path: str) -> bytes:
    """A small file, in a third of the time that ``open`` takes: ``hub ls`` reads thousands."""
    descriptor = os.open(path, _READING)
    try:
        data = os.read(descriptor, _PAGE)
        while len(data) >= _PAGE and (more := os.read(descriptor, len(data))):
            data += more
        return data
    finally:
        os.close(descriptor)


def replace_file(path: Path, data: bytes) -> None:
    """Write a small file atomically, without waiting for the disk."""
    with atomic_write(path, durable=False) as file:
        file.write(data)


def link(source: str, target: str) -> None:
    """Give a file a second name, or where that cannot be done a copy. An existing one stays."""
    try:
        os.link(source, target)
    except FileExistsError:
        return
    except OSError:
        shutil.copy2(source, target)


def sync_to_disk(path: Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut, where the system can."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        return
