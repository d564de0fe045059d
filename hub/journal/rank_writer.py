"""Writes what a rank other than 0 logs, in the one run of its job."""

import contextlib
import os
import shutil
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from hub import notices
from hub.errors import JournalError
from hub.events import Start, Status
from hub.journal import disk
from hub.journal.attempt import CRASHED, Attempt
from hub.journal.attempt_writer import AttemptWriter
from hub.journal.files import FILES
from hub.journal.folder import Header, RunFolder
from hub.journal.keeper import keeper
from hub.processes import Process

JOIN_SECONDS = 5.0
"""How long a rank that is done waits for rank 0's run to show up."""

Finder = Callable[[], tuple[RunFolder, str] | None]
"""Gives the folder and attempt that rank 0 has opened, if it can be seen by now."""


class RankWriter(AttemptWriter):
    """A guest that may be ahead of its host, or may never see its folder.

    Until ``find`` succeeds, it writes in a run folder of its own, which it then moves out of.
    Nothing is made before the first event.
    """

    def __init__(self, root: Path, header: Header, start: Start, rank: int, find: Finder) -> None:
        self.rank = rank
        self.joined = False
        self._root, self._header, self._start, self._find = root, header, start, find
        self._own: AttemptWriter | None = None
        super().__init__(RunFolder.of(root, header.id), "")

    def guest_factory(self) -> Callable[[], AttemptWriter]:
        """Makes a writer for another process of this rank. It can be pickled."""
        return partial(RankWriter, self._root, self._header, self._start, self.rank, self._find)

    def has_folder(self) -> bool:
        return bool(self.joined or self._own or self._join())

    def is_in_live_run(self) -> bool:
        return self.has_folder() and super().is_in_live_run()

    def prepare(self) -> None:
        if not self.has_folder():
            self._make_own_folder()
        super().prepare()

    def mend(self) -> bool:
        if self._own and not self._copying:
            with contextlib.suppress(OSError):
                self._join()
        return super().mend() and not self._own

    def tend(self) -> None:
        if self._own:
            with self.lock:
                self.mend()
        super().tend()

    def end(self, status: Status, at: float, patience: float) -> threading.Event:
        deadline = time.monotonic() + min(patience, JOIN_SECONDS)
        while not self.mend() and time.monotonic() < deadline:
            time.sleep(0.1)
        if status == "failed" and (self.joined or (not self._own and self._join())):
            Attempt(self.folder.journal, self.attempt).mark(CRASHED)
        if lost := self.segment.unwritten():
            notices.warn(f"{lost:,} events could not be written to {self.folder.path}.")
        if self._own and self._own.owner:
            self._own.end(status, at, 0)
            notices.warn(
                f"Rank {self.rank} cannot see the run of rank 0, so what it logged is in"
                f" {self.folder.path}. For one run, put HUB_DIR on shared storage."
            )
        return keeper.submit(self.segment.sync)

    def forked(self) -> None:
        if self._own:
            self._own.forked()
        super().forked()

    def _join(self) -> bool:
        if (found := self._find()) is None:
            return False
        own, (folder, attempt) = self.folder, found
        path = self._path_in(folder, attempt)
        if self._own:
            for each in own.path.glob(f"{FILES}/*"):
                disk.make_folder(folder.path / FILES)
                each.rename(folder.path / FILES / each.name)
            with contextlib.suppress(FileNotFoundError):  # Only a file was copied so far.
                self.segment.path.rename(path)
        self.segment.reopen(path)
        self.folder, self.attempt, self.joined = folder, attempt, True
        self.remember_outline()
        if self._own:
            self._own.disown()  # Or it would put its folder back.
            self._own = None
            if all(len(each.segments) == 1 for each in own.attempts()):
                shutil.rmtree(own.path, ignore_errors=True)
        return True

    def _make_own_folder(self) -> None:
        header, process = self._header, Process.here()
        id = f"{header.id}-rank{self.rank}-{disk.token(4)}"
        self.folder = RunFolder.of(self._root, id)
        try:
            header = replace(header, id=id, name=f"{header.name} rank {self.rank}")
            self.folder.create(header, resume=False)
        except JournalError as error:
            raise OSError(None, str(error)) from error
        start = replace(self._start, pid=process.pid, process_start=process.started, from_step=None)
        self._own = AttemptWriter.begin(self.folder, start)
        self.attempt, self.outline = self._own.attempt, self._own.outline
        self.segment.reopen(self._path_in(self.folder, self.attempt))

    def _path_in(self, folder: RunFolder, attempt: str) -> Path:
        return folder.journal / f"{attempt}.{self.segment.path.name.partition('.')[2]}"

    def _guest_name(self) -> str:
        return f"rank{self.rank}-{os.getpid()}-{disk.token()}"
