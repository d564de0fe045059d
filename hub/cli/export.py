"""``hub export``."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from hub.cli import options, records, writers
from hub.cli.filters import Runs, choose, with_filters
from hub.cli.points import Points
from hub.cli.writers import Format, Sheet
from hub.errors import UsageError
from hub.events import KINDS, Table
from hub.names import suggest
from hub.query.fields import Field, Fields
from hub.query.latest import Latest
from hub.query.record import RunRecord
from hub.query.runs_table import column, runs_table
from hub.query.search import read_run
from hub.query.selection import Filters


@with_filters
def export(
    filters: Filters,
    runs: Runs = None,
    format: Annotated[
        Format | None,
        typer.Option(case_sensitive=False, help="Default: by the suffix of --output, or csv."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")
    ] = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="A line per run, with its params and metrics.")
    ] = False,
    wide: Annotated[
        bool, typer.Option("--wide", help="A line per step and a column per metric.")
    ] = False,
    metric: options.Patterns = None,
    param: options.Params = None,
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
    """Print runs' metrics, summaries, tables or other kinds as CSV, JSON Lines or Parquet.

    \b
    hub export baseline > baseline.csv
    hub export baseline --wide -m 'eval/*'
    hub export baseline --table completions
    hub export baseline --kind system --format jsonl
    hub export --group sweep --summary
    hub export --group sweep --param lr -o curves.parquet
    """
    output = None if output == Path("-") else output
    format = format or _format_of(output)
    if wide and format is Format.JSONL:
        raise UsageError(
            "--wide is for CSV and Parquet. JSON Lines has a log call's metrics on one line anyway."
        )
    if kind not in (*KINDS, "all"):
        raise UsageError(
            f"No kind {kind!r}.{suggest(kind, KINDS)} There are: {', '.join(KINDS)}, all."
        )
    if kind == "all" and format is not Format.JSONL:
        raise UsageError("Kinds differ in their columns. Add --format jsonl to --kind all.")
    if table is not None and (kind != "metrics" or wide or metric):
        raise UsageError("--table does not go with --kind, --wide or --metric.")
    if summary and (table is not None or kind != "metrics" or wide or abandoned):
        raise UsageError("--summary does not go with --table, --kind, --wide or --abandoned.")
    if wide and kind != "metrics":
        raise UsageError("--wide is for metrics.")
    if step is not None and table is None:
        raise UsageError("--step goes with --table.")
    if not (runs or summary or filters != Filters()):
        raise UsageError(
            "Name the runs, pick them with a filter such as --group, or add --summary."
        )

    # The columns follow from the command, and not from how many runs happen to fit.
    about: dict[str, list[Any]] = {}
    if runs and len(runs) == 1 and filters == Filters() and not (summary or param):
        chosen = [read_run(runs[0])]
    else:
        picked = choose(runs, filters).runs
        params = _fields(picked, param, "params")
        if summary:
            _write(*_summary(picked, params, _fields(picked, metric, "metrics")), format, output)
            return
        chosen = [run.record for run in picked]
        about = {"run_id": [r.id for r in chosen], "run_name": [r.name for r in chosen]}
        about |= {field.full_name: column(field, picked) for field in params or ()}

    if table is not None:
        parts = [
            (index, records.of_table(record, table, step, abandoned=abandoned))
            for index, record in _with_table(chosen, table, step, abandoned=abandoned)
        ]
        _write(*_joined(parts, about), format, output)
    elif kind != "metrics":
        long = format is not Format.JSONL
        kinds = records.of_kind(chosen, kind, metric or [], abandoned=abandoned, long=long)
        _write(*_joined(list(enumerate(kinds)), about), format, output)
    else:
        points = Points(chosen, about, metric or [], abandoned=abandoned)
        if format is Format.JSONL:
            writers.write_json_lines(points.objects(), output)
        else:
            _write_sheet(points.wide() if wide else points.long(), format, output)


def _format_of(output: Path | None) -> Format:
    suffix = output.suffix.lower()[1:] if output else ""
    if suffix and suffix not in list(Format):
        raise UsageError(
            f"hub writes no .{suffix} files. End the name in .csv, .jsonl or .parquet,"
            " or add --format."
        )
    return Format(suffix or Format.CSV)


def _fields(runs: Sequence[Latest], patterns: list[str] | None, source: Any) -> list[Field] | None:
    known = Fields(runs)
    return [f for each in patterns for f in known.select(each, [source])] if patterns else None


def _summary(
    runs: Sequence[Latest], params: list[Field] | None, metrics: list[Field] | None
) -> records.Records:
    columns = runs_table(runs, params, metrics)
    columns["created"] = [datetime.fromtimestamp(at, UTC).isoformat() for at in columns["created"]]
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return list(columns), rows


def _with_table(
    chosen: Sequence[RunRecord], key: str, step: int | None, *, abandoned: bool
) -> list[tuple[int, RunRecord]]:
    """Those that have it by ``step``. If none does, one whose error says what there is."""
    begins = {
        index: min(steps)
        for index, record in enumerate(chosen)
        if (steps := [part.step for part in record.logged(Table, key, abandoned=abandoned)])
    }
    having = [index for index, first in begins.items() if step is None or first <= step]
    nearest = min(begins, key=begins.__getitem__, default=0)
    return [(index, chosen[index]) for index in having or [nearest]]


def _joined(
    parts: Sequence[tuple[int, records.Records]], about: dict[str, list[Any]]
) -> records.Records:
    """Each run's rows, by its place in the columns ``about`` the runs, which go first."""
    own = list(dict.fromkeys(name for _, (columns, _) in parts for name in columns))
    about = {f"{name} (run)" if name in own else name: values for name, values in about.items()}
    rows = (
        {name: values[index] for name, values in about.items()} | row
        for index, (_, its_rows) in parts
        for row in its_rows
    )
    return [*about, *own], rows


def _write(
    columns: list[str], rows: Iterable[dict[str, Any]], format: Format, output: Path | None
) -> None:
    if format is Format.JSONL:
        writers.write_json_lines(rows, output)
    else:
        _write_sheet(Sheet(columns, (list(map(row.get, columns)) for row in rows)), format, output)


def _write_sheet(sheet: Sheet, format: Format, output: Path | None) -> None:
    (writers.write_parquet if format is Format.PARQUET else writers.write_csv)(sheet, output)
