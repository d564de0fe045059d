"""The options by which commands pick runs."""

import functools
import inspect
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Annotated, Any

import typer

from hub import notices
from hub.cli import options
from hub.errors import RunNotFoundError, UsageError
from hub.names import suggest
from hub.query.record import RunRecord
from hub.query.search import list_runs, read_run, without_repeats
from hub.query.selection import Filters, Selection, select
from hub.settings import load_settings

Runs = Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help=options.RUN_HELP)]


class StatusChoice(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    KILLED = "killed"


def _filters(
    where: Annotated[
        list[str] | None,
        typer.Option(
            "--where",
            "-w",
            metavar="EXPR",
            help="Only runs that fit, as in 'lr>1e-4 and min(eval/loss)<0.3'. Repeatable.",
        ),
    ] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Only this project.")] = None,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="Only this group.")] = None,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only runs with this tag.")
    ] = None,
    status: Annotated[
        StatusChoice | None, typer.Option(case_sensitive=False, help="Only runs with this status.")
    ] = None,
    sort: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Order by a metric, 'min(KEY)', 'max(KEY)' or a param."),
    ] = None,
    reverse: Annotated[
        bool, typer.Option("--reverse", "-r", help="Newest, or highest, first.")
    ] = False,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only the N best by --sort.")
    ] = None,
    last: Annotated[
        int | None,
        typer.Option("--last", "-n", min=1, metavar="N", help="Only the N newest, or as --top."),
    ] = None,
) -> Filters:
    if top and sort is None:
        raise UsageError("--top needs --sort, as in --sort eval/loss. -n gives the newest runs.")
    if top and last:
        raise UsageError("--top and -n do not go together. Leave out one of them.")
    return Filters(
        where=where or (),
        project=project,
        group=group,
        tag=tag,
        status=status and status.value,
        sort=sort,
        reverse=reverse,
        top=top or last,
    )


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these options, and passes them on as its argument ``filters``."""
    added = inspect.signature(_filters).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "filters"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *added.values())]

    @functools.wraps(command)
    def call(**given: Any) -> None:
        command(filters=_filters(**{name: given.pop(name) for name in added}), **given)

    vars(call)["__signature__"] = inspect.Signature(parameters)
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    return call


def named(runs: Sequence[str]) -> list[RunRecord]:
    """Each once. A link to a run's folder is that run."""
    return without_repeats([read_run(each) for each in runs])


def choose(runs: Sequence[str] | None, filters: Filters) -> Selection:
    """Of the runs that are named, or else of all. It is a mistake if none fits."""
    records = named(runs) if runs else list_runs()
    if runs and filters.top:
        records.sort(key=lambda record: record.created)
    if not (selection := select(records, filters)).runs:
        raise RunNotFoundError(none_fits(records, filters))
    if selection.order and len(selection.runs) < selection.fitting:
        notices.say(selection.order.describe(len(selection.runs), selection.fitting))
    return selection


def none_fits(records: Sequence[RunRecord], filters: Filters) -> str:
    if not records:
        return f"No runs in {load_settings().root()}. HUB_DIR says where they are."
    message = f"No run fits, of {len(records):,}."
    for noun, wanted, known in (
        ("project", filters.project, {record.project for record in records}),
        ("group", filters.group, {record.group for record in records if record.group}),
        ("tag", filters.tag, {tag for record in records for tag in record.tags}),
    ):
        if wanted is not None and wanted not in known:
            message += f" None has the {noun} {wanted!r}.{suggest(wanted, known)}"
    return message
