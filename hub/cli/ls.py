"""``hub ls``."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any

import msgspec
import typer

from hub import notices
from hub.cli import formats, keys, options
from hub.cli.backlog import Backlog, backlogs
from hub.cli.digest import describe
from hub.cli.layout import MISSING, Column, fits, heading, paragraph, table
from hub.cli.screen import Line, Screen, Span, ascii_json
from hub.events import Metrics
from hub.history import list_folders
from hub.journal.folder import RunFolder
from hub.settings import load_settings

TAIL_EVENTS = 10
"""The least that is read of a run."""
EFFORT = 200_000
"""Shared among the runs, so few are read further back than many. A value costs 1, an event 10."""
KEY_METRICS = 3


class Wanted(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    KILLED = "killed"


@dataclass
class Row:
    folder: RunFolder
    status: str
    step: int | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    backlogs: list[Backlog] = field(default_factory=list)

    @property
    def undelivered(self) -> list[Backlog]:
        return [backlog for backlog in self.backlogs if not backlog.delivered]

    def to_data(self, patterns: Sequence[str]) -> dict[str, Any]:
        chosen = keys.select(self.metrics, patterns, strict=False)
        return describe(self.folder) | {
            "status": self.status,
            "step": self.step,
            "metrics": {key: self.metrics[key] for key in chosen},
            "trackers": msgspec.to_builtins(self.backlogs),
        }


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
    folders = list_folders()
    effort = EFFORT // max(1, len(folders))
    rows: list[Row] = []
    for folder in reversed(folders):
        header = folder.header
        if len(rows) == last:
            break
        if project not in (None, header.project) or group not in (None, header.group):
            continue
        if tag not in (None, *header.tags):
            continue
        if row := _read(folder, patterns + sorted_by, status, effort):
            rows.append(row)
    if not reverse:
        rows.reverse()

    # By how many runs have it, so that one odd run does not choose the columns.
    known = dict(Counter(key for row in rows for key in row.metrics).most_common())
    named = keys.select(known, patterns + sorted_by, strict=bool(rows))
    if sorted_by and rows:
        _sort(rows, keys.select(known, sorted_by)[0], reverse)
    if json:
        print(
            ascii_json([row.to_data(patterns and patterns + sorted_by) for row in rows], indent=2)
        )
    elif rows:
        named = named if patterns or sorted_by else []
        extra = [] if patterns else [key for key in keys.by_interest(known) if key not in named]
        screen = Screen()
        screen.write(_table(screen, rows, named, extra[: max(0, KEY_METRICS - len(named))]))
    elif folders:
        notices.say(f"No run fits, of {len(folders):,}.")
    else:
        notices.say(f"No runs in {load_settings().root()}. HUB_DIR says where they are.")


def _read(
    folder: RunFolder, patterns: Sequence[str], wanted: str | None, effort: int
) -> Row | None:
    try:
        attempt, status, _ = folder.outcome()
        if wanted not in (None, status):
            return None
        row = Row(folder, status, backlogs=backlogs(folder, attempt, status))
        _read_tail(row, patterns, effort)
    except OSError as error:
        notices.warn(f"Cannot read {error.filename or folder.path}: {error.strerror}.")
        return None if wanted else Row(folder, "unreadable")
    return row


def _read_tail(row: Row, patterns: Sequence[str], effort: int) -> None:
    """The last step and the latest values. Only a metric that was named is sought to the start."""
    missing = list(patterns)
    for index, event in enumerate(row.folder.recent(), 1):
        if row.step is None:
            row.step = event.step
        values = event.values if type(event) is Metrics else {}
        if not values.keys() <= row.metrics.keys():
            for key, value in values.items():
                row.metrics.setdefault(key, value)
            missing = [p for p in missing if not any(keys.matches(key, p) for key in values)]
        effort -= 10 + len(values)
        if effort <= 0 and index >= TAIL_EVENTS and not missing:
            return


def _sort(rows: list[Row], key: str, reverse: bool) -> None:
    """Runs without a number go last, whichever the direction."""

    def order(row: Row) -> tuple[bool, float]:
        value = row.metrics.get(key, math.nan)
        return (True, 0) if math.isnan(value) else (False, -value if reverse else value)

    rows.sort(key=order)


def _table(
    screen: Screen, rows: Sequence[Row], named: Sequence[str], extra: Sequence[str]
) -> list[Line]:
    """``named`` metrics always get a column, and ``extra`` ones where there is room."""
    headers, now = [row.folder.header for row in rows], time.time()
    roomy = not screen.is_terminal or screen.width >= 100

    def metric(key: str) -> Column:
        cells = [formats.metric(r.metrics[key], 4) if key in r.metrics else MISSING for r in rows]
        return Column(heading(key), cells, right=True, least=14)

    ids = Column(heading("ID"), [Span(header.id, "cyan") for header in headers], least=12)
    names = Column(heading("NAME"), [Span(h.name) for h in headers], least=24 if roomy else 12)
    projects = Column(heading("PROJECT"), [Span(header.project) for header in headers], least=10)
    statuses = Column(heading("STATUS"), [formats.status(row.status) for row in rows])
    counts = [MISSING if row.step is None else Span(f"{row.step:,}") for row in rows]
    steps = Column(heading("STEP"), counts, right=True)
    if screen.is_terminal:
        ages = [Span(formats.duration(now - header.created, 1), "dim") for header in headers]
        started = Column(heading("AGE"), ages, right=True)
    else:
        started = Column(heading("STARTED"), [Span(formats.date(h.created, "T")) for h in headers])
    lacks = [_undelivered(row, amounts=roomy) for row in rows]
    left = Column(heading("UNDELIVERED"), lacks, least=24 if roomy else 11)
    asked, offered = [metric(key) for key in named], [metric(key) for key in extra]
    order = [ids, names, projects, statuses, started, steps, *asked, *offered, left]
    if not screen.is_terminal:
        return table(screen, order)

    shown = [ids, statuses, *asked, *[left] * any(row.undelivered for row in rows)]
    optional = [
        *[names] * any(header.name != header.id for header in headers),
        steps,
        *offered[:1],
        started,
        *offered[1:2],
        *[projects] * (len({header.project for header in headers}) > 1),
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


def _undelivered(row: Row, *, amounts: bool) -> Span:
    if not (left := row.undelivered):
        return MISSING
    # A live run is always a moment ahead of its trackers.
    calm = "dim" if row.status == "running" else "yellow"
    text = ", ".join(f"{b.tracker} {b.amount()}" if amounts else b.tracker for b in left)
    return Span(text, "red" if any(backlog.problem for backlog in left) else calm)
