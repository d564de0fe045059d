"""``Run``: what training code logs to."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from hub import events
from hub.capture.config import to_params
from hub.capture.values import to_key, to_text
from hub.errors import UsageError
from hub.events import AlertLevel, RunInfo, Status
from hub.hookspecs.tracker import Media
from hub.journal import files
from hub.journal.attempt_writer import AttemptWriter, Outline
from hub.journal.folder import RunFolder
from hub.journal.rank_writer import RankWriter
from hub.run.alerts import to_alert
from hub.run.media import log_row, make_event
from hub.run.recorder import Recorder
from hub.run.session import Session
from hub.run.status import failure_of, status_after


class Run:
    """One attempt of a run. ``hub.init`` makes it.

    It is safe in threads, and it survives fork and pickling: a copy in another process logs to the
    same run, but cannot finish it. On another rank than 0, it adds to the run of rank 0.
    """

    def __init__(self, session: Session) -> None:
        self.info = session.info
        self.id = session.info.id
        self.dir = Path(session.info.dir)
        self.trackers = [chosen.name for chosen in session.selection.chosen]
        """The names of the trackers that were chosen."""
        self.skipped = session.selection.skipped
        """The trackers that ``"all"`` left out, each with its reason and remedy."""
        self._session = session
        self._recorder = session.recorder
        self._values = session.values
        self._prefix = session.prefix

    def __repr__(self) -> str:
        return f"<Run {self.id!r} to {', '.join(self.trackers) or 'no tracker'}>"

    @property
    def is_open(self) -> bool:
        """Whether this process opened the run and has not finished it."""
        return self._session.is_open

    def log(
        self, values: Mapping[str, Any], step: int | None = None, *, prefix: str | None = None
    ) -> None:
        """Log numbers, texts and media. Once this returns, they survive a crash.

        Without ``step``, it is one more than the last. Nested dicts are flattened with ``/``.
        Media is a PIL image, a figure, a DataFrame, a ``Media``, an object such as ``wandb.Image``
        that a tracker plugin knows, or a list of these, logged as ``key/0``, ``key/1`` and so on.
        ``None`` is skipped, and any other value is dropped with one warning for its key.
        """
        if (recorder := self._recorder) is None:
            return
        if self._prefix:
            prefix = f"{self._prefix}/{str(prefix or '').strip('/')}"
        elif prefix is None and self._values.is_ready(values):
            recorder.log_ready(values, step)  # type: ignore[arg-type]
            return
        numbers, others = self._values.split(values, prefix)
        if others:
            log_row(self._session, recorder, numbers, others, step)
        else:
            recorder.log(numbers, {}, step)

    def log_params(self, mapping: object) -> None:
        """Add to the config, or change it. Takes all that ``hub.init`` takes as ``config``."""
        if self._recorder is not None and (params := to_params(mapping, self._session.once)):
            self._recorder.record(events.Params(time=time.time(), values=params))

    def log_text(self, key: str, value: str, step: int | None = None) -> None:
        """Log a text. Here and below, the step defaults to the last one."""

        def make(**fields: Any) -> events.Text:
            return events.Text(
                value=to_text(fields["key"], str(value), self._session.once), **fields
            )

        self._log_keyed(events.Text, key, step, make)

    def log_image(
        self, key: str, value: Any, step: int | None = None, *, caption: str | None = None
    ) -> None:
        """Log a PIL image, a matplotlib figure, a PNG, JPEG or GIF file, or an array or tensor.

        Arrays are HW, HWC or CHW, with floats from 0 to 1 or integers from 0 to 255. Here and
        below, a file is a path, its bytes, or an open file.
        """
        self._log_media(key, step, Media("image", value, {"caption": caption}))

    def log_table(
        self,
        key: str,
        value: Any,
        step: int | None = None,
        *,
        columns: Iterable[Any] | None = None,
        append: bool = False,
    ) -> None:
        """Log a DataFrame, a list of rows or of dicts, or a dict of columns. Cells may be images.

        ``columns`` names the cells of plain rows, and chooses among cells that have names. With
        ``append``, the rows follow those that the key has, and only they are written.
        """
        self._log_media(
            key, step, Media("table", value, {"columns": columns, "append": append or None})
        )

    def log_audio(
        self,
        key: str,
        value: Any,
        step: int | None = None,
        *,
        sample_rate: float | None = None,
        caption: str | None = None,
    ) -> None:
        """Log a WAV, FLAC, MP3 or Ogg file, or an array or tensor with its ``sample_rate``.

        Arrays hold floats from -1 to 1 or PCM integers. Channels, if any, come first or last.
        """
        self._log_media(
            key, step, Media("audio", value, {"sample_rate": sample_rate, "caption": caption})
        )

    def log_video(
        self,
        key: str,
        value: Any,
        step: int | None = None,
        *,
        fps: float | None = None,
        caption: str | None = None,
    ) -> None:
        """Log an MP4, WebM or GIF file, or frames, which need the extra ``media``.

        Frames are a list of images, or an array: THW, THWC, TCHW, or a batch of the last two.
        ``fps`` defaults to 4.
        """
        self._log_media(key, step, Media("video", value, {"fps": fps, "caption": caption}))

    def log_html(self, key: str, value: Any, step: int | None = None) -> None:
        """Log markup, a file, or an object with ``to_html`` or ``_repr_html_``."""
        self._log_media(key, step, Media("html", value))

    def log_histogram(
        self, key: str, value: Any, step: int | None = None, *, edges: Any = None
    ) -> None:
        """Log the distribution of the finite numbers in a sequence, array or tensor.

        With ``edges``, it is binned already, and ``value`` has the count between each two.
        """
        self._log_media(key, step, Media("histogram", value, {"edges": edges}))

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

        With ``copy=False`` it is read later from where it lies, and held back if it has changed.
        """
        subfolder = files.FILES if copy else None
        self._session.log_artifact(Path(path), name, kind, aliases, metadata, subfolder)

    def alert(self, title: str, text: str = "", level: AlertLevel = "warning") -> None:
        """Tell a person, through each tracker that can. ``level`` is info, warning or error.

        The journal keeps it, but only the live run sends it: no sync or import does.
        """
        if recorder := self._recorder:
            with self._session.dropping("alert", "alert"):
                recorder.record(to_alert(self._session, title, text, level, recorder.step))

    def flush(self, timeout: float | None = 30) -> bool:
        """Wait until every tracker has confirmed what was logged. Returns whether all did."""
        return self._session.flush(float("inf") if timeout is None else timeout)

    def links(self) -> dict[str, str]:
        """For each tracker that has opened the run so far, a URL or a command that shows it."""
        delivery = self._session.delivery
        return delivery.links() if delivery else {}

    def finish(self, status: Status | None = None) -> None:
        """End the run, and wait while delivery makes progress. Only the first call counts.

        Without ``status``, a call while an exception is under way, as in ``finally``, goes by that.
        """
        if status not in (None, "finished", "failed", "killed"):
            raise UsageError(f"A run ends as 'finished', 'failed' or 'killed', not {status!r}.")
        if wait := self._session.end(status or self._session.status_now()):
            wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        type_: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._session.failure = failure_of(error)
        self.finish(status_after(error) or self._session.default_status)

    def __reduce__(self) -> tuple[Any, ...]:
        """Checkpoints may hold this, so the first four arguments of ``_unpickle`` never change."""
        recorder, session = self._recorder, self._session
        if recorder is None:
            return _unpickle, (self.info, None, None, self.trackers)
        writer = recorder.writer
        make = writer.guest_factory() if isinstance(writer, RankWriter) else None
        more = writer.outline, session.rank, session.prefix, make
        return _unpickle, (self.info, writer.attempt, recorder.step, self.trackers, *more)

    def _log_media(self, key: str, step: int | None, media: Media) -> None:
        self._log_keyed(
            events.KINDS[media.kind], key, step, partial(make_event, self._session, media)
        )

    def _log_keyed(
        self, kind: type[events.Data], key: str, step: int | None, make: Callable[..., events.Data]
    ) -> None:
        """Record what ``make`` gives for a ``time``, ``step`` and ``key``, or warn of its error."""
        if recorder := self._recorder:
            step = recorder.step_or_last(step)
            with self._session.dropping(events.kind_of(kind), key):
                recorder.record(make(time=time.time(), step=step, key=to_key(key, self._prefix)))


_MOST_GUESTS = 32
_guests: dict[tuple[str, float], Recorder] = {}
"""One segment for a worker, however many of its tasks are sent the run."""


def _unpickle(
    info: RunInfo,
    attempt: str | None,
    step: int | None,
    trackers: list[str],
    outline: Outline | None = None,
    rank: int = 0,
    prefix: str = "",
    make: Callable[[], AttemptWriter] | None = None,
) -> Run:
    recorder = None
    if attempt is not None:
        make = make or partial(AttemptWriter, RunFolder(Path(info.dir)), attempt, outline)
        key = info.dir, info.start.time
        recorder = _guests.pop(key, None) or Recorder(make(), None)
        _guests[key] = recorder
        recorder.step = step
        if len(_guests) > _MOST_GUESTS:
            del _guests[next(iter(_guests))]
    run = Run(Session(info, recorder, rank=rank, prefix=prefix))
    run.trackers = trackers
    return run
