"""``RunRecord``: one run, as everyone reads it, from Python and from the command line."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from hub import notices
from hub.errors import JournalError, UsageError
from hub.events import (
    Console,
    Data,
    Event,
    Git,
    HasFile,
    Metrics,
    Status,
    Table,
    Text,
    Traceback,
    Versions,
    kind_of,
)
from hub.journal import files
from hub.journal.codec import Damaged
from hub.journal.folder import RunFolder
from hub.journal.ranks import RankView, rank_of
from hub.journal.tables import Rows
from hub.names import encodable, suggest
from hub.query import tables
from hub.query.contents import decode_params
from hub.query.index.history import HistoryIndex, Point
from hub.query.index.summary import Overview
from hub.query.points_frame import points_frame
from hub.query.summary import Summary

D = TypeVar("D", bound=Data)
K = TypeVar("K", Table, Text)


class RunRecord:
    """A run as its journal tells it. Each access reads anew, so a live run can be followed."""

    def __init__(self, path: Path | RunFolder) -> None:
        self.folder = path if isinstance(path, RunFolder) else RunFolder(path)
        self.dir = self.folder.path
        header = self.folder.header
        self.id = header.id
        self.project = header.project
        self.name = header.name
        self.group = header.group
        self.parent = header.parent
        self.tags = header.tags
        self.notes = header.notes
        self.created = header.created

    def __repr__(self) -> str:
        return f"<RunRecord {self.id!r} in {str(self.dir)!r}>"

    @property
    def status(self) -> Status:
        return self.folder.outcome().status

    @property
    def params(self) -> dict[str, Any]:
        """The latest value of each param. Nested configs are flattened with ``/``."""
        return decode_params(self._overview().params)

    @property
    def summary(self) -> dict[str, float]:
        """The latest value of each metric."""
        return self._overview().last

    @property
    def git(self) -> Git | None:
        """The commit that the latest attempt began with."""
        return self._checked_summary().parts.latest(Git)

    @property
    def versions(self) -> Versions | None:
        """Python and the packages of the latest attempt."""
        return self._checked_summary().parts.latest(Versions)

    @property
    def traceback(self) -> Traceback | None:
        """The exception that ended the latest attempt."""
        return self._checked_summary().parts.latest(Traceback)

    @property
    def console(self) -> str:
        """What all attempts printed, on both streams."""
        return "".join(event.text for event in (*self.logged(Console), *self.last_words()))

    def last_words(self) -> list[Console]:
        """The end of an output that is over its limit, while the journal does not have it."""
        return [event for each in self.folder.attempts()[-1:] for event in each.last_words()]

    def summarize(self) -> Summary:
        """All that is shown of the run. A later call reads only what was written since."""
        self._summary.refresh()
        return self._summary

    def describe(self) -> dict[str, Any]:
        """The fields with which every command's JSON for a run begins."""
        return self.folder.header.public_fields() | {"dir": encodable(str(self.dir))}

    def history(self, key: str, *, abandoned: bool = False, rank: int | None = None) -> list[Point]:
        """One metric's points in the order logged, with the ``abandoned`` ones if asked."""
        if not abandoned and rank is None:
            return self._history.points(key)
        rows = self.rows(abandoned=abandoned, rank=rank)
        return [Point(row.step, row.values[key], row.time) for row in rows if key in row.values]

    def rows(self, *, abandoned: bool = False, rank: int | None = None) -> Iterator[Metrics]:
        """The numbers of each ``log`` call."""
        events = self.events(abandoned=abandoned, rank=rank)
        return (event for event in events if type(event) is Metrics)

    def events(self, *, abandoned: bool = False, rank: int | None = None) -> Iterator[Event]:
        """What trackers get, or all that one ``rank`` logged, in order and in bounded memory."""
        view = RankView(self.folder)
        if rank is None:
            sizes = view.look()
        else:
            sizes = {name: n for name, n in self.folder.sizes().items() if rank_of(name) == rank}
        for _, event in view.events({}, sizes, abandoned=abandoned):
            if type(event) is Damaged:
                self._report(event)
            elif event is not None:
                yield event

    def logged(
        self,
        kind: type[D],
        key: str | None = None,
        *,
        abandoned: bool = False,
        rank: int | None = None,
    ) -> Iterator[D]:
        """The events of a kind such as ``hub.Image``, under one key or under all."""
        events = self.events(abandoned=abandoned, rank=rank)
        if not (abandoned or rank is not None or issubclass(Metrics, kind)):
            events = chain.from_iterable(self._history.events(kind))
        for event in events:
            if isinstance(event, kind) and key in (None, event.subject):
                yield event

    def with_files(self) -> Iterator[Any]:
        """The events of all kinds that point at a file or folder."""
        return chain.from_iterable(self._history.events(HasFile))

    def file(self, event: HasFile) -> Path:
        """Where an event's file is. Raises ``JournalError`` if it is gone, or is another by now."""
        try:
            path = files.locate(self.folder, event)
        except OSError as error:
            raise JournalError(f"Cannot read {event.path}: {error.strerror}.") from error
        if path is None:
            raise JournalError(f"{event.path} was deleted, since the trackers have it.")
        return path

    def text(self, key: str, step: int | None = None) -> str:
        """A key's latest text, or the latest as of ``step``."""
        return self._up_to(Text, key, step)[-1].value

    def table(self, key: str, step: int | None = None, *, abandoned: bool = False) -> Rows:
        """A key's table with all that was appended to it, at the end or as of ``step``."""
        return tables.join(map(self.file, self.table_parts(key, step, abandoned=abandoned)))

    def table_parts(
        self, key: str, step: int | None = None, *, abandoned: bool = False
    ) -> list[Table]:
        """The events whose rows make up ``table``: the last whole one, and those that append."""
        events = self._up_to(Table, key, step, abandoned=abandoned)
        start = max((at for at, event in enumerate(events) if not event.append), default=0)
        return events[start:]

    def to_pandas(self, *, abandoned: bool = False) -> Any:
        """A DataFrame with one row per point: ``step``, ``time``, ``key`` and ``value``."""
        return points_frame(self.rows(abandoned=abandoned))

    def _up_to(
        self, kind: type[K], key: str, step: int | None, *, abandoned: bool = False
    ) -> list[K]:
        found = list(self.logged(kind, key, abandoned=abandoned))
        if not found:
            known = list(dict.fromkeys(event.key for event in self.logged(kind)))
            names = ", ".join(known[:12]) + ", ..." * (len(known) > 12)
            raise UsageError(
                f"No {kind_of(kind)} {key!r}.{suggest(key, known)} Logged: {names or 'none'}."
            )
        if step is not None and step < (first := min(event.step for event in found)):
            raise UsageError(f"The {kind_of(kind)} {key!r} begins at step {first}, after {step}.")
        return [event for event in found if step is None or event.step <= step]

    def _overview(self) -> Overview:
        overview = self._summary.index.overview()
        for line in overview.damaged:
            self._report(line)
        return overview

    def _checked_summary(self) -> Summary:
        summary = self.summarize()
        for line in summary.first_damaged:
            self._report(line)
        return summary

    def _report(self, line: Damaged) -> None:
        self._once(
            (line.segment, line.offset),
            f"Passed over a damaged line, which ends at byte {line.offset} of"
            f" {self.folder.journal / line.segment}.",
        )

    @cached_property
    def _summary(self) -> Summary:
        return Summary(self.folder)

    @property
    def _history(self) -> HistoryIndex:
        return HistoryIndex(self.folder, self._report)

    @cached_property
    def _once(self) -> notices.Once:
        return notices.Once()
