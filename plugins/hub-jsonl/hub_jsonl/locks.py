"""Makes writers take turns: parallel trials may share an output folder."""

import contextlib
import io
import random
import sys
import time
from collections.abc import Iterator
from typing import Any

import hub

_WAIT_SECONDS, _STALE_SECONDS = 10, 300


def lock_file(file: io.FileIO) -> None:
    """Until the file is closed."""
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)


@contextlib.contextmanager
def lock_object(path: Any, run_id: str) -> Iterator[None]:
    """For a file at a URL, which each writer replaces whole.

    The lock is an object that only one can create. A run's courier takes over the one that its
    killed predecessor left, and removes another run's once that is stale.
    """
    fs, lock = path.fs, path.with_name(f".{path.name}.lock").path
    if lock.startswith("/"):  # No bucket, but real folders.
        fs.makedirs(path.parent.path, exist_ok=True)
    give_up_at = time.monotonic() + _WAIT_SECONDS
    while not _take(fs, lock, run_id):
        if time.monotonic() > give_up_at:
            raise hub.RetryError(f"another run is writing to {path}")
        time.sleep(random.uniform(0.1, 0.5))
    try:
        yield
    finally:
        fs.rm_file(lock)


def _take(fs: Any, lock: str, run_id: str) -> bool:
    try:
        fs.pipe_file(lock, f"{time.time():.0f} {run_id}".encode(), mode="create")
    except FileExistsError:
        with contextlib.suppress(FileNotFoundError):  # It may have been released since.
            taken, _, holder = fs.cat_file(lock).decode(errors="replace").partition(" ")
            if (
                holder == run_id
                or not taken.isdecimal()
                or time.time() - int(taken) > _STALE_SECONDS
            ):
                fs.rm_file(lock)
        return False
    return True
