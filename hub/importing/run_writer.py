"""Adds to a run's journal what a source has and the journal lacks."""

import contextlib
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from hub.capture.config import to_plain
from hub.capture.contents import check_size
from hub.capture.secrets import mask_arguments, mask_text
from hub.capture.values import to_label, to_names
from hub.errors import JournalError, SourceError, describe
from hub.events import (
    Artifact,
    Data,
    Diff,
    HasValues,
    Metrics,
    PartChoices,
    Start,
    Status,
    Table,
    kind_of,
)
from hub.hookspecs.source import (
    Damage,
    LeftOut,
    Restart,
    SourceArtifact,
    SourceDiff,
    SourceItem,
    SourceMedia,
    SourceRun,
)
from hub.importing.cleaning import Cleaner
from hub.importing.tally import Tally, marks_of, step_mark
from hub.journal import files
from hub.journal.attempt_writer import AttemptWriter
from hub.journal.folder import RunFolder
from hub.names import encodable
from hub.notices import Once
from hub.processes import Process
from hub.run.media import make_event
from hub.run.recorder import Recorder
from hub.run.session import Session

ROWS_AT_ONCE = 2_000
_RESTARTS = ("start", "")
_MOST_PROBLEMS = 20


class RunWriter:
    """One import of one run. The journal alone says what is new, so an interrupted one goes on."""

    def __init__(
        self,
        folder: RunFolder,
        source: str,
        run: SourceRun,
        capture: PartChoices,
        *,
        artifacts: bool,
    ) -> None:
        self.added: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()
        self.problems: list[str] = []
        self.complete = True
        """False if reading again might bring more."""
        self._folder, self._source, self._run = folder, source, run
        self._capture, self._wants_artifacts = capture, artifacts
        self._clean = Cleaner(folder.header.created, self._leave_out)
        self._origin = (source,)
        self._known = Tally()
        self._sizes: dict[tuple[str, ...], set[int]] = {}
        self._lengths: dict[str, int] = {}
        self._session: Session | None = None
        self._rows: list[Metrics] = []
        self._latest = folder.header.created
        for event, _ in folder.events():
            self._remember(event)

    def write(self, items: Iterable[SourceItem]) -> None:
        """Whatever is raised, the run is left whole up to there, and as ``killed``."""
        try:
            for item in items:
                if type(item) is Metrics:
                    self._rows.append(item)
                elif type(item) is list:
                    self._rows += item
                else:
                    self._write_rows()
                    self._take(item)
                if len(self._rows) >= ROWS_AT_ONCE:
                    self._write_rows()
            self._write_rows()
        except BaseException as error:
            try:
                if isinstance(error, Exception):
                    self._write_rows()
            finally:
                self._end("killed", self._latest)
            raise
        status = self._run.status
        if not self._folder.attempts() or self._folder.outcome().status != status:
            self._writer(self._latest)
        self._end(status, self._clean.time(self._run.ended) if self._run.ended else self._latest)

    def _remember(self, event: object) -> None:
        if isinstance(event, Artifact):
            self._sizes.setdefault((event.name, *event.aliases), set()).add(event.size)
        elif isinstance(event, Data):
            self._latest = max(self._latest, event.time)
            if isinstance(event, Table):
                self._lengths[event.key] = event.rows
            for series, mark in marks_of(event):
                self._known.add(series, mark)
        elif isinstance(event, Start) and event.from_step is not None:
            self._known.add(_RESTARTS, step_mark(event.from_step))

    def _take(self, item: SourceItem) -> None:
        if isinstance(item, LeftOut):
            self._leave_out(item)
        elif isinstance(item, Damage):
            self._note_problem(item.message)
        elif isinstance(item, Restart):
            self._restart(item)
        elif isinstance(item, SourceMedia):
            with self._leaving_out(f"The {item.kind} {item.key!r}"):
                self._take_media(item)
        elif isinstance(item, SourceArtifact):
            with self._leaving_out(f"The {item.kind} {item.name!r}"):
                self._fetch(item)
        elif isinstance(item, SourceDiff):
            with self._leaving_out("The patch"):
                self._take_diff(item)
        elif not isinstance(item, Data):
            raise TypeError(f"hub_read_run cannot yield a {type(item).__name__}")
        elif (event := self._clean.event(item)) and (event := self._new_part(event)):
            self._append(event)

    @contextlib.contextmanager
    def _leaving_out(self, what: str) -> Iterator[None]:
        try:
            yield
        except JournalError:
            raise
        except Exception as error:  # The plugin boundary. The run's other data is good.
            self.complete = False
            self._note_problem(f"{what} is left out: {describe(error)}")

    def _write_rows(self) -> None:
        given, self._rows = self._rows, []
        for start in range(0, len(given), ROWS_AT_ONCE):
            rows = self._clean.rows(given[start : start + ROWS_AT_ONCE])
            if self._known:
                rows = [row for row in map(self._new_part, rows) if isinstance(row, Metrics)]
            if rows:
                origin = self._origin
                for row in rows:
                    row.origin = origin
                writer = self._writer(rows[0].time)
                with writer.lock:
                    writer.segment.append(rows[-1], rows[:-1])
                self.added[kind_of(Metrics)] += sum(map(len, map(attrgetter("values"), rows)))
                self._written(max(map(attrgetter("time"), rows)))

    def _new_part(self, event: Data) -> Data | None:
        new = [
            key for (kind, key), mark in marks_of(event) if not self._known.take((kind, key), mark)
        ]
        if new and isinstance(event, HasValues) and len(new) < len(event.values):
            return replace(event, values={key: event.values[key] for key in new})
        return event if new else None

    def _take_media(self, item: SourceMedia) -> None:
        key, time = self._clean.key(item.key), self._clean.time(item.time)
        if key is None or not self._clean.fits(item.step):
            return
        is_known = self._known.take((item.kind, key), step_mark(item.step))
        if item.grows and item.rows and key in self._lengths:
            is_known = item.rows() == self._lengths[key]
        if not is_known:
            media = item.load()
            if isinstance(media.value, str):  # `Run` would take it for a path, and read that.
                media = replace(media, value=encodable(media.value).encode())
            self._writer(time)
            assert self._session is not None
            self._append(make_event(self._session, media, time=time, step=item.step, key=key))

    def _take_diff(self, item: SourceDiff) -> None:
        if not self._known.take((kind_of(Diff), ""), 0):
            check_size(len(patch := item.load()))
            masked = mask_text(patch.decode(errors="surrogateescape"))
            self._writer(time := self._clean.time(item.time))
            assert self._session is not None
            path = self._session.save_file(masked.encode(errors="surrogateescape"), ".patch")
            self._append(Diff(time=time, path=path))

    def _fetch(self, item: SourceArtifact) -> None:
        name, aliases = to_label(item.name), to_names(item.aliases, "aliases")
        if sizes := self._sizes.get((name, *aliases)):
            now = item.size() if callable(item.size) else item.size
            if now is None or now in sizes:
                return
        if not self._wants_artifacts:
            self._leave_out(LeftOut("artifacts, which --artifacts would bring"))
            return
        staging = Path(tempfile.mkdtemp(prefix=".fetching-", dir=self._folder.path)).resolve()
        try:
            path = item.fetch(staging)
            linked = any(each.is_symlink() for each in staging.rglob("*"))
            if linked or not path.resolve().is_relative_to(staging):
                raise SourceError("it leads out of its folder")
            relative, size = files.move_in(self._folder, path)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        self._append(
            Artifact(
                time=self._clean.time(item.time),
                name=name,
                path=relative,
                size=size,
                kind=to_label(item.kind),
                aliases=aliases,
                metadata=to_plain(item.metadata, Once()),
            )
        )

    def _restart(self, restart: Restart) -> None:
        if not self._clean.fits(restart.step):
            return
        has_steps = self._known or self.added.keys() - {"params"}
        if self._known.take(_RESTARTS, step_mark(restart.step)) or not has_steps:
            return
        self._end("killed", self._latest)
        self._writer(self._clean.time(restart.time), restart.step)

    def _append(self, event: Data) -> None:
        event.origin, event.segment, event.offset = self._origin, "", 0
        writer = self._writer(event.time)
        with writer.lock:
            writer.append(event)
        self.added[kind_of(event)] += len(event.values) if isinstance(event, HasValues) else 1
        self._written(event.time)

    def _written(self, time: float) -> None:
        self._latest = max(self._latest, time)
        if self._writer(time).segment.waiting:
            raise JournalError(f"Cannot write to {self._folder.path}. Make room, and import again.")

    def _writer(self, time: float, from_step: int | None = None) -> AttemptWriter:
        """That of the present attempt. One that begins now does so as of ``time``."""
        if self._session is None:
            folder = self._folder
            resumed = bool(folder.attempts())
            start = Process.here().start_event(
                time=time if resumed else folder.header.created,
                resumed=resumed,
                from_step=from_step,
                command=mask_arguments(map(encodable, self._run.command)),
                capture=self._capture,
                source=f"{self._source}: {mask_text(encodable(self._run.store))}",
            )
            info = folder.header.to_info(folder.path, start, resumed=resumed)
            self._session = Session(info, Recorder(AttemptWriter.begin(folder, start), None))
        assert self._session.recorder is not None
        return self._session.recorder.writer

    def _end(self, status: Status, time: float) -> None:
        session, self._session = self._session, None
        if session and session.recorder:
            with session.recorder.writer.lock:
                session.recorder.writer.end(status, time, 0)

    def _leave_out(self, item: LeftOut) -> None:
        self.left_out[mask_text(encodable(item.what))] += item.count

    def _note_problem(self, message: str) -> None:
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(mask_text(encodable(message)))
        else:
            self._leave_out(LeftOut("further parts that cannot be read"))
