"""``hub import``."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from hub.cli.formats import count
from hub.cli.options import Json, parse_options
from hub.cli.screen import ascii_json
from hub.cli.verify import verdict_lines
from hub.errors import UsageError
from hub.names import printable

if TYPE_CHECKING:
    from hub.importing.places import Import
    from hub.importing.report import Imported

_COUNTABLE = ("text", "table", "image", "video", "histogram", "artifact", "alert")
_WOULD = {"new": "would be imported", "grown": "would be read again"}


def import_(
    place: Annotated[
        str, typer.Argument(metavar="PLACE", help="A folder, a file or a URL. It is only read.")
    ],
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="NAME", help="The source. Default: the one that fits."),
    ] = None,
    to: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Send each run on to this tracker.")
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Read each copy back, and compare it.")
    ] = False,
    project: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Only runs of this project.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Only runs with this name; * works.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only runs that began then or later.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only runs that began before then.")
    ] = None,
    artifacts: Annotated[
        bool, typer.Option("--artifacts", help="Also copy files and models.")
    ] = False,
    option: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME.KEY=VALUE", help="An option for a tracker, or with from.KEY the source."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would be read, and write nothing.")
    ] = False,
    json: Json = False,
) -> None:
    """Bring runs in from a tracker's store. Exits with 1 if anything is damaged or differs.

    \b
    hub import old_logs --to mlflow --verify
    hub import sqlite:///mlflow.db --project 'vision*' --since 2025-01-01
    """
    from hub.hookspecs.source import Wanted
    from hub.importing.places import Import, to_time

    options = parse_options(option or [])
    own = options.pop("from", {})
    if options and not to:
        raise UsageError(f"--option names {', '.join(options)}, but nothing is sent. Add --to.")
    wanted = Wanted(project=project, name=name, since=to_time(since), until=to_time(until))
    reports = []
    with contextlib.redirect_stdout(sys.stderr):  # An SDK may print.
        job = Import(place, source, wanted, own, to or [], options)
    with _progress(job) as (advance, say):
        for report in job.run(
            verify=verify, artifacts=artifacts, dry_run=dry_run, on_progress=lambda: advance(0)
        ):
            reports.append(report)
            advance(report.id is not None)
            for line in () if json else _lines(report, dry_run=dry_run):
                say(printable(line))
    runs = [report for report in reports if report.outcome != "left out"]
    print(
        ascii_json(msgspec.to_builtins(reports), indent=2)
        if json
        else _total(job, runs, verify and not dry_run)
    )
    raise typer.Exit(0 if runs and all(report.ok for report in runs) else 1)


@contextlib.contextmanager
def _progress(job: "Import") -> Iterator[tuple[Callable[[int], None], Callable[[str], None]]]:
    """A function that counts runs, and one that prints a line above the bar."""
    if not sys.stderr.isatty():
        yield lambda runs: None, lambda line: print(line, flush=True)
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = BarColumn(), MofNCompleteColumn(), TextColumn("runs, {task.fields[items]:,} items")
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=len(job.runs), items=0)
        yield lambda runs: bar.update(task, advance=runs, items=job.items), print


def _lines(report: "Imported", *, dry_run: bool) -> Iterator[str]:
    if report.id:
        state = _WOULD.get(report.outcome, report.outcome) if dry_run else report.outcome
        added = f", {_added(report.added)}" if report.added else ""
        yield f"{report.id} {report.name}: {state}{added}"
    details = [
        *([f"left out: {_left_out(report.left_out)}"] if report.left_out else ()),
        *report.problems,
        *report.notes,
        *(f"{tracker}: {link}" for tracker, link in report.links.items()),
        *(line for verdict in report.verdicts for line in verdict_lines(verdict)),
    ]
    yield from ("  " * bool(report.id) + line for line in details)


def _added(kinds: Mapping[str, int]) -> str:
    nouns = {"metrics": "point", "params": "param"} | {kind: kind for kind in _COUNTABLE}
    return ", ".join(count(n, nouns.get(kind, f"{kind} item")) for kind, n in kinds.items())


def _left_out(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{what} ({number:,})" for what, number in counts.items())


def _total(job: "Import", reports: "list[Imported]", verify: bool) -> str:
    if not reports:
        why = "None of its runs passes the filters" if job.filtered else "It has no runs"
        return f"Nothing to import from {job.source.name}. {why}."
    outcomes = Counter(report.outcome for report in reports)
    text = f"From {job.source.name}: {', '.join(f'{n:,} {what}' for what, n in outcomes.items())}."
    if troubled := sum(not report.ok for report in reports):
        text += f" With a problem: {troubled:,}."
    if verify and not any(report.verdicts for report in reports):
        text += " No run has a copy to verify; --to makes one."
    return text
