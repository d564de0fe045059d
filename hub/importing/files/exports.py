"""What ``hub export`` prints of events and tables, and its JSON Lines."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby, islice
from pathlib import Path, PurePath
from typing import Any

import msgspec

from hub.capture.cells import Cell, CellImage
from hub.errors import SourceError
from hub.events import KINDS, Artifact, Diff, HasFile, Metrics, Table, kind_of
from hub.hookspecs.source import (
    Damage,
    LeftOut,
    SourceArtifact,
    SourceDiff,
    SourceItem,
    SourceMedia,
)
from hub.hookspecs.tracker import Media
from hub.importing.files.options import Options, remedy
from hub.importing.files.rows import row_items, to_time
from hub.importing.files.text import json_lines
from hub.importing.untrusted import copy_within, read_within
from hub.journal.codec import from_json
from hub.journal.folder import HEADER
from hub.journal.tables import Rows

_ROWS_AT_ONCE = 10_000


def refuse_many_runs(names: Iterable[str]) -> None:
    """Read as one run, their points would be mixed up."""
    if list(islice(names, 2)) == ["run_id", "run_name"]:
        raise SourceError("it is an export of many runs. Export each run to a file of its own")


class Exported:
    """Makes the events of one export."""

    def __init__(self, path: Path, options: Options) -> None:
        self._path, self._run_dir = path, options.run_dir

    def item(self, kind: str, fields: dict[str, Any], line: int) -> SourceItem:
        if kind not in KINDS:
            return LeftOut("events of a kind that this hub does not know")
        try:
            event: Any = msgspec.convert(fields, KINDS[kind], strict=False)
        except msgspec.ValidationError as error:
            return Damage(f"Line {line:,} is no {kind}: {error}.")
        if isinstance(event, Artifact):
            return SourceArtifact(
                name=event.name,
                time=event.time,
                fetch=lambda into: copy_within(*self._locate(event), into),
                size=event.size,
                kind=event.kind,
                aliases=event.aliases,
                metadata=event.metadata,
            )
        if isinstance(event, Diff):
            return SourceDiff(event.time, lambda: read_within(*self._locate(event)))
        if hasattr(event, "path"):
            return SourceMedia(kind, event.key, event.step, event.time, partial(self._load, event))
        return event  # type: ignore[no-any-return]

    def _load(self, event: Any) -> Media:
        data = read_within(*self._locate(event))
        if isinstance(event, Table):
            return _table(msgspec.convert(from_json(data), Rows), append=event.append)
        kind: Any = kind_of(event)
        return Media(kind, data, {"caption": getattr(event, "caption", None)})

    def _locate(self, event: HasFile) -> tuple[Path, str]:
        """Only among a run's own files, and unless the user names that run, only nearby."""
        parts = PurePath(event.path).parts
        for at in (at for at, part in enumerate(parts[:-1]) if part == "files"):
            run = Path(self._run_dir or PurePath(*parts[:at])).expanduser().resolve()
            near = self._run_dir or run.is_relative_to(self._path.parent)
            relative = str(PurePath(*parts[at + 1 :]))
            if near and (run / HEADER).is_file() and (run / "files" / relative).exists():
                return run / "files", relative
        raise SourceError(
            f"{event.path} is in no run's folder beside the export."
            f" To name that folder, {remedy('run_dir', 'FOLDER')}"
        )


def read_json_lines(path: Path, options: Options) -> Iterator[SourceItem]:
    """A line is an event, a row of metrics, or a step and values side by side."""
    lines = json_lines(path, options.encoding)
    if options.table:
        yield from table_items(options.table, lines)
        return
    exported, step_field = Exported(path, options), options.step or "step"
    for each in lines:
        if isinstance(each, Damage):
            yield each
            continue
        number, fields = each
        fields = fields if isinstance(fields, dict) else {}
        refuse_many_runs(fields)
        if isinstance(kind := fields.get("event"), str) and "time" in fields:
            yield exported.item(kind, fields, number)
        elif fields.keys() == {"step", "time", "values"}:
            yield exported.item(kind_of(Metrics), fields, number)
        elif type(step := fields.pop(step_field, None)) is int:
            if time := to_time(fields.get("time")):
                del fields["time"]
            yield from row_items(step, time or 0, fields)
        else:
            yield Damage(
                f"Line {number:,} has no {step_field!r}. To name the field that counts the steps,"
                f" {remedy('step', 'NAME')}."
            )


def table_items(key: str, lines: Iterable[tuple[int, Any] | Damage]) -> Iterator[SourceItem]:
    """A line's first field is the step that it was logged at."""

    def step_of(line: tuple[int, Any] | Damage) -> int | None:
        fields = None if isinstance(line, Damage) else line[1]
        step = next(iter(fields.values()), None) if isinstance(fields, dict) else None
        return step if type(step) is int else None

    append = False
    for step, group in groupby(lines, step_of):
        while chunk := list(islice(group, _ROWS_AT_ONCE)):
            whole = [line for line in chunk if not isinstance(line, Damage)]
            yield from (line for line in chunk if isinstance(line, Damage))
            if step is None:
                yield from (Damage(f"Line {number:,} begins with no step.") for number, _ in whole)
            else:
                load = partial(_table_of, [fields for _, fields in whole], append=append)
                yield SourceMedia(kind_of(Table), key, step, 0, load)
                append = True


def _table_of(lines: list[dict[str, Any]], *, append: bool) -> Media:
    columns = list(dict.fromkeys(name for fields in lines for name in fields))[1:]
    rows = [[fields.get(name) for name in columns] for fields in lines]
    return _table(msgspec.convert({"columns": columns, "rows": rows}, Rows), append=append)


def _table(table: Rows, *, append: bool) -> Media:
    def loggable(cell: Cell) -> object:
        if isinstance(cell, CellImage):
            return Media("image", cell.data, {"caption": cell.caption})
        return cell

    rows = [list(map(loggable, row)) for row in table.rows]
    return Media("table", rows, {"columns": table.columns, "append": append})
