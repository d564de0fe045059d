"""``hub show``."""

import time
from typing import Annotated

import typer

from hub.cli import formats, keys, options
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
    everything: options.Everything = False,
    json: options.Json = False,
) -> None:
    """Show a run's params, metrics, curves and trackers.

    \b
    hub show
    hub show baseline -m 'eval/*' --log
    hub show --follow
    """
    if follow and json:
        raise UsageError("--follow and --json do not go together. Leave out one of them.")
    record = _newest() if run is None else read_run(run)
    summary = record.summarize()
    report = Report(Screen(), summary, metric or [], everything, log)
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
