"""Appends lines so that each is there once and whole, whatever interrupted the last writer.

Others read the file while it grows, and other runs may append to it, so a whole line is never
taken back. Instead, a line that is there already is not written again: its time, to the
microsecond, makes it unique.
"""

import contextlib
import io
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import hub
from hub.plugins import writing
from hub_jsonl.lines import LINE_END, LINE_START

_LONGEST_LINE = 2**14


class LossFile:
    def __init__(self, path: Path, checked: int) -> None:
        self.checked = checked
        """No line that is still to come lies before this byte."""
        self._path = path
        self._present: Counter[int] | None = None
        with self._opened():
            pass

    def append(self, lines: Iterable[bytes]) -> None:
        """After a failure it can be called again with the same lines, and repeats none."""
        present, self._present = self._present, None  # A failure leaves it to be read anew.
        with self._opened() as file:
            present = self._read_unchecked(file) if present is None else present
            if data := b"".join(line for line in lines if not _take(present, line)):
                _write(file, data)
                self.checked = file.tell()
        self._present = present

    def _read_unchecked(self, file: io.FileIO) -> Counter[int]:
        replaced = file.seek(0, os.SEEK_END) < self.checked
        with open(file.fileno(), "rb", closefd=False) as reader:
            reader.seek(0 if replaced else self.checked)
            return Counter(map(hash, reader))

    @contextlib.contextmanager
    def _opened(self) -> Iterator[io.FileIO]:
        """Opened anew each time, since a reader may have moved the file away."""
        with writing(self._path, "dir or filename"):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._path.exists() and not self._path.is_file():
                raise hub.StopError(
                    f"{self._path} is not a plain file. Move it, or choose another dir or filename"
                )
            with io.FileIO(self._path, "a+") as file:
                _lock(file)
                yield file


def _take(present: Counter[int], line: bytes) -> bool:
    if found := present[hash(line)] > 0:
        present[hash(line)] -= 1
    return found


def _write(file: io.FileIO, data: bytes) -> None:
    if unended := _unended_line(file):
        if data.startswith(unended):  # A reader may hold that half already: give it the other.
            data = data[len(unended) :]
        elif not _cut_torn_line(file):
            data = b"\n" + data
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[file.write(rest) :]
    except OSError:
        with contextlib.suppress(OSError):
            _cut_torn_line(file)
        raise
    os.fsync(file.fileno())  # On a network file system, only this tells of a full disk.


def _unended_line(file: io.FileIO) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_LINE))
    return file.readall().rpartition(b"\n")[2]


def _cut_torn_line(file: io.FileIO) -> bool:
    """Remove half a line of this plugin's from the end. Anything else there is someone's data."""
    unended = _unended_line(file)
    torn = LINE_START.startswith(unended[: len(LINE_START)]) and not unended.endswith(LINE_END)
    if unended and torn:
        file.truncate(file.tell() - len(unended))
    return torn


def _lock(file: io.FileIO) -> None:
    """Until the file is closed: parallel trials may share an output folder."""
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)
