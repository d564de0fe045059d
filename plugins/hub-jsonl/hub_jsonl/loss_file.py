"""Appends lines so that each is there once and whole, whatever interrupted the last writer.

Others read the file while it grows, and other runs may append to it, so a whole line is never
taken back. Instead, a line that is there already is not written again: its time, to the
microsecond, makes it unique.
"""

import contextlib
import io
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import hub
from hub.plugins import append_durably, is_url, updating, writing
from hub_jsonl.lines import LINE_END, LINE_START
from hub_jsonl.locks import lock_file, lock_object

_LONGEST_LINE = 2**14


class LossFile:
    """The file at ``path``. No line that is still to come lies before the byte ``checked``."""

    def __init__(self, path: Path, run_id: str, checked: int) -> None:
        self._path, self._run_id, self._checked = path, run_id, checked
        self._present: Counter[int] | None = None
        with self._opened():
            pass

    def append(self, data: bytes) -> int:
        """Returns ``checked``. After a failure it can be called again, and repeats no line."""
        if data:
            present, self._present = self._present, None  # A failure leaves it to be read anew.
            with self._opened() as file:
                present = self._read_unchecked(file) if present is None else present
                new = b"".join(line for line in data.splitlines(True) if not _take(present, line))
                end = append_durably(file, _after_last_line(file, new), keep_lines=True)
            self._present, self._checked = present, end if new == data else self._checked
        return self._checked

    def _read_unchecked(self, file: io.FileIO) -> Counter[int]:
        replaced = file.seek(0, os.SEEK_END) < self._checked
        with open(file.fileno(), "rb", closefd=False) as reader:
            reader.seek(0 if replaced else self._checked)
            return Counter(map(hash, reader))

    @contextlib.contextmanager
    def _opened(self) -> Iterator[io.FileIO]:
        """Opened anew each time, since a reader may have moved the file away."""
        with writing(self._path, "dir or filename"):
            if is_url(self._path):
                with lock_object(self._path, self._run_id), updating(self._path) as file:
                    yield file
                return
            if self._path.exists() and not self._path.is_file():
                raise hub.StopError(
                    f"{self._path} is not a plain file. Move it, or choose another dir or filename"
                )
            with updating(self._path) as file:
                lock_file(file)
                yield file


def _take(present: Counter[int], line: bytes) -> bool:
    if found := present[hash(line)] > 0:
        present[hash(line)] -= 1
    return found


def _after_last_line(file: io.FileIO, data: bytes) -> bytes:
    """What to append for ``data``, where the file may end within a line."""
    end = file.seek(0, os.SEEK_END)
    file.seek(max(0, end - _LONGEST_LINE))
    unended = file.readall().rpartition(b"\n")[2]
    if not data or data.startswith(unended):  # A reader may hold that half: give it the other.
        return data[len(unended) :]
    if LINE_START.startswith(unended[: len(LINE_START)]) and not unended.endswith(LINE_END):
        file.truncate(end - len(unended))  # Half a line of this plugin's.
        return data
    return b"\n" + data  # Anything else is someone's data.
