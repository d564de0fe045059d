"""``hub verify``."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from hub.cli.options import Json
from hub.cli.screen import ascii_json
from hub.errors import JournalError
from hub.names import printable
from hub.query.search import list_runs, read_run
from hub.settings import load_settings, split_names

if TYPE_CHECKING:
    from hub.importing.differences import Verdict

_SHOWN = 20


def verify(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN", help="Ids, names or paths. Default: every run."),
    ] = None,
    tracker: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this tracker's copies.")
    ] = None,
    server: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Let your credentials go to this server of the run's."),
    ] = None,
    json: Json = False,
) -> None:
    """Read runs back from their trackers, and compare. Exits with 1 if anything differs."""
    from hub.importing.verify import verify as verify_run

    records = [read_run(run) for run in runs] if runs else list_runs()
    trackers = split_names(tracker or [])
    results, whole = {}, True
    for record in records:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # An SDK may print.
                verdicts = verify_run(record, trackers=trackers, servers=server or ())
        except JournalError as error:  # One bad folder must not hold up the others.
            print(printable(f"{record.id} {error}"), file=sys.stderr)
            whole = False
            continue
        results[record.id] = verdicts
        whole &= all(verdict.ok for verdict in verdicts)
        lines = [line for verdict in verdicts for line in verdict_lines(verdict)]
        for line in () if json else lines or ["has no copy to verify"]:
            print(printable(line if line.startswith(" ") else f"{record.id} {line}"), flush=True)
    if json:
        print(ascii_json(msgspec.to_builtins(results), indent=2))
    elif not records:
        print(
            printable(f"No runs in {load_settings().root()}. Name a run's folder, or set HUB_DIR.")
        )
    found = {verdict.tracker for verdicts in results.values() for verdict in verdicts}
    if absent := [name for name in trackers if name not in found]:
        print(printable(f"No run has a copy in {', '.join(absent)}."), file=sys.stderr)
    raise typer.Exit(0 if whole and not absent else 1)


def verdict_lines(verdict: "Verdict") -> Iterator[str]:
    rest = f"not compared: {', '.join(verdict.not_compared)}" if verdict.not_compared else ""
    if verdict.differences:
        yield f"{verdict.tracker} differs, in {verdict.destination}:"
        yield from (f"  {line}" for line in verdict.differences[:_SHOWN])
        if more := len(verdict.differences[_SHOWN:]):
            yield f"  and {more:,} more, which --json lists"
    elif verdict.compared or not rest:
        yield f"{verdict.tracker} has all {verdict.compared:,} items" + f"; {rest}" * bool(rest)
    else:
        yield f"{verdict.tracker}: {rest}"
