"""Runs the recorders of one attempt, away from the training thread."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Collection

from msgspec.structs import replace

from hub import notices
from hub.errors import describe
from hub.events import Captured, Console, Diff, Git, System, Traceback, Versions, kind_of
from hub.journal import disk, files
from hub.journal.attempt import Attempt
from hub.journal.attempt_writer import AttemptWriter
from hub.journal.codec import encode
from hub.recording import streams
from hub.recording.console import ConsoleRecorder
from hub.recording.git import Repository, places_of_script
from hub.recording.system import Sampler, pauses
from hub.recording.versions import read_versions

CONSOLE_SECONDS = 0.2
"""What was printed longer ago than this survives a kill."""
END_OF_CONSOLE_SECONDS = 1.0
"""The same, once the output is over its limit."""
STARTING_SECONDS = 2.0
"""The end of a run waits for git and the versions only until the run is this old."""
DIRTY_SECONDS = 0.3
"""The same for whether the repository is dirty, on a machine that is not busy."""
LAST_SAMPLE_SECONDS = 1.0


class Recording:
    """What one process records by itself in one attempt.

    ``write`` is called with the writer's lock, from any thread. ``end`` waits for no thread that
    needs that lock, since it may be called by a signal handler that has interrupted ``log``.
    """

    def __init__(
        self,
        parts: Collection[str],
        writer: AttemptWriter,
        write: Callable[[Captured], None],
        rank: int = 0,
    ) -> None:
        self._kinds = {
            kind
            for kind in (Console, Diff, Git, System, Traceback, Versions)
            if kind_of(kind) in parts
        }
        self._writer = writer
        self._write = write
        self._rank = rank
        self._ending = threading.Event()
        self._ended = False
        self._ready: deque[Captured | bytes] = deque()
        """Events, and the patch, that wait for the lock."""
        self._began = time.monotonic()
        self._sampled, self._described = threading.Event(), threading.Event()
        self._identified = threading.Event()
        self._patience = STARTING_SECONDS
        self._head: Git | None = None
        """Until it is known whether the repository is dirty."""
        self._repository = Repository(places_of_script())
        self._console = ConsoleRecorder() if Console in self._kinds else None
        self._start("console", self._follow_console, {Console})
        self._start("system", self._sample, {System}, self._sampled)
        self._start(
            "provenance", self._describe, {Git, Diff, Versions}, self._identified, self._described
        )

    def flush(self) -> None:
        """Write what is ready, such as the lines that were printed."""
        with self._writer.lock:
            if self._console and not self._ended:
                self._ready += self._console.collect()
            self._write_ready()

    def end(self, failure: Traceback | None) -> None:
        """Write the rest. Nothing is written afterwards."""
        self._ending.set()
        try:
            self._identified.wait(self._began + STARTING_SECONDS - time.monotonic())
            self._described.wait(self._began + self._patience - time.monotonic())
            self._sampled.wait(LAST_SAMPLE_SECONDS)
        finally:
            self._repository.cancel()
            with self._writer.lock:
                self._publish_head(None)
                if self._console and not self._ended:
                    self._ready += self._console.stop()
                self._write_ready()
                if failure and Traceback in self._kinds and not self._ended:
                    self._write_failure(failure)
                self._ended = True
                self._save_end_of_console([])

    def _start(
        self,
        name: str,
        work: Callable[[], None],
        kinds: Collection[type[Captured]],
        *done: threading.Event,
    ) -> None:
        def contained() -> None:
            try:
                work()
            except Exception as error:  # Whatever it was, it must not end in the user's stderr.
                notices.warn(f"Stopped recording the {name}: {describe(error)}")
            finally:
                for event in done:
                    event.set()
            self.flush()

        with contextlib.suppress(RuntimeError):  # No thread is to be had.
            if not self._kinds.isdisjoint(kinds):
                threading.Thread(target=contained, name=f"hub-{name}", daemon=True).start()
                return
        for event in done:
            event.set()

    def _follow_console(self) -> None:
        console = self._console
        assert console is not None
        saved: Console | None = None
        due = 0.0
        while not self._ending.wait(CONSOLE_SECONDS):
            streams.keep_listening()
            with self._writer.lock:
                console.tick()
                self.flush()
                is_due = console.end and console.end[-1] is not saved and time.monotonic() > due
                end = list(console.end) if is_due else []
            if end:
                saved, due = end[-1], time.monotonic() + END_OF_CONSOLE_SECONDS
                self._save_end_of_console(end)
        if self._ended:  # The file may have been written once more.
            self._save_end_of_console([])

    def _save_end_of_console(self, events: list[Console]) -> None:
        """A journal only grows, so until the end these lines lie in a file beside it."""
        if not (self._console and self._console.end):
            return
        path = Attempt(self._writer.folder.journal, self._writer.attempt).end_of_console()
        with contextlib.suppress(OSError):
            if events:
                disk.replace_file(path, b"".join(map(encode, events)))
            else:
                path.unlink()

    def _sample(self) -> None:
        sampler = Sampler(self._writer.folder.path.parent, f"rank_{self._rank}/" * bool(self._rank))
        for pause in pauses():
            is_last = self._ending.wait(pause)
            self._ready.append(sampler.sample())
            if is_last:
                return
            self.flush()

    def _describe(self) -> None:
        if Versions in self._kinds:
            self._ready.append(read_versions())
        if self._kinds.isdisjoint({Git, Diff}) or not (head := self._repository.head()):
            return
        self._head = head if Git in self._kinds else None
        # A busy machine has slowed these quick calls too. A huge repository slows only the next.
        if Diff not in self._kinds:
            taken = time.monotonic() - self._began
            self._patience = min(STARTING_SECONDS, DIRTY_SECONDS + 5 * taken)
        self._identified.set()
        self._publish_head(dirty := self._repository.is_dirty())
        if dirty and Diff in self._kinds and (patch := self._repository.patch()):
            self._ready.append(patch)

    def _publish_head(self, dirty: bool | None) -> None:
        head, self._head = self._head, None
        if head:
            self._ready.append(replace(head, dirty=dirty))

    def _write_ready(self) -> None:
        # Another process's run may be out of sight, or over and delivered.
        if self._ready and (self._ended or not self._writer.is_in_live_run()):
            self._ready.clear()
        while self._ready:
            if not isinstance(item := self._ready.popleft(), bytes):
                self._write(item)
            elif self._writer.segment.put_file(path := files.new_name(".patch"), item):
                self._write(Diff(time=time.time(), path=path))

    def _write_failure(self, failure: Traceback) -> None:
        if self._writer.has_folder():
            self._write(replace(failure, time=time.time(), rank=self._rank))
