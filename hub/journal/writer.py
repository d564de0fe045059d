"""Appends events to one segment, and never raises for the disk's sake."""

import contextlib
import io
import os
import queue
import shutil
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from hub import limits, notices
from hub.events import End, Event
from hub.journal import disk
from hub.journal.codec import encode, encode_all


class _Waiting(NamedTuple):
    data: bytes
    file: str | None = None
    """A logged file's path in the run's folder. Without one, the data is a line, or its rest."""


class SegmentWriter:
    """One process's segment. What the disk does not take waits in memory, in order.

    It is not thread-safe. ``prepare`` is called before the file is opened, and may change ``path``.
    """

    def __init__(self, path: Path, prepare: Callable[[], None]) -> None:
        self.path = path
        self.offset = 0
        """Where the last line ends, or will once it is written."""
        self.lost = 0
        self.waiting: deque[_Waiting] = deque()
        self._prepare = prepare
        self._waiting_bytes = self._waiting_lines = 0
        self._draining = False
        self._synced = 0
        self._once = notices.Once()
        self._copies: queue.SimpleQueue[Path] = queue.SimpleQueue()
        self._file: io.FileIO | None = None

    def append(self, event: Event, before: Iterable[Event] = ()) -> None:
        """Hand an event's line to the OS, in one write with those that go ``before`` it."""
        self.write(encode_all([*before, event]) if before else encode(event), type(event) is End)

    def write(self, data: bytes, surely: bool = False) -> None:
        """Whole lines. ``surely`` keeps them even if no more may wait in memory."""
        written, file = 0, self._file
        if file is not None and not self.waiting and len(data) <= limits.LINE_BYTES:
            try:
                written = file.write(data)
            except OSError:
                written = 0
            self.offset += written
        if written < len(data):
            for line in data[written:].splitlines(keepends=True):
                self._append_later(line, surely=surely)

    def put_file(self, relative: str, data: bytes) -> bool:
        """Write a logged file ahead of its line. Returns false if it is lost."""
        if room := self._has_room(len(data)):
            self._wait(_Waiting(data, relative))
        return room

    def drain(self) -> bool:
        """Write what waits. Returns whether nothing is left."""
        if self._draining:  # In a signal handler.
            return False
        self._draining = True
        try:
            while self.waiting:
                self._write_first(self._file or self._open())
        except OSError as error:
            self._once(
                "waiting",
                f"Cannot write to {self.path.parent}: {error.strerror}. Training goes on, and up to"
                f" {limits.WAITING_BYTES >> 20} MiB wait in memory until it can be written.",
            )
        finally:
            self._draining = False
        return not self.waiting

    def unwritten(self) -> int:
        """How many events wait or are lost."""
        return self.lost + self._waiting_lines

    def sync_too(self, copy: Path) -> None:
        """Have a logged file or folder reach the disk with the next lines."""
        self._copies.put(copy)

    def sync(self) -> None:
        """Move what the OS holds to the disk. Safe beside every other method."""
        file, offset = self._file, self.offset - self._waiting_bytes
        if file is None or offset == self._synced:
            return
        with contextlib.suppress(queue.Empty, OSError):
            while copy := self._copies.get_nowait():
                for path in (*copy.rglob("*"), copy, *copy.parents[:3]):
                    disk.sync_to_disk(path)
        with contextlib.suppress(OSError, ValueError):  # A real fault shows in the next write.
            os.fsync(file.fileno())
        if not self._synced:
            for folder in self.path.parents[:3]:
                disk.sync_to_disk(folder)
        self._synced = offset

    def is_displaced(self) -> bool:
        """Whether the open file is no longer at ``path``. Safe beside every other method."""
        try:
            file = self._file
            return file is not None and not os.path.samestat(
                os.fstat(file.fileno()), self.path.stat()
            )
        except (FileNotFoundError, NotADirectoryError):
            return True
        except (OSError, ValueError):
            return False

    def moved_to(self) -> Path | None:
        """Where the open file lies now, if the system tells."""
        with contextlib.suppress(OSError):
            if self._file:
                return Path(f"/proc/self/fd/{self._file.fileno()}").resolve(strict=True)
        return None

    def restore(self) -> None:
        """Write the open file to ``path`` again, byte for byte, so that every cursor still fits."""
        if self.is_displaced():
            self._copy(self.path, b"")
        self.reopen(self.path)

    def reopen(self, path: Path) -> None:
        """Go on in a file that has all that was written."""
        old, self.path, self._synced = self._file, path, 0
        if old is not None:
            self._file = io.FileIO(path, "a+", opener=disk.opener)
            old.close()

    def copy_to(self, folder: Path) -> None:
        """Write the segment, with all that waits, in another run folder."""
        for data, relative in self.waiting:
            if relative:
                _write_file(folder / relative, data)
        lines = b"".join(data for data, relative in self.waiting if relative is None)
        self._copy(folder / self.path.parent.name / self.path.name, lines)

    def close(self) -> None:
        self.sync()
        self.abandon()

    def abandon(self) -> None:
        """Let go of the file without waiting for the disk, as a forked child must."""
        file, self._file = self._file, None
        if file is not None:
            with contextlib.suppress(OSError):
                file.close()

    def __del__(self) -> None:
        self.abandon()

    def _open(self) -> io.FileIO:
        disk.occupy_standard_streams()
        self._prepare()
        self._file = io.FileIO(self.path, "a+", opener=disk.opener)
        return self._file

    def _append_later(self, line: bytes, *, surely: bool) -> None:
        if len(line) > limits.LINE_BYTES:
            limit = limits.LINE_BYTES >> 20
            self._once("long", f"Dropped an event of over {limit} MiB. Log less at once.")
        elif surely or self._has_room(len(line)):
            self.offset += len(line)
            self._wait(_Waiting(line))

    def _has_room(self, size: int) -> bool:
        if self._waiting_bytes + size <= limits.WAITING_BYTES or self.drain():
            return True
        self.lost += 1
        self._once("lost", f"No more can wait for {self.path.parent}: what is logged now is lost.")
        return False

    def _wait(self, item: _Waiting) -> None:
        self.waiting.append(item)
        self._waiting_bytes += len(item.data)
        self._waiting_lines += item.file is None
        self.drain()

    def _write_first(self, file: io.FileIO) -> None:
        data, relative = self.waiting[0]
        if relative is None:
            written = file.write(data)
        else:
            written = _write_file(path := self.path.parents[1] / relative, data)
            self.sync_too(path)
        self._waiting_bytes -= written
        if written < len(data):
            self.waiting[0] = _Waiting(data[written:])
        else:
            self.waiting.popleft()
            self._waiting_lines -= relative is None

    def _copy(self, target: Path, more: bytes) -> None:
        with disk.atomic_write(target, durable=False) as copy:
            if self._file is not None:
                self._file.seek(0)
                shutil.copyfileobj(self._file, copy)
            copy.write(more)


def _write_file(path: Path, data: bytes) -> int:
    disk.make_folder(path.parent)
    disk.replace_file(path, data)
    return len(data)
