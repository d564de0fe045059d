"""``hub show``."""

import time
from typing import Annotated

import typer

from hub.cli import formats, keys, options, plotting, views
from hub.cli.report import Report
from hub.cli.screen import Screen, Span, ascii_json
from hub.errors import RunNotFoundError, UsageError
from hub.query.record import RunRecord
from hub.query.search import list_runs, read_run
from hub.settings import load_settings

REFRESH_SECONDS = 1.0


def show(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help=f"{options.RUN_HELP} Default: the newest.")
    ] = None,
    metric: options.Patterns = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep up with a live run until it ends.")
    ] = False,
    log: options.LogScale = False,
    smooth: plotting.Smooth = 0,
    x: plotting.XAxis = "step",
    everything: options.Everything = False,
    json: options.Json = False,
    console: Annotated[bool, typer.Option("--console", help="Print what the run printed.")] = False,
    text: Annotated[str | None, typer.Option(metavar="KEY", help="Print a text.")] = None,
    table: Annotated[str | None, typer.Option(metavar="KEY", help="Print a table.")] = None,
    media: Annotated[
        bool, typer.Option("--media", help="List the logged files by key and step; -m picks keys.")
    ] = False,
    system: Annotated[bool, typer.Option("--system", help="Plot the system use.")] = False,
    step: Annotated[
        int | None, typer.Option(metavar="N", help="The text, table or media of this step.")
    ] = None,
) -> None:
    """Show a run's params, metrics, curves and trackers, or one thing that it logged.

    \b
    hub show
    hub show baseline -m 'eval/*' --log
    hub show baseline --smooth 0.9 --x time
    hub show --follow
    hub show baseline --table completions
    """
    modes = {
        "--follow": follow and not console,
        "--json": json,
        "--console": console,
        "--text": text is not None,
        "--table": table is not None,
        "--media": media,
        "--system": system,
    }
    if len(asked := [name for name, given in modes.items() if given]) > 1:
        raise UsageError(f"{asked[0]} and {asked[1]} do not go together. Leave out one of them.")
    if step is not None and not {"--text", "--table", "--media"}.intersection(asked):
        raise UsageError("--step goes with --text, --table or --media.")
    how = plotting.Plotting(log, smooth, x)
    if (smooth or x != "step") and (other := [name for name in asked if name != "--follow"]):
        raise UsageError(f"--smooth and --x are for the curves of metrics, not for {other[0]}.")
    record, screen = _newest() if run is None else read_run(run), Screen()
    if console:
        for lines in views.console(record, REFRESH_SECONDS if follow else None):
            screen.write(lines)
    elif text is not None:
        screen.write(views.text_lines(record.text(text, step)))
    elif table is not None:
        screen.write(views.rows(screen, record, table, step, whole=everything))
    elif media:
        screen.write(views.media(screen, record, metric or [], step))
    elif system:
        screen.write(views.system(screen, record.summarize().parts, metric or [], log=log))
    else:
        report = Report(screen, record.summarize(), metric or [], everything, how)
        _report(record, report, json=json, follow=follow)


def _report(record: RunRecord, report: Report, *, json: bool, follow: bool) -> None:
    summary = report.summary
    if json:
        print(ascii_json(record.describe() | summary.to_data(report.keys()), indent=2))
        return
    if follow and summary.status == "running":
        (_redraw if report.screen.is_smart else _narrate)(report)
    report.screen.write(report.whole())


def _newest() -> RunRecord:
    if runs := list_runs():
        return runs[-1]
    raise RunNotFoundError(
        f"No runs in {load_settings().root()}. Name a run's folder, or set HUB_DIR."
    )


def _redraw(report: Report) -> None:
    with report.screen.taken_over() as draw:
        while report.summary.status == "running":
            draw(report.one_screen())
            time.sleep(REFRESH_SECONDS)
            report.summary.refresh()
            report.screen.measure()


def _narrate(report: Report) -> None:
    """Where nothing can be redrawn: a line with the metrics that moved, whenever some did."""
    summary = report.summary
    seen: dict[str, tuple[int, int, str]] = {}
    while True:
        now = {k: (c.count, c.last_step, formats.number(c.last)) for k, c in summary.curves.items()}
        chosen = keys.select(now, report.patterns, strict=False)
        if moved := [key for key in chosen if seen.get(key) != now[key]]:
            values = "  ".join(f"{key}={now[key][-1]}" for key in moved)
            report.screen.write([[Span(f"step {summary.step}  {values}")]])
        seen = now
        if summary.status != "running":
            return
        time.sleep(REFRESH_SECONDS)
        summary.refresh()
