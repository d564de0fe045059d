"""``hub export``."""

import csv
import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import lru_cache
from itertools import islice
from typing import Annotated, Any

import msgspec
import typer

from hub.capture.cells import CellImage
from hub.cli import keys, options, records
from hub.cli.screen import ascii_json
from hub.errors import UsageError
from hub.events import KINDS, Metrics
from hub.journal.codec import spell, to_json
from hub.journal.table_formats import cell_text, escape_formulas
from hub.names import printable, suggest
from hub.query.record import RunRecord
from hub.query.search import read_run


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


def export(
    run: Annotated[str, typer.Argument(metavar="RUN", help=options.RUN_HELP)],
    format: Annotated[
        Format,
        typer.Option(case_sensitive=False, help="A line per point, or an object per log call."),
    ] = Format.CSV,
    wide: Annotated[
        bool, typer.Option("--wide", help="CSV with a line per step and a column per metric.")
    ] = False,
    metric: options.Patterns = None,
    abandoned: Annotated[
        bool, typer.Option("--abandoned", help="Include rows that a resume abandoned.")
    ] = False,
    kind: Annotated[
        str, typer.Option(metavar="KIND", help=f"One of {', '.join(KINDS)}; or all, in JSON Lines.")
    ] = "metrics",
    table: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="This table's rows, with all that was appended."),
    ] = None,
    step: Annotated[
        int | None, typer.Option(metavar="N", help="The table as of this step.")
    ] = None,
) -> None:
    """Print a run's metrics, a table, or any other kind, as CSV or JSON Lines.

    \b
    hub export baseline > baseline.csv
    hub export baseline --wide -m 'eval/*'
    hub export baseline --format jsonl
    hub export baseline --table completions
    hub export baseline --kind system
    """
    if wide and format is Format.JSONL:
        raise UsageError(
            "--wide is for CSV. JSON Lines has a log call's metrics on one line anyway."
        )
    if kind not in (*KINDS, "all"):
        raise UsageError(
            f"No kind {kind!r}.{suggest(kind, KINDS)} There are: {', '.join(KINDS)}, all."
        )
    if kind == "all" and format is Format.CSV:
        raise UsageError("Kinds differ in their columns. Add --format jsonl to --kind all.")
    if table is not None and (kind != "metrics" or wide or metric):
        raise UsageError("--table does not go with --kind, --wide or --metric.")
    if wide and kind != "metrics":
        raise UsageError("--wide is for metrics.")
    if step is not None and table is None:
        raise UsageError("--step goes with --table.")
    record = read_run(run)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # A file does not depend on who exported it.
    if table is not None:
        _print(*records.of_table(record, table, step, abandoned=abandoned), format)
    elif kind != "metrics":
        long = format is Format.CSV
        _print(*records.of_kind(record, kind, metric or [], abandoned=abandoned, long=long), format)
    else:
        _metrics(record, format, metric, wide=wide, abandoned=abandoned)


def _print(columns: list[str], rows: Iterable[dict[str, Any]], format: Format) -> None:
    if format is Format.JSONL:
        for row in rows:
            print(ascii_json(row))
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_value(row.get(name)) for name in columns] for row in rows)


def _value(value: Any) -> object:
    """A text keeps its lines. A spreadsheet that splits at semicolons may begin a row at each."""
    if isinstance(value, CellImage):
        value = cell_text(value)
    if isinstance(value, dict | list | tuple):
        value = to_json(value)
    if isinstance(value, str):
        return "\n".join(map(_cell, value.split("\n")))
    return spell(value) if isinstance(value, float) else value


def _metrics(
    record: RunRecord, format: Format, metric: list[str] | None, *, wide: bool, abandoned: bool
) -> None:
    rows: Iterable[Metrics] = record.rows(abandoned=abandoned)
    chosen: list[str] = []
    if wide or metric:  # A first pass finds the keys, so that a mistake prints no half table.
        known: dict[str, float] = {}
        count = 0
        for row in rows:
            known |= row.values
            count += 1
        chosen = keys.select(known, metric) if metric else list(known)
        rows = _only(islice(record.rows(abandoned=abandoned), count), set(chosen))
    if format is Format.JSONL:
        for row in rows:
            print(ascii_json({"step": row.step, "time": row.time, "values": row.values}))
    else:
        lines = _wide(rows, chosen) if wide else _long(rows)
        csv.writer(sys.stdout, lineterminator="\n").writerows(lines)


def _only(rows: Iterable[Metrics], wanted: set[str]) -> Iterator[Metrics]:
    for row in rows:
        if values := {key: value for key, value in row.values.items() if key in wanted}:
            yield msgspec.structs.replace(row, values=values)


def _long(rows: Iterable[Metrics]) -> Iterator[Sequence[object]]:
    yield "step", "time", "key", "value"
    cell: Callable[[str], str] = lru_cache(maxsize=4096)(_cell)
    for row in rows:
        for key, value in row.values.items():
            yield row.step, row.time, cell(key), spell(value)


def _wide(rows: Iterable[Metrics], columns: Sequence[str]) -> Iterator[Sequence[object]]:
    titles = [
        f"{key} (metric)" if key in ("step", "time", "key") else _cell(key) for key in columns
    ]
    yield "step", "time", *titles
    for row in _merged(rows):
        yield (
            row.step,
            row.time,
            *(spell(row.values[k]) if k in row.values else "" for k in columns),
        )


def _merged(rows: Iterable[Metrics]) -> Iterator[Metrics]:
    """Calls in a row for one step share a line, unless a value would be overwritten."""
    held = None
    for row in rows:
        if held and held.step == row.step and held.values.keys().isdisjoint(row.values):
            held.values |= row.values
            continue
        if held:
            yield held
        held = row
    if held:
        yield held


def _cell(text: str) -> str:
    """Text that neither a terminal nor a spreadsheet acts on."""
    return escape_formulas(printable(text))
