"""``hub rm``."""

import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import typer

from hub import notices
from hub.cli import formats
from hub.cli.filters import Runs, choose, with_filters
from hub.cli.layout import Column, heading, paragraph, table
from hub.cli.screen import Line, Screen, Span
from hub.errors import JournalError, UsageError
from hub.journal import removal
from hub.journal.destinations import InlineDestination
from hub.journal.folder import RunFolder
from hub.query.backlog import deliveries
from hub.query.latest import Latest
from hub.query.record import RunRecord
from hub.query.search import read_run
from hub.query.selection import Filters

_NAMED = 5
"""How many runs a refusal names."""


@with_filters
def rm(
    filters: Filters,
    runs: Runs = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also runs that are live or not fully delivered.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would go, and remove nothing.")
    ] = False,
) -> None:
    """Delete runs' folders. What trackers have stays.

    \b
    hub rm first-try
    hub rm --status failed --where 'step<10'
    """
    if not (runs or filters.narrows):
        raise UsageError("Name the runs, or pick them with a filter such as --where or --status.")
    for each in runs if runs and yes else ():
        _refuse_prefix(each)
    picked = choose(runs, filters)
    if yes and picked.unknown_tags:  # Misspelt, `tag != keep` holds for every run.
        raise UsageError("Removed nothing: with --yes, a condition must name tags that exist.")
    chosen = picked.runs
    if not force:
        _refuse_losses([run.record for run in chosen])
    screen, sizes = Screen(), [removal.size_of(run.record.folder) for run in chosen]
    screen.write([*_table(screen, chosen, sizes), [], *_consequences(screen, chosen)])
    amount = f"{formats.count(len(chosen), 'run')} ({formats.size(sum(sizes))})"
    if dry_run:
        print(f"Would remove {amount}.")
        return
    if not yes:
        _ask(f"Remove {amount}? [y/N] ")
        if not force:  # One may have been resumed while the question stood.
            _refuse_losses([run.record for run in chosen])
    removed = []
    for run, size in zip(chosen, sizes, strict=True):
        try:
            removal.remove(run.record.folder)
            removed.append(size)
        except JournalError as error:  # One bad folder must not hold up the others.
            notices.warn(str(error))
    print(f"Removed {formats.count(len(removed), 'run')} ({formats.size(sum(removed))}).")
    raise typer.Exit(0 if len(removed) == len(chosen) else 2)


def _refuse_prefix(given: str) -> None:
    """Once ``trial1`` is gone, the same command would otherwise take ``trial10``."""
    record = read_run(given)
    is_path = os.path.realpath(os.path.expanduser(given)) == os.path.realpath(record.dir)
    if not is_path and given not in (record.id, record.name):
        raise UsageError(f"{given!r} is only the start of {record.id!r}. --yes needs a whole id.")


def _refuse_losses(records: Sequence[RunRecord]) -> None:
    for record in records:
        if count := removal.runs_within(record.folder):
            raise UsageError(
                f"Removed nothing: {record.dir} holds {formats.count(count, 'other run')}."
                " Remove or move those first, or add --force."
            )
    if reasons := [f"{record.id} {why}" for record in records if (why := _loss(record))]:
        more = f"; and {len(reasons) - _NAMED:,} more" * (len(reasons) > _NAMED)
        raise UsageError(
            f"Removed nothing: {'; '.join(reasons[:_NAMED])}{more}. Let a live run end, and send"
            " the rest with `hub sync`, or add --force."
        )


def _loss(record: RunRecord) -> str | None:
    if (outcome := record.folder.outcome()).status == "running":
        return f"may be running ({outcome.doubt})" if outcome.doubt else "is running"
    left = [
        each
        for each in deliveries(record.folder, outcome, record.folder.sizes())
        if not each.backlog.has_data
    ]
    return f"is not fully in {', '.join(each.tracker for each in left)}" if left else None


def _ask(question: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UsageError("Removed nothing: there is no terminal to ask in. Add --yes.")
    print(question, end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        print("Removed nothing.")
        raise typer.Exit(1)


def _copies(run: Latest) -> dict[str, str]:
    """For each backend that keeps the run, how much of it that is."""
    folder = run.record.folder
    origins = folder.header.origins.items()
    copies = {name: "" for name, stores in origins if any(_outlasts(s, folder) for s in stores)}
    copies |= {each.tracker: "" for each in InlineDestination.all(folder)}
    size = sum(folder.sizes().values())
    for each in run.deliveries:
        if not _outlasts(each.destination or "", folder) or each.backlog.bytes_behind >= size:
            continue
        if not each.backlog.has_data:
            copies[each.tracker] = f" (lacks {formats.backlog(each.backlog)})"
        else:
            skipped = ", ".join(each.backlog.skipped)
            copies[each.tracker] = f" (without {skipped})" if skipped else ""
    return copies


def _outlasts(place: str, folder: RunFolder) -> bool:
    """Whether a tracker's store is still there once the folder is gone, as far as can be told."""
    # A destination is free text: only one without spaces is surely just a path.
    if os.path.isabs(place) and " " not in place and not os.path.exists(place):
        return False
    paths = "|".join(re.escape(str(path)) for path in (folder.path, folder.path.resolve()))
    return not re.search(rf"({paths})([/\\, ]|\Z)|in the run's folder", place)


def _table(screen: Screen, runs: Sequence[Latest], sizes: Sequence[int]) -> list[Line]:
    stays = []
    for run in runs:
        places = [name + note for name, note in _copies(run).items()]
        if run.record.dir.is_symlink():
            places.insert(0, f"{run.record.dir.resolve()}: only the link goes")
        stays.append(Span(", ".join(places)) if places else Span("nowhere", "yellow"))
    # A copy has the id of its original.
    ids = Counter(run.record.id for run in runs)
    labels = [r.id if ids[r.id] == 1 else formats.nearby(r.dir) for r in (e.record for e in runs)]
    columns = [
        Column(heading("ID"), [Span(label, "cyan") for label in labels], least=12),
        Column(heading("NAME"), [Span(run.record.name) for run in runs], least=12),
        Column(heading("STATUS"), [formats.status(run.status, run.doubt) for run in runs]),
        Column(heading("SIZE"), [Span(formats.size(size)) for size in sizes], right=True),
        Column(heading("STAYS IN"), stays),
    ]
    return table(screen, columns)


def _consequences(screen: Screen, runs: Sequence[Latest]) -> list[Line]:
    copies = [_copies(run) for run in runs if not run.record.dir.is_symlink()]
    lines = []
    if kept := Counter(name for each in copies for name in each):
        keeps = ", ".join(f"{name} keeps {formats.count(n, 'run')}" for name, n in kept.items())
        lines += paragraph(screen, f"hub deletes nothing in a backend: {keeps}.")
    if only := sum(not each for each in copies):
        lines += paragraph(
            screen, f"No backend has a copy of {formats.count(only, 'run')}.", "yellow"
        )
    if any(run.status == "running" for run in runs):
        advice = "A training that still runs makes its folder anew. Stop it first."
        lines += paragraph(screen, advice, "yellow")
    return lines
