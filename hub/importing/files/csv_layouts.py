"""What a CSV file's columns mean: Lightning's ``metrics.csv``, and each form of ``hub export``."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from hub import limits
from hub.errors import SourceError
from hub.events import KINDS, Data, HasValues, Metrics, Text, kind_of
from hub.hookspecs.source import Damage, LeftOut, SourceItem
from hub.importing.files.csv_file import CsvFile
from hub.importing.files.exports import Exported, refuse_many_runs, table_items
from hub.importing.files.options import Options, remedy
from hub.importing.files.rows import row_items, to_time, usual_names, without_repeated_epochs
from hub.importing.files.text import parse_json
from hub.journal.table_formats import unescape_formulas
from hub.names import made_unique, shortened

_STEP_COLUMNS = ("step", "Step", "global_step", "_step")
_LONG = {"step", "time", "key", "value"}
_WHOLE = re.compile(r"\s*(-?\d{1,30})(?:[.,]0{1,2})?\s*")
_RETITLED = re.compile(r"\A(step|time|key) \(metric\)\Z")
_CONSTANTS = {"": None, "true": True, "false": False}


def read_csv(path: Path, options: Options) -> Iterator[SourceItem]:
    file = CsvFile(path, options)
    kinds = sorted(kind for kind, cls in KINDS.items() if _columns(cls) == set(file.columns))
    if not file.columns:
        return iter(())
    refuse_many_runs(file.columns)
    if options.table:
        names = made_unique(file.columns)
        lines = (
            row
            if isinstance(row, Damage)
            else (row[0], {name: _guess(file, c) for name, c in zip(names, row[1], strict=True)})
            for row in file.rows
        )
        return table_items(options.table, lines)
    if options.kind and options.kind not in kinds:
        raise SourceError(f"it lacks the columns that hub export gives the kind {options.kind!r}")
    if set(file.columns) == _LONG and options.kind != kind_of(Text):
        return _merged(_each_row(file, _long(file)))
    if len(kinds) > 1 and not options.kind:
        raise SourceError(
            f"its columns fit the kinds {', '.join(kinds)}. Say which: {remedy('kind', kinds[0])}"
        )
    if kinds:
        return _merged(_each_row(file, _events(file, options.kind or kinds[0], path, options)))
    return _wide(file, options)


Reader = Callable[[int, list[str]], Iterable[SourceItem]]


def _each_row(file: CsvFile, read: Reader) -> Iterator[SourceItem]:
    for row in file.rows:
        try:
            yield from [row] if isinstance(row, Damage) else read(*row)
        except ValueError as error:
            assert not isinstance(row, Damage)
            yield Damage(f"Line {row[0]:,} is left out: {error}.")


def _wide(file: CsvFile, options: Options) -> Iterator[SourceItem]:
    """A column for each key. A file with times is an export, whose keys are hub's already."""
    columns = made_unique(file.columns)
    wanted = [options.step] if options.step else _STEP_COLUMNS
    if "logged_step" in columns[:1]:
        raise SourceError(f"it is a table. To give its key, {remedy('table', 'KEY')}")
    if (step_at := next((columns.index(name) for name in wanted if name in columns), None)) is None:
        raise SourceError(
            f"it has no column {wanted[0]!r}, only {shortened(repr(columns), 160)}. To name the one"
            f" that counts the steps, {remedy('step', 'NAME')}; if they are split wrongly,"
            f" {remedy('separator', 'CHARACTER')}"
        )
    time_at = columns.index("time") if "time" in columns else None
    if time_at is not None and not any(_time(file, cells[time_at]) for cells in file.sample):
        time_at = None
    names = (
        usual_names(columns) if time_at is None else {c: _RETITLED.sub(r"\1", c) for c in columns}
    )
    keyed = [
        (at, names[column])
        for at, column in enumerate(columns)
        if at not in (step_at, time_at) and file.columns[at]
    ]

    def read(line: int, cells: list[str]) -> Iterator[SourceItem]:
        step, values = _step(cells[step_at]), {}
        for at, key in keyed:
            try:
                if cell := cells[at]:
                    values[key] = _value(file, cell)
            except ValueError as error:
                yield Damage(f"Line {line:,} lacks {key!r}: {error}.")
        yield from row_items(step, 0 if time_at is None else _time(file, cells[time_at]), values)

    items = _each_row(file, read)
    yield from without_repeated_epochs(items) if time_at is None else items
    if unnamed := file.columns.count(""):
        yield LeftOut("columns without a name", unnamed)


def _long(file: CsvFile) -> Reader:
    """A line for each point."""
    places = [file.columns.index(name) for name in ("step", "time", "key", "value")]

    def read(line: int, cells: list[str]) -> Iterable[SourceItem]:
        step, time, key, value = (cells[at] for at in places)
        values = {unescape_formulas(key): _value(file, value)} if value else {}
        return row_items(_step(step), _time(file, time), values)

    return read


def _events(file: CsvFile, kind: str, path: Path, options: Options) -> Reader:
    """A line for each event, or for each value of one that has several."""
    cls, exported = KINDS[kind], Exported(path, options)
    types = {field.name: field.type for field in msgspec.structs.fields(cls)} | {"key": str}

    def read(line: int, cells: list[str]) -> Iterator[SourceItem]:
        fields: dict[str, Any] = {}
        for name, cell in zip(file.columns, cells, strict=True):
            if types.get(name) is str:
                fields[name] = unescape_formulas(cell)
            elif types.get(name) == str | None:
                fields[name] = unescape_formulas(cell) or None
            else:
                fields[name] = _guess(file, cell, structures=True)
        if issubclass(cls, HasValues):
            fields["values"] = {fields.pop("key"): fields.pop("value")}
        yield exported.item(kind, fields, line)

    return read


def _merged(items: Iterable[SourceItem]) -> Iterator[SourceItem]:
    """The lines of one call are one event again."""
    held: Any = None
    for item in items:
        if (
            isinstance(item, Data)
            and isinstance(item, HasValues)
            and type(item) is type(held)
            and (item.time, getattr(item, "step", 0)) == (held.time, getattr(held, "step", 0))
            and held.values.keys().isdisjoint(item.values)
            and len(held.values) < limits.KEYS_PER_CALL
        ):
            held.values |= item.values
            continue
        if held is not None:
            yield held
        held = item
    if held is not None:
        yield held


def _columns(kind: type[Data]) -> set[str]:
    if issubclass(kind, HasValues):
        return _LONG if issubclass(kind, Metrics) else _LONG - {"step"}
    return {"time", *kind.__struct_fields__} - ({*Data.__struct_fields__} - {"time"})


def _step(cell: str) -> int:
    """``1.000`` may be a thousand, but pandas writes ``1.0``."""
    if not (found := _WHOLE.fullmatch(cell)):
        raise ValueError(f"its step {shortened(cell, 40)!r} is no plain whole number")
    return int(found[1])


def _time(file: CsvFile, cell: str) -> float:
    with contextlib.suppress(ValueError):
        return to_time(file.number(cell) or cell) or 0
    return 0


def _value(file: CsvFile, cell: str) -> float | str:
    return unescape_formulas(cell) if (number := file.number(cell)) is None else number


def _guess(file: CsvFile, cell: str, *, structures: bool = False) -> Any:
    """For a cell that may have been of any type."""
    if cell.lower() in _CONSTANTS:
        return _CONSTANTS[cell.lower()]
    with contextlib.suppress(ValueError):
        if structures and cell.startswith(("[", "{")):
            return parse_json(unescape_formulas(cell))
        return int(cell) if re.fullmatch(r"-?\d+", cell) else _value(file, cell)
    return unescape_formulas(cell)
