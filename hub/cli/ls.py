"""``hub ls``."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import typer

from hub import notices
from hub.cli import formats, keys, options
from hub.cli.layout import MISSING, Column, fits, heading, paragraph, table
from hub.cli.screen import Line, Screen, Span, ascii_json
from hub.query.latest import Latest, read_latest
from hub.query.record import RunRecord
from hub.query.search import list_runs
from hub.settings import load_settings

KEY_METRICS = 3


class Wanted(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    KILLED = "killed"


def ls(
    metric: options.Patterns = None,
    sort: Annotated[
        str | None, typer.Option(metavar="KEY", help="Order by this metric, lowest first.")
    ] = None,
    reverse: Annotated[
        bool, typer.Option("--reverse", "-r", help="Newest, or highest, first.")
    ] = False,
    last: Annotated[
        int | None, typer.Option("--last", "-n", min=1, metavar="N", help="Only the N newest.")
    ] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Only this project.")] = None,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="Only this group.")] = None,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only runs with this tag.")
    ] = None,
    status: Annotated[
        Wanted | None, typer.Option(case_sensitive=False, help="Only runs with this status.")
    ] = None,
    json: options.Json = False,
) -> None:
    """List runs, their key metrics and what is undelivered.

    The runs are those in HUB_DIR (default: ./hub_runs), oldest first.

    \b
    hub ls -n 10
    hub ls --project digits --sort eval/accuracy -r
    """
    patterns, sorted_by = metric or [], [] if sort is None else [sort]
    records = list_runs()
    rows: list[Latest] = []
    for record in reversed(records):
        if len(rows) == last:
            break
        if project not in (None, record.project) or group not in (None, record.group):
            continue
        if tag not in (None, *record.tags):
            continue
        if row := _read(record, status):
            rows.append(row)
    if not reverse:
        rows.reverse()

    # By how many runs have it, so that one odd run does not choose the columns.
    known = dict(Counter(key for row in rows for key in row.metrics).most_common())
    named = keys.select(known, patterns + sorted_by, strict=bool(rows))
    if sorted_by and rows:
        _sort(rows, keys.select(known, sorted_by)[0], reverse)
    if json:
        shown = patterns and patterns + sorted_by
        data = [row.to_data(keys.select(row.metrics, shown, strict=False)) for row in rows]
        print(ascii_json(data, indent=2))
    elif rows:
        named = named if patterns or sorted_by else []
        extra = [] if patterns else [key for key in keys.by_interest(known) if key not in named]
        screen = Screen()
        screen.write(_table(screen, rows, named, extra[: max(0, KEY_METRICS - len(named))]))
    elif records:
        notices.say(f"No run fits, of {len(records):,}.")
    else:
        notices.say(f"No runs in {load_settings().root()}. HUB_DIR says where they are.")


def _read(record: RunRecord, wanted: str | None) -> Latest | None:
    try:
        if wanted is not None and record.status != wanted:
            return None
        return read_latest(record)
    except OSError as error:
        notices.warn(f"Cannot read {error.filename or record.dir}: {error.strerror}.")
        return None if wanted else Latest(record, "unreadable")


def _sort(rows: list[Latest], key: str, reverse: bool) -> None:
    """Runs without a number go last, whichever the direction."""

    def order(row: Latest) -> tuple[bool, float]:
        value = row.metrics.get(key, math.nan)
        return (True, 0) if math.isnan(value) else (False, -value if reverse else value)

    rows.sort(key=order)


def _table(
    screen: Screen, rows: Sequence[Latest], named: Sequence[str], extra: Sequence[str]
) -> list[Line]:
    """``named`` metrics always get a column, and ``extra`` ones where there is room."""
    records, now = [row.record for row in rows], time.time()
    roomy = not screen.is_terminal or screen.width >= 100

    def metric(key: str) -> Column:
        cells = [formats.metric(r.metrics[key], 4) if key in r.metrics else MISSING for r in rows]
        return Column(heading(key), cells, right=True, least=14)

    ids = Column(heading("ID"), [Span(record.id, "cyan") for record in records], least=12)
    names = Column(heading("NAME"), [Span(r.name) for r in records], least=24 if roomy else 12)
    projects = Column(heading("PROJECT"), [Span(record.project) for record in records], least=10)
    statuses = Column(heading("STATUS"), [formats.status(row.status, row.doubt) for row in rows])
    counts = [MISSING if row.step is None else Span(f"{row.step:,}") for row in rows]
    steps = Column(heading("STEP"), counts, right=True)
    if screen.is_terminal:
        ages = [Span(formats.duration(now - record.created, 1), "dim") for record in records]
        started = Column(heading("AGE"), ages, right=True)
    else:
        started = Column(heading("STARTED"), [Span(formats.date(r.created, "T")) for r in records])
    lacks = [_undelivered(row, amounts=roomy) for row in rows]
    left = Column(heading("UNDELIVERED"), lacks, least=24 if roomy else 11)
    asked, offered = [metric(key) for key in named], [metric(key) for key in extra]
    order = [ids, names, projects, statuses, started, steps, *asked, *offered, left]
    if not screen.is_terminal:
        return table(screen, order)

    shown = [ids, statuses, *asked, *[left] * any(row.undelivered for row in rows)]
    optional = [
        *[names] * any(record.name != record.id for record in records),
        steps,
        *offered[:1],
        started,
        *offered[1:2],
        *[projects] * (len({record.project for record in records}) > 1),
        *offered[2:],
    ]
    for column in optional:
        if fits(screen, [*shown, column]):
            shown.append(column)
    lines = table(screen, [column for column in order if column in shown])
    if stranded := sum(row.status != "running" and bool(row.undelivered) for row in rows):
        advice = f"{formats.count(stranded, 'run')} not fully delivered. `hub sync` sends the rest."
        lines += [[], *paragraph(screen, advice, "yellow")]
    return lines


def _undelivered(row: Latest, *, amounts: bool) -> Span:
    if not (left := row.undelivered):
        return MISSING
    # A live run is always a moment ahead of its trackers.
    calm = "dim" if row.status == "running" else "yellow"
    names = (f"{d.tracker} {formats.backlog(d.backlog)}" if amounts else d.tracker for d in left)
    return Span(", ".join(names), "red" if any(each.problem for each in left) else calm)
