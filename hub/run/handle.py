"""``Run``: what training code logs to."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from hub import notices
from hub.capture import media
from hub.capture.config import to_params, to_plain
from hub.capture.values import Values, to_key, to_names, to_text
from hub.delivery.live import LiveDelivery
from hub.discovery.selection import Selection
from hub.errors import UsageError, describe
from hub.events import Artifact, Image, Params, RunInfo, Status, Text
from hub.journal import files
from hub.journal.folder import RunFolder
from hub.journal.routes import Route, covers
from hub.run import registry
from hub.run.recorder import Recorder


class Run:
    """One attempt of a run. ``hub.init`` makes it.

    It is safe in threads, and it survives fork and pickling: a copy in another process logs to the
    same run, but cannot finish it. On other ranks than 0, every call does nothing.
    """

    def __init__(
        self,
        info: RunInfo,
        recorder: Recorder | None,
        delivery: LiveDelivery | None = None,
        selection: Selection | None = None,
    ) -> None:
        selection = selection or Selection()
        self.info = info
        self.id = info.id
        self.dir = Path(info.dir)
        self.trackers = [chosen.name for chosen in selection.chosen]
        """The names of the trackers that were chosen."""
        self.skipped = selection.skipped
        """The trackers that ``"all"`` left out, each with its reason and remedy."""
        self.default_status: Status = "finished"
        """How the run ends if neither an exception nor ``finish`` says otherwise."""
        self._recorder = recorder
        self._delivery = delivery
        self._selection = selection
        self._once = notices.Once()
        self._dropped: defaultdict[str, notices.Once] = defaultdict(notices.Once)
        self._values = Values(notices.Once())  # Its many warnings must not silence the others.

    def __repr__(self) -> str:
        return f"<Run {self.id!r} to {', '.join(self.trackers) or 'no tracker'}>"

    @property
    def is_open(self) -> bool:
        """Whether this process opened the run and has not finished it."""
        return self in registry.open_runs()

    def log(
        self, values: Mapping[str, Any], step: int | None = None, *, prefix: str | None = None
    ) -> None:
        """Log numbers, and strings as text. Once this returns, they survive a crash.

        Without ``step``, it is one more than the last. Nested dicts are flattened with ``/``,
        ``None`` is skipped, and any other value is dropped with one warning for its key.
        """
        if self._recorder is not None:
            numbers, texts = self._values.split(values, prefix)
            self._recorder.log(numbers, texts, step)

    def log_params(self, mapping: object) -> None:
        """Add to the config, or change it. Takes all that ``hub.init`` takes as ``config``."""
        if self._recorder is not None and (params := to_params(mapping, self._once)):
            self._recorder.record(Params(time=time.time(), values=params))

    def log_text(self, key: str, value: str, step: int | None = None) -> None:
        """Log a text. Here and below, the step defaults to the last one."""
        if recorder := self._recorder:
            step = recorder.step_or_last(step)
            with self._dropping("text", key):
                name = to_key(key)
                text = to_text(name, str(value), self._once)
                recorder.record(Text(time=time.time(), step=step, key=name, value=text))

    def log_image(self, key: str, value: Any, step: int | None = None) -> None:
        """Log a PIL image, a matplotlib figure, a file's path, or an array or tensor.

        Arrays are HW, HWC or CHW, with floats from 0 to 1 or integers from 0 to 255.
        """
        if recorder := self._recorder:
            step = recorder.step_or_last(step)
            with self._dropping("image", key):
                name, path = to_key(key), files.save_image(recorder.folder, *media.to_image(value))
                recorder.writer.sync_too(self.dir / path)
                recorder.record(Image(time=time.time(), step=step, key=name, path=path))

    def log_histogram(self, key: str, value: Any, step: int | None = None) -> None:
        """Log the distribution of the finite numbers in a sequence, array or tensor."""
        if recorder := self._recorder:
            step = recorder.step_or_last(step)
            with self._dropping("histogram", key):
                recorder.record(media.to_histogram(to_key(key), value, step, time.time()))

    def log_artifact(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        kind: str = "file",
        aliases: Iterable[str] = (),
        metadata: Mapping[str, Any] | None = None,
        copy: bool = True,
    ) -> None:
        """Log a file or folder, copying it into the run's folder before returning.

        With ``copy=False`` it is read later from where it lies, and skipped if it has changed.
        """
        shelf = files.FILES if copy else None
        self._log_artifact(Path(path), name, kind, aliases, metadata, shelf)

    def flush(self, timeout: float | None = 30) -> bool:
        """Wait until every tracker has confirmed what was logged. Returns whether all did."""
        recorder = self._recorder
        if recorder is None:
            return True
        seconds = float("inf") if timeout is None else timeout
        recorder.writer.sync()
        if recorder.owner and self._delivery:
            return recorder.flush_inline() & self._delivery.flush(seconds)
        # The couriers are another process's, or gone: only their cursors can tell.
        deadline = time.monotonic() + (0 if recorder.ended else seconds)
        sizes, routes = recorder.folder.sizes(), Route.all(recorder.folder)
        while not all(covers(route.cursor().offsets, sizes) for route in routes):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.1)
        return True

    def links(self) -> dict[str, str]:
        """For each tracker that has opened the run so far, a URL or a command that shows it."""
        return self._delivery.links() if self._delivery else {}

    def finish(self, status: Status | None = None) -> None:
        """End the run, and wait while delivery makes progress. Only the first call counts.

        Without ``status``, a call while an exception is under way, as in ``finally``, goes by that.
        """
        if status not in (None, "finished", "failed", "killed"):
            raise UsageError(f"A run ends as 'finished', 'failed' or 'killed', not {status!r}.")
        if delivery := self._end(status or registry.status_now(self)):
            delivery.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        type_: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.finish(registry.status_after(error) or self.default_status)

    def __reduce__(self) -> tuple[Any, ...]:
        recorder = self._recorder
        attempt, step = (recorder.attempt, recorder.step) if recorder else (None, None)
        return _unpickle, (self.info, attempt, step, self.trackers)

    def _end(self, status: Status | None) -> LiveDelivery | None:
        """The quick half of ``finish``. Returns what there is to wait for."""
        status = status or self.default_status
        registry.remove(self)
        if not (self._recorder and self._recorder.end(status) and self._delivery):
            return None
        self._delivery.end(status)
        return self._delivery

    def _log_artifact(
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
        if (recorder := self._recorder) is None:
            return None
        source = Path(os.path.abspath(source.expanduser()))
        if not (source.is_file() or source.is_dir()):
            raise UsageError(f"Cannot log {source}: there is no such file or folder.")
        artifact = Artifact(
            time=0,
            name=to_key(name or source.name),
            path=to_key(source),
            size=0,
            kind=to_key(kind),
            aliases=to_names(aliases, "aliases"),
            metadata=to_plain(metadata or {}, self._once),
            only=only,
        )
        with self._dropping("artifact", artifact.name):
            if shelf is None:
                artifact.size, artifact.modified = files.measure(source)
            else:
                artifact.path, artifact.size = files.copy_in(recorder.folder, source, shelf)
                if shelf == files.FILES:
                    recorder.writer.sync_too(self.dir / artifact.path)
            artifact.time = time.time()
            recorder.record(artifact)
            return artifact
        return None

    @contextlib.contextmanager
    def _dropping(self, kind: str, key: object) -> Iterator[None]:
        """A value that cannot be stored is not worth the training that made it."""
        try:
            yield
        except Exception as error:  # A foreign object may raise anything.
            name = str(key)[:100]
            self._dropped[kind](
                name, f"Dropped the {kind} {name!r}: {describe(error).rstrip('.')}."
            )


def _unpickle(info: RunInfo, attempt: str | None, step: int | None, trackers: list[str]) -> Run:
    if attempt is None:
        return Run(info, None)
    recorder = _guest(info.dir, attempt)
    recorder.step = step
    run = Run(info, recorder)
    run.trackers = trackers
    return run


@lru_cache(maxsize=32)
def _guest(folder: str, attempt: str) -> Recorder:
    """One segment for a worker, however many of its tasks are sent the run."""
    return Recorder(RunFolder(Path(folder)), attempt, None, owner=False)
