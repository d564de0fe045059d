"""``hub ls``."""

import time
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from hub import notices
from hub.cli import formats, keys, options
from hub.cli.filters import none_fits, with_filters
from hub.cli.layout import MISSING, Column, fits, heading, paragraph, remark, table
from hub.cli.screen import Line, Screen, Span, ascii_json
from hub.query.fields import ABSENT, Field, Fields, differing_params
from hub.query.latest import Latest
from hub.query.search import list_runs
from hub.query.selection import SORTED_BY, Filters, Selection, select

KEY_METRICS = 3


@with_filters
def ls(
    filters: Filters,
    metric: options.Patterns = None,
    param: options.Params = None,
    differing: Annotated[
        bool, typer.Option("--differing", "-d", help="Show the params in which the runs differ.")
    ] = False,
    json: options.Json = False,
) -> None:
    """List runs, their key metrics and what is undelivered.

    The runs are those in HUB_DIR (default: ./hub_runs), oldest first.

    \b
    hub ls -n 10
    hub ls --where 'lr>1e-4' --param lr --sort eval/loss --top 5
    hub ls --group sweep --differing --sort 'max(eval/accuracy)'
    """
    records = list_runs()
    selection = select(records, filters)
    runs, known = selection.runs, selection.known
    named = [field for pattern in param or () for field in known.select(pattern, ["params"])]
    named += differing_params(runs) if differing else []
    named += [field for pattern in metric or () for field in known.select(pattern, ["metrics"])]
    named += [] if filters.sort is None else known.select(filters.sort, SORTED_BY)
    if json:
        asked = _once([*named, *selection.asked])
        print(ascii_json([_data(run, asked, all_metrics=not metric) for run in runs], indent=2))
    elif runs:
        screen, named = Screen(), _once(named)
        extra = [field for field in _once(selection.asked) if field not in named]
        shown = [field.key for field in (*named, *extra) if field.is_metric]
        usual = [] if metric else keys.by_interest(Fields(runs).metrics)
        usual = [key for key in usual if key not in shown][: max(0, KEY_METRICS - len(shown))]
        lines = _table(screen, runs, named, extra + [Field("metrics", key) for key in usual])
        screen.write(lines + _footer(screen, selection))
    else:
        notices.say(none_fits(records, filters))


def _once(fields: Sequence[Field]) -> list[Field]:
    """Without repeats, and without what each line shows anyway."""
    plain = (Field("metrics", f.key) if f.source == "last" else f for f in fields)
    return [f for f in dict.fromkeys(plain) if f.source != "run" or f.key in ("group", "tags")]


def _data(run: Latest, fields: Sequence[Field], *, all_metrics: bool) -> dict[str, Any]:
    data = run.to_data(keys.by_interest(run.metrics) if all_metrics else ())
    data["params"] = {}
    for field in fields:
        if field.source != "run" and (value := field.of(run)) is not ABSENT:
            data["metrics" if field.is_metric else "params"][field.title] = value
    return data


def _table(
    screen: Screen, rows: Sequence[Latest], named: Sequence[Field], extra: Sequence[Field]
) -> list[Line]:
    """``named`` fields always get a column, and ``extra`` ones where there is room."""
    records, now = [row.record for row in rows], time.time()
    roomy = not screen.is_terminal or screen.width >= 100
    fields = sorted([*named, *extra], key=lambda field: field.is_metric)
    titles = [field.title for field in fields]
    values = {
        field: _column(field, rows, field.full_name if titles.count(title) > 1 else title)
        for field, title in zip(fields, titles, strict=True)
    }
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
    asked, offered = [values[field] for field in named], [values[field] for field in extra]
    order = [ids, names, projects, statuses, started, steps, *values.values(), left]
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
    return table(screen, [column for column in order if column in shown])


def _column(field: Field, rows: Sequence[Latest], title: str) -> Column:
    values = [field.of(row) for row in rows]
    if field.is_metric:
        cells = [MISSING if value is ABSENT else formats.metric(value, 4) for value in values]
        return Column(heading(title), cells, right=True, least=max(14, min(len(title), 24)))
    if field.source == "run":
        texts = [", ".join(value) if isinstance(value, list) else value for value in values]
        return Column(heading(title.upper()), [Span(t) if t else MISSING for t in texts], least=12)
    cells = [MISSING if value is ABSENT else Span(formats.param(value)) for value in values]
    return Column(heading(title), cells, least=12)


def _footer(screen: Screen, selection: Selection) -> list[Line]:
    lines: list[Line] = []
    rows, order = selection.runs, selection.order
    if not screen.is_terminal:
        return lines
    if order and len(rows) < selection.fitting:
        lines += [[], remark(order.describe(len(rows), selection.fitting))]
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
