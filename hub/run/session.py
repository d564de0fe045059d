"""What stands behind a ``Run``. hub's own code works with this, and users with the ``Run``."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hub import notices
from hub.capture.config import to_plain
from hub.capture.values import Values, to_key, to_label, to_names
from hub.delivery.live import LiveDelivery
from hub.discovery.selection import Selection
from hub.errors import UsageError, describe
from hub.events import Artifact, RunInfo, Status
from hub.journal import files
from hub.journal.destinations import Destination
from hub.names import encodable
from hub.query.backlog import Backlog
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
    ) -> None:
        self.info = info
        self.recorder = recorder
        self.delivery = delivery
        self.selection = selection or Selection()
        self.default_status: Status = "finished"
        self.opened_by: int | None = None
        """The id of the process that has the run open."""
        self.errors = Errors()
        self.once = notices.Once()
        # Its many warnings must not silence the others.
        self.values = Values(notices.Once(notices.warn if recorder else lambda _: None))
        self._dropped: defaultdict[str, notices.Once] = defaultdict(notices.Once)

    @property
    def is_open(self) -> bool:
        return self.opened_by == os.getpid()

    def status_now(self) -> Status:
        """How the run would end at this moment."""
        return self.errors.status() or self.default_status

    def end(self, status: Status) -> LiveDelivery | None:
        """The quick half of finishing. Returns what there is to wait for."""
        self.opened_by = None
        if not (self.recorder and self.recorder.end(status) and self.delivery):
            return None
        self.delivery.end(status)
        return self.delivery

    def flush(self, seconds: float) -> bool:
        """Wait for every tracker. Returns whether all have what was logged."""
        recorder = self.recorder
        if recorder is None:
            return True
        recorder.writer.segment.sync()
        if recorder.writer.owner and self.delivery:
            return recorder.flush_inline() & self.delivery.flush(seconds)
        # The couriers are another process's, or gone: only their cursors can tell.
        deadline = time.monotonic() + (0 if recorder.ended else seconds)
        sizes, destinations = recorder.folder.sizes(), Destination.all(recorder.folder)
        while True:
            backlogs = [Backlog.of(each.cursor(), sizes) for each in destinations]
            if not any(each.bytes_behind for each in backlogs) or time.monotonic() >= deadline:
                return all(each.delivered for each in backlogs)
            time.sleep(0.1)

    def wait_for(self, trackers: Collection[str]) -> None:
        """Wait for some trackers, for up to ``finish_timeout``."""
        if trackers and self.delivery:
            self.delivery.flush(self.delivery.timeout, trackers)

    def save_file(self, data: bytes, suffix: str) -> str:
        """Put a logged file in the run's folder. Returns the ``path`` for its event."""
        assert self.recorder is not None
        path = files.save(self.recorder.folder, data, suffix)
        self.recorder.writer.segment.sync_too(self.recorder.folder.path / path)
        return path

    def log_artifact(
        self,
        source: Path,
        name: str | None,
        kind: str,
        aliases: Iterable[str],
        metadata: Mapping[str, Any] | None,
        shelf: str | None,
        only: list[str] | None = None,
    ) -> Artifact | None:
        """Copy to ``shelf`` in the run's folder, or with none, point at the original."""
        if (recorder := self.recorder) is None:
            return None
        source = Path(os.path.abspath(source.expanduser()))
        if not (source.is_file() or source.is_dir()):
            raise UsageError(f"Cannot log {source}: there is no such file or folder.")
        artifact = Artifact(
            time=0,
            name=to_label(name or source.name),
            path=to_key(source),
            size=0,
            kind=to_label(kind),
            aliases=to_names(aliases, "aliases"),
            metadata=to_plain(metadata or {}, self.once),
            only=only,
        )
        if shelf is None and artifact.path != encodable(str(source)):
            shelf = files.FILES  # The path holds a secret, and masked it would lead nowhere.
        with self.dropping("artifact", artifact.name):
            if shelf is None:
                artifact.size, artifact.modified = files.measure(source)
            else:
                artifact.path, artifact.size = files.copy_in(recorder.folder, source, shelf)
                if shelf == files.FILES:
                    recorder.writer.segment.sync_too(recorder.folder.path / artifact.path)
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
