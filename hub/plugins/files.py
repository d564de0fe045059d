"""For trackers whose backend is files."""

import contextlib
import errno
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from msgspec import Struct

from hub.errors import HubError, RetryError, StopError, describe
from hub.events import RunInfo
from hub.names import file_name
from hub.plugins.storage import names_in, to_path
from hub.settings import absolute, is_url

_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ESTALE)
_LASTING = (PermissionError, FileNotFoundError, ImportError, NotImplementedError, ValueError)
# Drivers share no exception for a refusal: botocore's has a name, and gcsfs's a text.
_REFUSAL = re.compile(r"credential|forbidden|unauthori[sz]ed|authenticat", re.IGNORECASE)


def run_folder(root: Path, run: RunInfo) -> Path:
    """A run's own folder under ``root``: ``name@id``, found again even if the name has changed."""
    id = file_name(run.id)
    with writing(root, "folder"):
        known = [name for name in names_in(root) if name.rpartition("@")[2] == id]
        for name in sorted(known, key=lambda name: name != id):
            if not (root / name).is_file():
                return root / name
    name = file_name(run.name).encode()[: 250 - len(id.encode())].decode(errors="ignore")
    return root / (id if run.name == run.id else f"{name}@{id}")


class LogFolder(Struct, omit_defaults=True):
    """Settings for a tracker with the options ``log_dir`` and ``run_dir``."""

    log_dir: str
    shared: bool = False
    """The run's files lie in ``log_dir`` itself, perhaps among other writers' and other runs'."""

    @classmethod
    def choose(cls, run: RunInfo, log_dir: str | None, run_dir: str | None) -> Self:
        return cls(absolute(run_dir or log_dir or run.start.log_dir or "runs"), bool(run_dir))

    def of(self, run: RunInfo) -> Path:
        """The folder of the run's files."""
        root = to_path(self.log_dir)
        return root if self.shared else run_folder(root, run)


@contextlib.contextmanager
def writing(path: Path, option: str) -> Iterator[None]:
    """Around file work: a full disk or a store's outage is retried, and other faults stop.

    The message of a stop names the option.
    """
    try:
        yield
    except HubError:
        raise
    except Exception as error:  # A driver may raise anything.
        if not (isinstance(error, OSError) or is_url(path)):
            raise
        cause = getattr(error, "strerror", None) or describe(error)
        problem = f"cannot write {path}: {cause.rstrip('.')}"
        if _may_pass(error, path):
            raise RetryError(problem) from error
        raise StopError(f"{problem}. Mend that, or choose another {option}") from error


def _may_pass(error: BaseException, path: Path) -> bool:
    number = getattr(error, "errno", None)
    if not is_url(path):
        return number in _PASSING
    refused = number in (errno.EINVAL, errno.EPERM) or _REFUSAL.search(repr(error))
    return not (refused or isinstance(error, _LASTING))


def append_durably(
    file: io.FileIO, data: bytes, *, at: int | None = None, keep_lines: bool = False
) -> int:
    """Add to an unbuffered file, and wait for the disk. Returns where the data ends.

    Afterwards the data can be confirmed. After a failure none of it is there, so the call can be
    made again. A file's only writer passes the size that it last got as ``at``, and whatever lies
    beyond that is cut off first. With ``keep_lines``, a failure leaves the lines that were written
    whole, since a reader may have them.
    """
    size = file.seek(0, os.SEEK_END)
    if at is not None and at < size:
        size = file.seek(file.truncate(at))
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[file.write(rest) :]
        os.fsync(file.fileno())  # On a network file system, only this tells of a full disk.
    except OSError:
        kept = data.rfind(b"\n", 0, len(data) - len(rest)) + 1 if keep_lines else 0
        with contextlib.suppress(OSError):
            file.truncate(size + kept)
        raise
    return file.tell()
