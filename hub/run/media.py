"""Makes the events for tables and media, and saves their files."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from hub import events
from hub.capture import bins
from hub.capture.audio import to_audio
from hub.capture.cells import to_cell
from hub.capture.contents import File, check_size
from hub.capture.images import to_image
from hub.capture.media import described
from hub.capture.pages import to_page
from hub.capture.tables import to_grid
from hub.capture.values import Others, to_text
from hub.capture.video import to_video
from hub.errors import UsageError
from hub.hookspecs.tracker import Media
from hub.journal.tables import Rows, encode_table
from hub.run.recorder import Recorder
from hub.run.session import Session


def log_row(
    session: Session,
    recorder: Recorder,
    numbers: dict[str, float],
    others: Others,
    step: int | None,
) -> None:
    """Record the values of one ``log`` call, all at one step."""
    texts, made = {}, []
    for key, value in others.items():
        if isinstance(value, str):
            texts[key] = value
        else:
            with session.dropping(value.kind, key):
                made.append(make_event(session, value, time=time.time(), step=0, key=key))
    if not made:
        recorder.log(numbers, texts, step)
        return
    with recorder.writer.lock:  # Only now, lest other threads wait while a video is encoded.
        recorder.log({}, {}, step)
        step = recorder.step or 0
        for event in made:
            event.step = step
        recorder.record(*made)  # Ahead of the numbers, on which Ray Tune may end the process.
        recorder.log(numbers, texts, step)


def make_event(session: Session, media: Media, **fields: Any) -> events.Stepped:
    """``fields`` are the event's time, step and key. Raises for a value that cannot be stored."""
    value = media.value
    arguments = {name: given for name, given in media.arguments.items() if given is not None}
    if inner := described(value, session.convert):
        if inner.kind != media.kind:
            raise UsageError(f"this {type(value).__name__} is for log_{inner.kind}")
        value, arguments = inner.value, {**inner.arguments, **arguments}
    make: Callable[..., events.Stepped] = getattr(_Maker(session, fields), media.kind)
    return make(value, **arguments)


class _Maker:
    """Has a method for each kind of ``Media``, with the arguments of its method in ``Run``."""

    def __init__(self, session: Session, fields: dict[str, Any]) -> None:
        self._session = session
        self._fields = fields
        self._key: str = fields["key"]

    def image(self, value: Any, caption: object = None) -> events.Image:
        path = self._save(to_image(value))
        return events.Image(path=path, caption=self._caption(caption), **self._fields)

    def audio(
        self, value: Any, sample_rate: float | None = None, caption: object = None
    ) -> events.Audio:
        path = self._save(to_audio(value, sample_rate))
        return events.Audio(path=path, caption=self._caption(caption), **self._fields)

    def video(self, value: Any, fps: float | None = None, caption: object = None) -> events.Video:
        path = self._save(to_video(value, fps))
        return events.Video(path=path, caption=self._caption(caption), **self._fields)

    def html(self, value: Any) -> events.Html:
        return events.Html(path=self._save(to_page(value)), **self._fields)

    def table(
        self, value: Any, columns: Iterable[Any] | None = None, append: bool = False
    ) -> events.Table:
        def warn(problem: str) -> None:
            subject = "table", self._key, tuple(problem.split()[:2])
            self._session.once(subject, f"The table {self._key!r} {problem}.")

        names, given = to_grid(value, columns, warn)
        convert = self._session.convert
        rows = [[to_cell(cell, convert, warn) for cell in row] for row in given]
        path = self._save((encode_table(Rows(names, rows)), ".table.json"))
        return events.Table(path=path, rows=len(rows), append=bool(append), **self._fields)

    def histogram(self, value: Any, edges: Any = None) -> events.Histogram:
        if edges is None:
            return bins.of_numbers(value, **self._fields)
        return bins.of_counts(value, edges, **self._fields)

    def _save(self, file: File) -> str:
        check_size(len(file[0]))
        return self._session.save_file(*file)

    def _caption(self, caption: object) -> str | None:
        return None if caption is None else to_text(self._key, str(caption), self._session.once)
