"""``hub compare``."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from hub.cli import chart, formats, keys, options
from hub.cli.layout import MISSING, Column, fits, heading, line_width, remark, sections, table
from hub.cli.report import METRICS, PARAMS, more
from hub.cli.screen import Line, Screen, Span, ascii_json
from hub.errors import UsageError
from hub.journal.codec import to_json
from hub.query.search import read_run
from hub.query.summary import Summary

Row = tuple[Span, list[Span]]
"""A label, and a cell for each run."""


def compare(
    runs: Annotated[list[str], typer.Argument(metavar="RUN", help=options.RUN_HELP)],
    metric: options.Patterns = None,
    log: options.LogScale = False,
    everything: options.Everything = False,
    json: options.Json = False,
) -> None:
    """Compare runs: differing params, last metrics, curves.

    \b
    hub compare baseline wider
    hub compare hub_runs/* -m eval/loss --log
    """
    records = {record.dir.resolve(): record for record in map(read_run, runs)}
    if len(records) < 2:
        raise UsageError("Name at least two different runs to compare. `hub show` shows one.")
    summaries = [record.summarize() for record in records.values()]
    params = _differing([summary.params for summary in summaries])
    chosen = keys.select(dict.fromkeys(k for s in summaries for k in s.curves), metric or [])
    if json:
        pairs = zip(records.values(), summaries, strict=True)
        described = [record.describe() | summary.to_data(chosen) for record, summary in pairs]
        data = {"differing_params": params, "runs": described}
        print(ascii_json(data, indent=2))
        return

    screen = Screen()
    whole = everything or not screen.is_terminal
    shown_params = params if whole else params[:PARAMS]
    shown_metrics = chosen if metric else keys.leading(chosen, None if whole else METRICS)
    pens, labels = chart.pens(screen, len(summaries)), _labels(summaries)
    titles = [Span(name, f"bold {p.sample().style}") for name, p in zip(labels, pens, strict=True)]
    lines = _tables(screen, titles, _rows(summaries, shown_params, shown_metrics))
    lines += more(len(params) - len(shown_params) + len(chosen) - len(shown_metrics))
    if not params:
        lines.append(remark("The params are the same."))
    for label, summary in zip(labels, summaries, strict=True):
        if summary.damaged:
            damage = formats.count(summary.damaged, "damaged line")
            lines.append([Span(f"Passed over {damage} of {label}.", "yellow")])

    charts = {
        key: [
            (pen, s.curves[key]) for pen, s in zip(pens, summaries, strict=True) if key in s.curves
        ]
        for key in chosen
    }
    if not metric:
        moving = [key for key, series in charts.items() if any(c.moves for _, c in series)]
        most = None if everything else 2 * chart.per_row(screen)
        charts = {k: charts[k] for k in keys.worth_plotting(moving, most, everything=everything)}
    curves = chart.grid(screen, charts, log=log) + _legend(screen, labels, pens) if charts else []
    screen.write(sections([lines, curves]))


def _differing(params: Sequence[Mapping[str, Any]]) -> list[str]:
    """Compared as JSON, by which NaN equals NaN, and 1 is neither "1" nor true."""
    names = dict.fromkeys(name for each in params for name in each)
    return [n for n in names if len({to_json(p[n]) if n in p else None for p in params}) > 1]


def _labels(summaries: Sequence[Summary]) -> list[str]:
    """Names, unless it takes ids or even folders to tell the runs apart."""
    for labels in ([s.info.name for s in summaries], [s.info.id for s in summaries]):
        if len(set(labels)) == len(labels):
            return labels
    return [str(summary.folder.path) for summary in summaries]


def _rows(summaries: Sequence[Summary], params: Sequence[str], metrics: Sequence[str]) -> list[Row]:
    steps = [MISSING if s.step is None else Span(f"{s.step:,}") for s in summaries]
    durations = [Span(formats.duration(s.as_of - s.info.created)) for s in summaries]
    rows = [
        (Span("id", "dim"), [Span(s.info.id) for s in summaries]),
        (Span("status", "dim"), [formats.status(s.status, s.doubt) for s in summaries]),
        (Span("step", "dim"), steps),
        (Span("duration", "dim"), durations),
    ]
    blanks = [Span("")] * len(summaries)
    if params:
        rows += [(Span(""), blanks), (heading("Params that differ"), blanks)]
        rows += [(Span(name), _param_cells(name, summaries)) for name in params]
    if metrics:
        rows += [(Span(""), blanks), (heading("Last metrics"), blanks)]
    for key in metrics:
        cells = [
            formats.metric(s.curves[key].last) if key in s.curves else MISSING for s in summaries
        ]
        rows.append((Span(key), cells))
    return rows


def _param_cells(name: str, summaries: Sequence[Summary]) -> list[Span]:
    values = [summary.params[name] for summary in summaries if name in summary.params]
    # Text gets its quotes where it would look like another run's number.
    alike = len(set(map(formats.param, values))) < len(set(map(to_json, values)))
    spell = to_json if alike else formats.param
    return [Span(spell(s.params[name])) if name in s.params else MISSING for s in summaries]


def _tables(screen: Screen, titles: Sequence[Span], rows: Sequence[Row]) -> list[Line]:
    """A column for each run. Runs for which there is no room go in another table, below."""
    labels = Column(Span(""), [label for label, _ in rows], least=20)
    groups = [[labels]]
    for index, title in enumerate(titles):
        column = Column(title, [cells[index] for _, cells in rows], least=14)
        if len(groups[-1]) > 1 and not fits(screen, [*groups[-1], column]):
            groups.append([labels])
        groups[-1].append(column)
    return sections(table(screen, group) for group in groups)


def _legend(screen: Screen, labels: Sequence[str], pens: Sequence[chart.Pen]) -> list[Line]:
    lines: list[Line] = [[]]
    for label, pen in zip(labels, pens, strict=True):
        entry = [pen.sample(), Span(f" {screen.clip(label, screen.width - 5)}   ")]
        if line_width(lines[-1] + entry) > screen.width:
            lines.append([])
        lines[-1] += entry
    return lines
