"""Appends events to one segment, and never raises for the disk's sake."""

import contextlib
import io
import os
import queue
import threading
import time
import weakref
from pathlib import Path

from hub import limits, notices
from hub.events import Event
from hub.journal import disk
from hub.journal.codec import encode

SYNC_SECONDS = 1.0


class SegmentWriter:
    """One process's segment. It is not thread-safe: the run holds a lock around it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        self.dropped = 0
        self._synced = 0
        self._warned = False
        self._rest = b""
        """Of a line that a full disk cut short. It counts as dropped until it is completed."""
        self._copies: queue.SimpleQueue[Path] = queue.SimpleQueue()
        self._file: io.FileIO | None = None

    def append(self, event: Event) -> None:
        """Hand one line to the OS."""
        line = encode(event)
        if len(line) > limits.LINE_BYTES:
            self._drop(f"one event takes over {limits.LINE_BYTES >> 20} MiB", "Log less at once")
            return
        try:
            file = self._file or self._open()
            while self._rest:
                self._rest = self._write(file, self._rest)
                self.dropped -= not self._rest
            self._rest = self._write(file, line)
        except OSError as error:
            missing = isinstance(error, FileNotFoundError)
            self._drop(
                "this process cannot see the run's folder" if missing else str(error.strerror),
                "Put HUB_DIR on shared storage" if missing else "Free some space, or mend the disk",
            )
            return
        if self._rest:
            self._drop("the disk is full", "Free some space")

    def sync_too(self, copy: Path) -> None:
        """Have a logged file or folder reach the disk with the next lines."""
        self._copies.put(copy)

    def sync(self) -> None:
        """Move what the OS holds to the disk. Safe beside ``append`` and ``close``."""
        file, offset = self._file, self.offset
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
        self._file = io.FileIO(self.path, "a", opener=disk.opener)
        _syncer.watch(self)
        return self._file

    def _write(self, file: io.FileIO, data: bytes) -> bytes:
        """Returns what did not fit."""
        written = file.write(data)
        self.offset += written
        return data[written:]

    def _drop(self, cause: str, remedy: str) -> None:
        if not self._warned:
            self._warned = True
            notices.warn(
                f"Cannot write to {self.path.parent}: {cause}. Training goes on, but what cannot"
                f" be written is dropped. {remedy}."
            )
        self.dropped += 1


class _Syncer:
    """The process's one background thread for ``fsync``, which releases the GIL while it waits."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._writers: weakref.WeakSet[SegmentWriter] = weakref.WeakSet()
        self._started = False

    def watch(self, writer: SegmentWriter) -> None:
        with self._lock:
            self._writers.add(writer)
            if not self._started:
                with contextlib.suppress(RuntimeError):  # No thread starts during shutdown.
                    threading.Thread(target=self._loop, name="hub-fsync", daemon=True).start()
                    self._started = True

    def _loop(self) -> None:
        while True:
            time.sleep(SYNC_SECONDS)
            with self._lock:
                writers = list(self._writers)
            while writers:
                writers.pop().sync()


_syncer = _Syncer()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_syncer.reset)
