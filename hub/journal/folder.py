"""A run's folder: its header, its attempts, and their events in order."""

import codecs
import heapq
import os
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from hub.errors import JournalError, RunExistsError
from hub.events import Edits, Event, Metrics, Offsets, RunInfo, Start, Stepped, Time
from hub.journal import disk
from hub.journal.attempt import FILE_NAME, Attempt, Outcome
from hub.journal.codec import UNREADABLE
from hub.journal.edits import NO_EDITS, read_edits
from hub.journal.reader import complete_size, read_backwards, read_segment
from hub.names import file_name

FORMAT = 1
HEADER = "run.json"

_decode_fields = msgspec.json.Decoder(dict[str, Any]).decode


class Header(msgspec.Struct, kw_only=True, frozen=True):
    """``run.json``."""

    format: int = FORMAT
    id: str
    project: str
    name: str
    created: Time
    group: str | None = None
    parent: str | None = None
    tags: list[str] = []
    notes: str | None = None
    origins: dict[str, list[str]] = {}
    """For a tracker, the stores that had the run's data before hub did."""
    followed: list[Time] = []
    """When SDKs' runs began that hub mirrored. An attempt begins only with their first data."""

    def with_edits(self, edits: Edits) -> "Header":
        if edits is NO_EDITS:
            return self
        tags = [t for t in dict.fromkeys([*self.tags, *edits.added]) if t not in edits.removed]
        return msgspec.structs.replace(self, name=edits.name or self.name, tags=tags)

    def public_fields(self) -> dict[str, Any]:
        """Those that describe the run, without hub's own bookkeeping."""
        fields = msgspec.structs.asdict(self)
        del fields["format"], fields["origins"], fields["followed"]
        return fields

    def to_info(self, folder: Path, start: Start, *, resumed: bool) -> RunInfo:
        edits = read_edits(folder)
        fields = self.with_edits(edits).public_fields()
        return RunInfo(**fields, dir=str(folder), start=start, resumed=resumed, edits=edits)


class RunFolder:
    """One run on disk. Apart from the header, each call reads anew."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def journal(self) -> Path:
        return self.path / "journal"

    @classmethod
    def of(cls, root: Path, id: str) -> "RunFolder":
        """Where the run with this id is, or would be."""
        return cls(root / file_name(id))

    def exists(self) -> bool:
        return os.path.isfile(self.path / HEADER)

    def create(self, header: Header, *, resume: bool, durable: bool = True) -> None:
        """Make the folder, or on a resume bring its header up to date."""
        try:
            disk.make_folder(self.path)
            try:
                self.journal.mkdir(disk.FOLDER_MODE)  # Of two racing processes, one wins here.
            except FileExistsError:
                if not resume:
                    raise self.exists_error(header.id) from None
            # Fields that a later version added are kept.
            fields = (self._read_header() if self.exists() else {}) | msgspec.to_builtins(header)
            text = msgspec.json.format(msgspec.json.encode(fields))
            disk.replace_file(self.path / HEADER, text + b"\n")
        except OSError as error:
            raise JournalError(
                f"Cannot create the run's folder {self.path}: {error.strerror}."
                " Set HUB_DIR, or pass dir=, to a folder that can be written."
            ) from None
        if durable:
            disk.sync_to_disk(self.path / HEADER)

    def exists_error(self, id: str) -> RunExistsError:
        return RunExistsError(
            f"The run {id!r} exists, in {self.path}. Pass resume=True to go on with it,"
            " or choose another id."
        )

    @cached_property
    def header(self) -> Header:
        """With the name and tags that ``hub rename`` and ``hub tag`` have given it."""
        try:
            return msgspec.convert(self._read_header(), Header).with_edits(read_edits(self.path))
        except msgspec.ValidationError as error:
            raise self._damaged(error) from None

    def _read_header(self) -> dict[str, Any]:
        try:
            text = disk.read_file(f"{self.path}/{HEADER}").removeprefix(codecs.BOM_UTF8)
            fields = _decode_fields(text)
        except (OSError, *UNREADABLE) as error:
            raise self._damaged(error) from None
        version = fields.get("format")
        if isinstance(version, int) and version > FORMAT:
            raise JournalError(
                f"{self.path} has journal format {version}, and this hub reads up to {FORMAT}."
                " Upgrade hub-core."
            )
        return fields

    def _damaged(self, error: Exception) -> JournalError:
        return JournalError(
            f"Cannot read {self.path / HEADER}: {error}. Restore it, or write one with"
            " format, id, project, name and created; the journal beside it is untouched."
        )

    def info(self) -> RunInfo:
        attempts = self.attempts()
        start = attempts[-1].start if attempts else None
        start = start or Start(time=self.header.created, host="", pid=0, process_start=0)
        resumed = len(attempts) > 1 or start.resumed
        return self.header.to_info(self.path, start, resumed=resumed)

    def attempts(self) -> list[Attempt]:
        """Oldest first, as they stand now."""
        attempts: dict[str, Attempt] = {}
        journal = self.journal
        try:
            with os.scandir(journal) as entries:
                names = sorted(e.name for e in entries if e.is_file(follow_symlinks=False))
        except FileNotFoundError:
            return []
        for match in filter(None, map(FILE_NAME.fullmatch, names)):
            id, writer, marker = match.groups()
            attempt = attempts.get(id) or attempts.setdefault(id, Attempt(journal, id))
            if writer:
                attempt.segments.append(journal / match[0])
            else:
                attempt.markers.append(marker)
        return [attempt for attempt in attempts.values() if attempt.segments]

    def outcome(self) -> Outcome:
        """That of the latest attempt."""
        if not (attempts := self.attempts()):
            return Outcome("", "killed", self.header.created)
        outcome = attempts[-1].outcome()
        lost = sum(end.lost for attempt in attempts[:-1] if (end := attempt.end()))
        lost += sum(attempt.unwritten() for attempt in attempts)
        return outcome._replace(lost=outcome.lost + lost) if lost else outcome

    def sizes(self) -> Offsets:
        """The end of the journal, not counting torn lines."""
        return {path.name: complete_size(path) for a in self.attempts() for path in a.segments}

    def events(
        self, after: Mapping[str, int] | None = None, until: Mapping[str, int] | None = None
    ) -> Iterator[tuple[Event, bool]]:
        """Each event in order, and whether a later attempt abandoned it.

        With ``until``, only the segments that it names are read, and only so far.
        """
        after = after or {}
        for attempt, limit in self._with_limits():
            read = partial(read_segment, among=len(attempt.segments))
            readers = [
                read(path, after.get(path.name, 0), until[path.name] if until else None)
                for path in attempt.segments
                if until is None or path.name in until
            ]
            merged = heapq.merge(*readers, key=attrgetter("time"))
            for event in readers[0] if len(readers) == 1 else merged:
                yield event, limit is not None and isinstance(event, Stepped) and event.step > limit

    def last_step(self, besides: str | None = None) -> int | None:
        """Where the run stands: the furthest that a process of its latest attempt has got.

        A worker counts from where it was forked, so the latest event need not tell.
        """
        for attempt, limit in reversed(self._with_limits()):
            steps = [_last_step(path, limit) for path in attempt.segments if attempt.id != besides]
            if known := [step for step in steps if step is not None]:
                return max(known)
        return None

    def resumes(self) -> list[tuple[str, int | None]]:
        """Each attempt's id and ``from_step``. While these stay, nothing more is abandoned."""
        return [(each.id, each.start.from_step if each.start else None) for each in self.attempts()]

    def _with_limits(self) -> list[tuple[Attempt, int | None]]:
        """Each attempt, with the last of its steps that no later attempt abandoned."""
        limit: int | None = None
        pairs = []
        for index, attempt in reversed(list(enumerate(self.attempts()))):
            pairs.append((attempt, limit))
            if index and attempt.start and (step := attempt.start.from_step) is not None:
                limit = step if limit is None else min(limit, step)
        return pairs[::-1]


class AttemptFolder(RunFolder):
    """A run's folder as if it had only one attempt, whatever came before or has begun since."""

    def __init__(self, path: Path, attempt: str) -> None:
        super().__init__(path)
        self._attempt = attempt

    def attempts(self) -> list[Attempt]:
        return [each for each in super().attempts() if each.id == self._attempt]


def _last_step(segment: Path, limit: int | None) -> int | None:
    """Of its last row: a text or an image may be given an earlier step."""
    steps = (
        event
        for event in read_backwards(segment, containing=b'"step"')
        if isinstance(event, Stepped) and (limit is None or event.step <= limit)
    )
    highest = None
    for event in steps:
        highest = event.step if highest is None else max(highest, event.step)
        if isinstance(event, Metrics):
            break
    return highest
