"""``hub compare``."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import typer

from hub.cli import chart, comparison, formats, keys, options, plotting
from hub.cli.comparison import Comparison
from hub.cli.filters import Runs, choose, with_filters
from hub.cli.layout import Column, fits, heading, line_width, paragraph, remark, sections, table
from hub.cli.plotting import Plotting
from hub.cli.report import METRICS, PARAMS, more
from hub.cli.screen import Line, Screen, Span, ascii_json
from hub.errors import UsageError
from hub.query.cohorts import Cohort, group_by, has_seeds, settings_of
from hub.query.fields import ABSENT, Field, Fields
from hub.query.latest import Latest
from hub.query.selection import Filters, Order
from hub.query.summary import Summary

COLUMNS = 10
"""Of those that filters pick, a terminal gets as many as there are colours."""

Row = tuple[Span, list[Span]]
"""A label, and a cell for each column."""


@with_filters
def compare(
    filters: Filters,
    runs: Runs = None,
    metric: options.Patterns = None,
    mean: Annotated[
        bool | None,
        typer.Option("--mean/--each", help="Average runs that differ only in their seed, or not."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Average runs with the same param or group. Repeatable."),
    ] = None,
    log: options.LogScale = False,
    smooth: plotting.Smooth = 0,
    x: plotting.XAxis = "step",
    everything: options.Everything = False,
    json: options.Json = False,
) -> None:
    """Compare runs: differing params, last metrics, curves.

    \b
    hub compare baseline wider
    hub compare --group sweep --smooth 0.9
    hub compare --by lr --sort eval/loss --top 3 -m eval/loss --x time --log
    """
    how, screen = Plotting(log, smooth, x), Screen()
    if by and mean is False:
        raise UsageError("--by and --each do not go together. Leave out one of them.")
    if not (runs or by or mean or filters != Filters()):
        raise UsageError("Name the runs, or pick them with a filter such as --group or --where.")
    ranks_means = bool(by or mean) and filters.sort is not None
    picked = choose(runs, replace(filters, top=None) if ranks_means else filters)
    order = Order.of(filters, picked.known)
    if len(picked.runs) < 2:
        raise UsageError("It takes at least two different runs to compare. `hub show` shows one.")
    # The mean of those seeds that are among the best would flatter their setting.
    by_default = mean is None and not (runs or filters.top or json)
    averages = bool(by or mean or (by_default and has_seeds(picked.runs)))
    if averages:
        shared = [
            field for key in by or () for field in picked.known.select(key, ["run", "params"])
        ]
        cohorts = group_by(picked.runs, shared or settings_of(picked.runs))
        if order:
            cohorts = order.sort(cohorts, lambda each: each.rank_value(order.field))[: filters.top]
    else:
        cohorts = [Cohort({}, [run]) for run in picked.runs]
    whole = everything or not screen.is_terminal
    shown = cohorts if whole or runs or json else cohorts[:COLUMNS]
    listed = [run for each in shown for run in each.runs]
    metrics = _metrics(Fields(listed), metric or [], order)
    how.check(Fields(listed).metrics)
    if json:
        data = _cohort_data(shown, metrics) if averages else _run_data(listed, metrics)
        print(ascii_json(data, indent=2))
        return

    summaries = [[run.record.summarize() for run in each.runs] for each in shown]
    usual = keys.leading([f.key for f in metrics], None if whole else METRICS)
    rows = metrics if metric else [Field("metrics", key) for key in usual]
    if order and order.field.is_metric and order.field.title not in [f.title for f in rows]:
        rows = [order.field, *rows]
    if averages:
        cells = comparison.of_cohorts(shown, rows, "±" if screen.has_unicode else "+-")
    else:
        cells = comparison.of_runs(listed, [each for (each,) in summaries], rows)
    pens = chart.pens(screen, len(shown))
    lines = _table(screen, cells, pens, None if whole else PARAMS, len(metrics) - len(rows))
    lines += _damage(summaries, cells.labels)
    if left_out := len(cohorts) - len(shown):
        noun = "more setting" if averages else "more run"
        lines.append(remark(f"and {formats.count(left_out, noun)}, which --all shows"))

    plotted = list(dict.fromkeys(field.key for field in metrics))
    if not metric:
        plotted = _worth_plotting(screen, summaries, plotted, how, everything=everything)
    curves = _curves(screen, summaries, pens, plotted, how)
    if curves:
        curves += _legend(screen, cells.labels, pens)
    if curves and averages:
        note = "Each line is the mean of the runs that got there, between their lowest and highest."
        curves += paragraph(screen, note, "dim")
    screen.write(sections([lines, curves]))


def _metrics(known: Fields, patterns: Sequence[str], order: Order | None) -> list[Field]:
    if patterns:
        return list(dict.fromkeys(f for each in patterns for f in known.select(each, ["metrics"])))
    first = [order.field.key] if order and order.field.key in known.metrics else []
    return [Field("metrics", k) for k in dict.fromkeys([*first, *keys.by_interest(known.metrics)])]


def _run_data(runs: Sequence[Latest], metrics: Sequence[Field]) -> dict[str, Any]:
    chosen = [field.key for field in metrics]
    described = [run.record.describe() | run.record.summarize().to_data(chosen) for run in runs]
    differing = comparison.differing_exactly([run.params for run in runs])
    return {"differing_params": differing, "runs": described}


def _cohort_data(cohorts: Sequence[Cohort], metrics: Sequence[Field]) -> dict[str, Any]:
    described = [
        {
            "by": {f.key: value for f, value in each.shared.items() if value is not ABSENT},
            "runs": [run.record.id for run in each.runs],
            "metrics": {f.title: spread._asdict() for f in metrics if (spread := each.spread(f))},
        }
        for each in cohorts
    ]
    return {"means": described}


def _table(
    screen: Screen, cells: Comparison, pens: Sequence[chart.Pen], most: int | None, hidden: int
) -> list[Line]:
    """With the ``most`` params. It says how many others, and ``hidden`` metrics, there are."""
    params, blanks = list(cells.params.items())[:most], [Span("")] * len(pens)
    rows = [(Span(name, "dim"), row) for name, row in cells.facts.items()]
    for title, part in (("Params that differ", params), (cells.metrics_title, cells.metrics)):
        if part:
            rows += [(Span(""), blanks), (heading(title), blanks)]
            rows += [(Span(name), row) for name, row in dict(part).items()]
    styles = [f"bold {pen.sample().style}" for pen in pens]
    lines = _tables(screen, list(map(Span, cells.labels, styles)), rows)
    lines += more(len(cells.params) - len(params) + max(0, hidden))
    return lines if params else [*lines, remark("The params are the same.")]


def _damage(summaries: Sequence[Sequence[Summary]], labels: Sequence[str]) -> list[Line]:
    counts = [sum(summary.damaged for summary in each) for each in summaries]
    return [
        [Span(f"Passed over {formats.count(count, 'damaged line')} of {label}.", "yellow")]
        for count, label in zip(counts, labels, strict=True)
        if count
    ]


def _worth_plotting(
    screen: Screen,
    summaries: Sequence[Sequence[Summary]],
    known: Sequence[str],
    how: Plotting,
    *,
    everything: bool,
) -> list[str]:
    moving = {key for each in summaries for s in each for key, c in s.curves.items() if c.moves}
    most = None if everything else 2 * chart.per_row(screen)
    wanted = [key for key in known if key in moving and not how.is_axis(key)]
    return keys.worth_plotting(wanted, most, everything=everything)


def _curves(
    screen: Screen,
    summaries: Sequence[Sequence[Summary]],
    pens: Sequence[chart.Pen],
    plotted: Sequence[str],
    how: Plotting,
) -> list[Line]:
    charts = {
        key: [
            (pen, how.curve(having, key))
            for pen, each in zip(pens, summaries, strict=True)
            if (having := [summary for summary in each if key in summary.curves])
        ]
        for key in plotted
    }
    return chart.grid(screen, charts, how)


def _tables(screen: Screen, titles: Sequence[Span], rows: Sequence[Row]) -> list[Line]:
    """A column for each run. Runs for which there is no room go in another table, below."""
    labels = Column(Span(""), [label for label, _ in rows], least=24)
    groups = [[labels]]
    for index, title in enumerate(titles):
        cells = [row[index] for _, row in rows]
        # A number is never shortened.
        least = max(14, *(len(cell.text) for cell in (title, *cells) if len(cell.text) <= 26), 0)
        column = Column(title, cells, least=least)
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
