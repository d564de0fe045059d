"""For trackers whose backend is files."""

import contextlib
import errno
import io
import os
from collections.abc import Iterator
from pathlib import Path

from hub.errors import RetryError, StopError
from hub.events import RunInfo
from hub.names import file_name

_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ESTALE)


def run_folder(root: Path, run: RunInfo) -> Path:
    """A run's own folder under ``root``: ``name@id``, found again even if the name has changed."""
    id = file_name(run.id)
    for known in (root / id, *sorted(root.glob(f"*@{id}"))):
        if known.is_dir():
            return known
    name = file_name(run.name).encode()[: 250 - len(id.encode())].decode(errors="ignore")
    return root / (id if run.name == run.id else f"{name}@{id}")


@contextlib.contextmanager
def writing(path: Path, option: str) -> Iterator[None]:
    """Around file work: a full disk is retried, and other faults stop, naming the option."""
    try:
        yield
    except OSError as error:
        problem = f"cannot write {path}: {error.strerror}"
        if error.errno in _PASSING:
            raise RetryError(problem) from error
        raise StopError(f"{problem}. Mend that, or choose another {option}") from error


def append_durably(file: io.FileIO, data: bytes, *, at: int | None = None) -> int:
    """Add to an unbuffered file, and wait for the disk. Returns the file's new size.

    Afterwards the data can be confirmed. After a failure none of it is there, so the call can be
    made again. A file's only writer passes the size that it last got as ``at``, and whatever lies
    beyond that is cut off first.
    """
    size = file.seek(0, os.SEEK_END)
    if at is not None and at < size:
        size = file.seek(file.truncate(at))
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[file.write(rest) :]
        os.fsync(file.fileno())  # On a network file system, only this tells of a full disk.
    except OSError:
        with contextlib.suppress(OSError):
            file.truncate(size)
        raise
    return size + len(data)
