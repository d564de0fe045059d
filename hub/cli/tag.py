"""``hub tag``."""

from collections.abc import Sequence
from typing import Annotated

import typer

from hub import notices
from hub.capture.values import to_label
from hub.cli.filters import Runs, choose, with_filters
from hub.errors import JournalError, UsageError
from hub.journal.destinations import Destination, InlineDestination
from hub.journal.edits import add_edits
from hub.names import printable, suggest
from hub.query.record import RunRecord
from hub.query.selection import Filters


@with_filters
def tag(
    filters: Filters,
    runs: Runs = None,
    add: Annotated[
        list[str] | None, typer.Option("--add", "-a", metavar="TAG", help="Add it. Repeatable.")
    ] = None,
    remove: Annotated[
        list[str] | None,
        typer.Option("--remove", "-d", metavar="TAG", help="Take it away. Repeatable."),
    ] = None,
) -> None:
    """Add tags to runs, or take them away.

    The status stays. Trackers get the change at the next `hub sync`.

    \b
    hub tag baseline --add paper --remove draft
    hub tag --sort eval/loss --top 3 --add best
    """
    added, removed = ([label(each, "tag") for each in tags or ()] for tags in (add, remove))
    if not (added or removed):
        raise UsageError("Say what to change, as in: hub tag RUN --add TAG, or --remove TAG.")
    if both := set(added) & set(removed):
        raise UsageError(f"The tag {min(both)!r} is both added and removed. Leave out one.")
    if not (runs or filters.narrows):
        raise UsageError("Name the runs, or pick them with a filter such as --where or --group.")
    records = [run.record for run in choose(runs, filters).runs]
    known = {each for record in records for each in record.tags}
    for each in removed:
        if each not in known:
            notices.warn(f"No such run has the tag {each!r}.{suggest(each, known)}")
    failed = False
    for record in records:
        new, old = [t for t in added if t not in record.tags], [*{*removed} & {*record.tags}]
        try:
            if new or old:
                add_edits(record.dir, add=new, remove=sorted(old))
        except JournalError as error:  # One bad folder must not hold up the others.
            notices.warn(str(error))
            failed = True
        else:
            tags = ", ".join(RunRecord(record.dir).tags)
            print(printable(f"{record.id} has " + (f"the tags {tags}" if tags else "no tags")))
    say_who_lacks_edits(records)
    raise typer.Exit(2 if failed else 0)


def label(text: str, noun: str) -> str:
    if not text.strip():
        raise UsageError(f"A {noun} cannot be empty.")
    return to_label(text.strip())


def say_who_lacks_edits(records: Sequence[RunRecord]) -> None:
    trackers = {
        each.tracker
        for record in records
        for each in (*Destination.all(record.folder), *InlineDestination.all(record.folder))
        if each.lacks_edits(each.cursor())
    }
    if trackers:
        notices.say(f"`hub sync` sends this to {', '.join(sorted(trackers))}.")
