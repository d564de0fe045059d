"""Writes ready events, with their own times, to one attempt of a run, and keeps them safe."""

import contextlib
import os
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from hub import notices
from hub.events import End, Event, Start, Status
from hub.journal import disk
from hub.journal.attempt import HEARTBEAT_SECONDS, MAIN, Attempt, new_attempt_id
from hub.journal.folder import HEADER, RunFolder
from hub.journal.keeper import keeper
from hub.journal.other_segments import OtherSegments
from hub.journal.writer import SegmentWriter
from hub.names import digest

Outline = dict[str, bytes]
"""The small files from which a run's folder can be made again, by their paths in it."""


class AttemptWriter:
    """One process's part of an attempt. Callers hold ``lock``.

    The owner writes the main segment. Any other process is a guest, and writes its own.
    """

    def __init__(
        self,
        folder: RunFolder,
        attempt: str,
        outline: Outline | None = None,
        *,
        owner: bool = False,
    ) -> None:
        self.folder = folder
        self.attempt = attempt
        self.owner = owner
        self.outline = outline or {}
        self.rescue: RunFolder | None = None
        """Where the journal is whole, if the run's own disk was full at the end."""
        # Reentrant, because a signal handler may log while its thread is in here.
        self.lock = threading.RLock()
        self.segment = self._new_segment()
        self._copying = self._tended_at = 0
        self._beat_at = 0.0
        self._marker: Path | None = None
        self._others = OtherSegments()
        self._once = notices.Once()

    @classmethod
    def begin(cls, folder: RunFolder, start: Start) -> "AttemptWriter":
        """Start the run's next attempt, as its owner."""
        attempts = folder.attempts()
        writer = cls(folder, new_attempt_id(attempts[-1].id if attempts else None), owner=True)
        start.heartbeat, start.inode = HEARTBEAT_SECONDS, folder.path.stat().st_ino
        start.folder = digest(os.path.realpath(folder.path))
        writer.append(start)
        writer.remember_outline()
        writer.mend()
        return writer

    def remember_outline(self) -> None:
        root = self.folder.path
        with contextlib.suppress(OSError):
            paths = [root / HEADER, *root.glob("delivery/*/route.json")]
            paths += root.glob("live/*/route.json")
            self.outline = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}

    def append(self, event: Event) -> None:
        """Write an event, and note in it where it lies."""
        self.segment.append(event)
        event.segment, event.offset = self.segment.path.name, self.segment.offset

    def has_folder(self) -> bool:
        """Whether an event would need no run folder of its own."""
        return True

    def is_in_live_run(self) -> bool:
        """Whether an event would go to the run itself, ahead of its end."""
        return self.owner or not Attempt(self.folder.journal, self.attempt).end()

    def prepare(self) -> None:
        """Before anything is written in the folder."""
        keeper.keep(self)
        if not self.folder.journal.is_dir():
            self._make_folder(self.folder)
            self._once(
                "folder",
                f"The run's folder {self.folder.path} is not there, so this process makes it anew."
                " If the run has another on other storage, send this one too, with `hub sync`.",
            )

    @contextlib.contextmanager
    def in_place(self) -> Iterator[RunFolder]:
        """The folder, for copying files into without the lock. Meanwhile the writer stays there."""
        with self.lock:
            self.mend()
            self.prepare()
            self._copying += 1
        try:
            yield self.folder
        finally:
            with self.lock:
                self._copying -= 1

    def mend(self) -> bool:
        """Put back a folder that was moved or deleted, and write what waits.

        Returns whether the journal has everything.
        """
        if self._is_displaced():
            with contextlib.suppress(OSError):  # It is tried again a second later.
                self._restore()
        if self.owner:
            self._others.open_new(self.segment.path)
        self.segment.drain()
        self._mark_unwritten(self.segment.unwritten())
        return not self.segment.unwritten()

    def tend(self) -> None:
        """The disk is asked without the lock, so that a slow one holds up no ``log``."""
        offset = self.segment.offset
        # A guest that has fallen silent leaves a finished run to be deleted.
        cares = self.owner or offset != self._tended_at or self.folder.journal.is_dir()
        self._tended_at = offset
        news = self.owner and self._others.may_be_more(self.folder.journal)
        if news or self.segment.unwritten() or self._marker or (cares and self._is_displaced()):
            with self.lock:
                self.mend()
        if self.owner and time.monotonic() - self._beat_at > HEARTBEAT_SECONDS - 1:
            self._beat_at = time.monotonic()
            Attempt(self.folder.journal, self.attempt).beat()
        self.segment.sync()

    def end(self, status: Status, at: float, patience: float) -> threading.Event:
        """Write the end record. Returns an event that is set once all is on the disk.

        It stays the main segment's last line: whatever follows is a guest's.
        """
        self.mend()
        main = self.segment
        self._mark_unwritten(0)  # The end has the count.
        self._become_guest()
        main.append(End(time=at, status=status, lost=main.lost))
        if main.waiting:
            self._save_waiting(main, status, patience)
        return keeper.submit(main.close)

    def forked(self) -> None:
        """Go on in a child process."""
        self.lock = threading.RLock()  # A thread that was not copied may hold the old one.
        self.disown()

    def disown(self) -> None:
        """Leave the attempt to others, without ending it."""
        self._marker = None
        self.segment.abandon()
        self._become_guest()

    def _mark_unwritten(self, count: int) -> None:
        """So that the run is not called delivered if this process dies before there is room."""
        earlier, self._marker = self._marker, None
        if count:
            size = 0 if self.segment.lost else self.segment.offset
            writer = self.segment.path.stem.partition(".")[2]
            attempt = Attempt(self.folder.journal, self.attempt)
            self._marker = attempt.mark(f"unwritten-{count}-{size}-{writer}")
        if earlier and earlier != self._marker:
            with contextlib.suppress(OSError):
                earlier.unlink()

    def _save_waiting(self, main: SegmentWriter, status: Status, patience: float) -> None:
        """The disk is full. The status goes in a file's name, and the data on another disk."""
        import tempfile

        deadline = time.monotonic() + patience
        if main.unwritten() - main.lost > 1:
            with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
                rescue = RunFolder(Path(tempfile.mkdtemp(prefix="hub-"), self.folder.path.name))
                on_failure.callback(shutil.rmtree, rescue.path.parent, ignore_errors=True)
                shutil.copytree(self.folder.journal, rescue.journal)
                self._make_folder(rescue)
                for cursor in self.folder.path.glob("delivery/*/cursor.json"):
                    copy = rescue.path / cursor.relative_to(self.folder.path)
                    if copy.parent.exists():
                        shutil.copy(cursor, copy)
                main.copy_to(rescue.path)
                self.rescue = rescue
                on_failure.pop_all()
            while not (self.rescue or main.drain()) and time.monotonic() < deadline:
                time.sleep(0.1)
        if not main.waiting:
            return
        unwritten = main.unwritten() - main.lost - 1
        Attempt(self.folder.journal, self.attempt).mark(f"{status}-{main.lost + unwritten}")
        if unwritten:
            fate = f"The whole journal is in {self.rescue.path}" if self.rescue else "They are lost"
            notices.warn(
                f"{unwritten:,} events could not be written to {self.folder.path}. {fate}."
            )

    def _is_displaced(self) -> bool:
        return self.segment.is_displaced() or (self.owner and not self.folder.exists())

    def _restore(self) -> None:
        moved = self.segment.moved_to()
        if moved and moved != self.segment.path.resolve() and RunFolder(moved.parents[1]).exists():
            shutil.copytree(
                moved.parents[1], self.folder.path, copy_function=disk.link, dirs_exist_ok=True
            )
        self._make_folder(self.folder)
        self._others.restore()
        self.segment.restore()
        self._once(
            "folder",
            f"The run's folder {self.folder.path} was moved or deleted. hub has made it anew, and"
            " the run goes on there.",
        )

    def _make_folder(self, folder: RunFolder) -> None:
        disk.make_folder(folder.journal)
        for relative, data in reversed(self.outline.items()):  # With the header last, it is whole.
            if not (path := folder.path / relative).exists():
                disk.make_folder(path.parent)
                disk.replace_file(path, data)

    def _become_guest(self) -> None:
        self.owner = False
        self._others.close()
        self.segment = self._new_segment()

    def _new_segment(self) -> SegmentWriter:
        name = MAIN if self.owner else self._guest_name()
        return SegmentWriter(self.folder.journal / f"{self.attempt}.{name}.jsonl", self.prepare)

    def _guest_name(self) -> str:
        return f"{os.getpid()}-{disk.token()}"
