"""``hub sync``."""

from typing import Annotated

import typer

from hub import limits
from hub.capture.parts import read_choices, with_known_names
from hub.capture.secrets import mask
from hub.cli.options import parse_options
from hub.delivery.sync import PlannedJob, plan, send
from hub.discovery.selection import tracker_names
from hub.errors import JournalError, UsageError
from hub.journal.destinations import Address
from hub.journal.folder import RunFolder
from hub.names import printable
from hub.query.backlog import backlog_of
from hub.query.search import list_runs, read_run
from hub.settings import load_settings, split_names


def sync(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN", help="Ids, names or paths. Default: every run."),
    ] = None,
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Send to this tracker, set up as it is here and now."),
    ] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME.KEY=VALUE", help="An option for a tracker."),
    ] = None,
    server: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Let your credentials go to this server of the run's."),
    ] = None,
    capture: Annotated[
        str | None,
        typer.Option(
            metavar="PART=NAME,...", help="Who gets what the runs recorded by themselves."
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="Give up after this long without progress."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say where data would go, and send nothing.")
    ] = False,
    mark_killed: Annotated[
        bool,
        typer.Option("--mark-killed", help="End the named runs, whose machine or container died."),
    ] = False,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Send everything again, as after a backend's loss.")
    ] = False,
    outside_files: Annotated[
        bool,
        typer.Option("--outside-files", help="Also send files logged with copy=False."),
    ] = False,
    skip_held: Annotated[
        bool, typer.Option("--skip-held", help="Give up on what is held back.")
    ] = False,
) -> None:
    """Send trackers what they lack. Exits with 1 if anything is left."""
    if mark_killed and not runs:
        raise UsageError("--mark-killed needs the runs' names: others may still be training.")
    settings, options = load_settings(), parse_options(option or [])
    parts = with_known_names(
        read_choices(capture, "--capture", UsageError), tracker_names(settings)
    )
    records = [read_run(run) for run in runs] if runs else list_runs()
    if not records:
        print(printable(f"No runs in {settings.root()}. Name a run's folder, or set HUB_DIR."))
    complete = True
    for record in records:
        try:
            if mark_killed and not dry_run:
                _mark_killed(record.folder)
            jobs = plan(
                record.folder,
                split_names(to or []),
                options,
                settings,
                again=from_start,
                servers=server or (),
                capture=parts,
            )
            if runs and not jobs:
                _say(record.id, "has no tracker. Choose one with --to.")
            for job in jobs:
                if job.target:
                    how = ", without credentials" * bool(job.unnamed)
                    _say(record.id, f"-> {_describe(job.address)}{how}")
            if not dry_run:
                patience = min(
                    settings.finish_timeout if timeout is None else timeout, limits.TIMEOUT
                )
                send(
                    jobs,
                    timeout=patience,
                    outside_files=outside_files,
                    from_start=from_start,
                    skip_held=skip_held,
                )
        except JournalError as error:  # One bad folder must not hold up the others.
            _say(record.id, str(error))
            complete = False
            continue
        for job in jobs:
            if job.left or not (dry_run and job.target):
                _say(record.id, f"{job.address.tracker} {job.left or _up_to_date(job)}")
        if jobs and (outcome := record.folder.outcome()).status == "running":
            advice = f": {outcome.doubt}. If it died, use --mark-killed" if outcome.doubt else ""
            _say(record.id, f"is left open{advice}.")
        complete &= not any(job.left or (dry_run and job.target) for job in jobs)
    raise typer.Exit(0 if complete else 1)


def _up_to_date(job: PlannedJob) -> str:
    if job.is_origin:
        return "has it already: the run came from there"
    skipped = backlog_of(job.destination).skipped
    note = f" (it has no place for {', '.join(skipped)} data)" if skipped else ""
    return f"is up to date{note}" + (f": {job.link}" if job.link else "")


def _mark_killed(folder: RunFolder) -> None:
    for attempt in folder.attempts()[-1:]:
        if attempt.lives_here():
            raise JournalError("is still training on this machine, and is not marked as killed.")
        attempt.record_death()


def _describe(address: Address) -> str:
    """With the settings: they, not the destination's label, decide where data goes."""
    shown = {
        key: value
        for key, value in mask(address.settings).items()
        if value and str(value) not in address.destination.split()
    }
    details = ", ".join(f"{key}={value}" for key, value in shown.items())
    return f"{address.tracker}: {address.destination}" + (f" ({details})" if details else "")


def _say(run: str, message: str) -> None:
    print(printable(f"{run} {message}"), flush=True)
