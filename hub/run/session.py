"""What stands behind a ``Run``. hub's own code works with this, and users with the ``Run``."""

import contextlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hub import notices
from hub.capture.config import to_plain
from hub.capture.values import Values, to_key, to_label, to_names
from hub.delivery.guests import deliver_late, wait_for_cursors
from hub.delivery.live import LiveDelivery
from hub.discovery.converters import Converters
from hub.discovery.selection import Selection
from hub.errors import JournalError, UsageError, describe
from hub.events import Artifact, RunInfo, Status, Traceback
from hub.journal import files
from hub.journal.keeper import keeper
from hub.journal.uploads import UPLOADS
from hub.names import encodable
from hub.recording.attempt import Recording
from hub.run.recorder import Recorder
from hub.run.status import Errors


class Session:
    """One process's part in one attempt of a run.

    Only the attempt's owner has a ``delivery``. Without a ``recorder``, nothing is recorded.
    """

    def __init__(
        self,
        info: RunInfo,
        recorder: Recorder | None,
        delivery: LiveDelivery | None = None,
        selection: Selection | None = None,
        *,
        rank: int = 0,
        records: bool = True,
        prefix: str = "",
        timeout: float = 0.0,
    ) -> None:
        self.info = info
        self.recorder = recorder if records else None
        self._ender = recorder
        """A rank that records nothing still tells of its crash."""
        self.delivery = delivery
        self.selection = selection or Selection()
        self.rank = rank
        self.prefix = prefix
        """What goes before the keys that users log, under ``ranks="all"``."""
        self.timeout = timeout
        self.default_status: Status = "finished"
        self.given_up: Status | None = None
        """How the script has ended the trainer's native run, if badly. It overrules "finished"."""
        self.opened_by: int | None = None
        """The id of the process that has the run open."""
        self.errors = Errors()
        self.failure: Traceback | None = None
        """The exception that ends the run, if hub was handed it."""
        self.recording: Recording | None = None
        self.before_end: list[Callable[[], object]] = []
        """Called while the run still takes events."""
        self.after_end: list[Callable[[Status], None]] = []
        """Called once the trackers have been waited for."""
        self.once = notices.Once()
        self.convert = Converters(self.selection)
        # Its many warnings must not silence the others.
        self.values = Values(
            notices.Once(notices.warn if self.recorder else lambda _: None), self.convert
        )
        self._dropped: defaultdict[str, notices.Once] = defaultdict(notices.Once)

    @property
    def is_open(self) -> bool:
        return self.opened_by == os.getpid()

    def record_by_itself(self, parts: Collection[str]) -> None:
        if parts and (recorder := self.recorder):
            self.recording = Recording(parts, recorder.writer, recorder.record_captured, self.rank)

    def through(self, recorder: Recorder, prefix: str) -> "Session":
        """A view that logs through another recorder, and cannot end the run."""
        prefix = "/".join(filter(None, (self.prefix, prefix.strip("/"))))
        view = Session(self.info, recorder, None, self.selection, rank=self.rank, prefix=prefix)
        view._ender = None
        return view

    def status_now(self) -> Status:
        """How the run would end at this moment."""
        return self.errors.status() or self.default_status

    def end(self, status: Status) -> Callable[[], None] | None:
        """The quick half of finishing. Returns the other half, which waits."""
        if status == "finished":
            status = self.given_up or status
        if self.is_open and (recording := self.recording):
            # Cut short by Ctrl-C, this leaves the run open, for the exit hook to end.
            recording.end(None if status == "finished" else self.failure or self.errors.failure())
        was_open, self.opened_by = self.is_open, None
        recorder = self._ender
        if not (recorder and (recorder.writer.owner or (was_open and self.rank))):
            return None
        with recorder.writer.lock:
            if recorder.ended:  # Another thread was faster.
                return None
            for call in self.before_end:
                call()
            on_disk = recorder.end(status, self.timeout)
        if self.delivery:
            self.delivery.end(status, recorder.writer.rescue)

        def wait() -> None:
            if self.delivery:
                self.delivery.wait()
                with contextlib.suppress(ImportError):  # hub may be upgraded under a long training.
                    from hub.query.latest import remember_latest  # `import hub` would feel it.

                    remember_latest(recorder.writer.folder)
            elif recorder.writer.segment.offset or status == "failed":
                deliver_late(recorder.writer.folder, recorder.writer.attempt, self.timeout)
            for call in self.after_end:
                call(status)
            on_disk.wait(self.timeout)

        return wait

    def flush(self, seconds: float) -> bool:
        """Wait for every tracker. Returns whether all have what was logged."""
        if self.is_open and self.recording:
            self.recording.flush()
        recorder = self.recorder
        if recorder is None or (self.rank and not recorder.writer.segment.offset):
            return True
        writer, deadline = recorder.writer, time.monotonic() + seconds
        with writer.lock:
            whole = writer.mend()
        on_disk = keeper.submit(writer.segment.sync)
        whole &= recorder.flush_inline()
        if writer.owner and self.delivery:
            confirmed = self.delivery.flush(seconds)
        else:
            confirmed = wait_for_cursors(writer.folder, 0 if recorder.ended else seconds)
        on_disk.wait(min(max(0.0, deadline - time.monotonic()), threading.TIMEOUT_MAX))
        return whole and confirmed

    def wait_for(self, trackers: Collection[str]) -> None:
        """Wait for some trackers, for up to ``finish_timeout``."""
        if trackers and self.delivery:
            self.delivery.flush(self.timeout, trackers)

    def save_file(self, data: bytes, suffix: str) -> str:
        """Put a logged file in the run's folder. Returns the ``path`` for its event."""
        assert self.recorder is not None
        path = files.new_name(suffix)
        with self.recorder.writer.lock:
            if not self.recorder.writer.segment.put_file(path, data):
                raise JournalError("the disk is full")
        return path

    def log_artifact(
        self,
        source: Path,
        name: str | None,
        kind: str,
        aliases: Iterable[str],
        metadata: Mapping[str, Any] | None,
        subfolder: str | None,
        only: list[str] | None = None,
    ) -> Artifact | None:
        """Copy to ``subfolder`` in the run's folder, or with none, point at the original."""
        if (recorder := self.recorder) is None:
            return None
        source = Path(os.path.abspath(source.expanduser()))
        if not (source.is_file() or source.is_dir() or self.rank):  # Only rank 0 may have it.
            raise UsageError(f"Cannot log {source}: there is no such file or folder.")
        artifact = Artifact(
            time=0,
            name=to_key(
                to_label(name or source.name), self.prefix if subfolder != UPLOADS else None
            ),
            path=to_key(source),
            size=0,
            kind=to_label(kind),
            aliases=to_names(aliases, "aliases"),
            metadata=to_plain(metadata or {}, self.once),
            only=only,
        )
        if not (can_point := artifact.path == encodable(str(source))):
            # The path holds a secret, and masked it would lead nowhere.
            subfolder = subfolder or files.FILES
        if not source.exists():
            return None
        with self.dropping("artifact", artifact.name), recorder.writer.in_place() as folder:
            try:
                if subfolder is not None:
                    artifact.path, artifact.size = files.copy_in(folder, source, subfolder)
            except (JournalError, OSError) as error:
                if subfolder != files.FILES or not can_point:
                    raise
                subfolder, cause = None, describe(error).rstrip(".")
                self.once(
                    ("uncopied", artifact.name),
                    f"The artifact {artifact.name!r} is not copied: {cause}. It is sent from where"
                    " it lies, so leave it unchanged for now.",
                )
            if subfolder is None:
                artifact.size, artifact.modified = files.measure(source)
            elif subfolder == files.FILES:
                recorder.writer.segment.sync_too(folder.path / artifact.path)
            artifact.time = time.time()
            recorder.record(artifact)
            return artifact
        return None

    @contextlib.contextmanager
    def dropping(self, kind: str, key: object) -> Iterator[None]:
        """A value that cannot be stored is not worth the training that made it."""
        try:
            yield
        except Exception as error:  # A foreign object may raise anything.
            name = str(key)[:100]
            self._dropped[kind](
                name, f"Dropped the {kind} {name!r}: {describe(error).rstrip('.')}."
            )
