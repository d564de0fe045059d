"""``hub rename``."""

from typing import Annotated

import typer

from hub import notices
from hub.cli import options
from hub.cli.tag import label, say_who_lacks_edits
from hub.journal.edits import add_edits
from hub.names import printable
from hub.query.search import list_runs, read_run


def rename(
    run: Annotated[str, typer.Argument(metavar="RUN", help=options.RUN_HELP)],
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new name.")],
) -> None:
    """Give a run another name.

    Its id, folder and status stay. Trackers get the name at the next `hub sync`.
    """
    record, name = read_run(run), label(name, "name")
    add_edits(record.dir, name=name)
    print(printable(f"{record.id} is now called {name}"))
    if taken := [r.id for r in list_runs() if r.id != record.id and name in (r.id, r.name)]:
        notices.warn(f"{name!r} also names the run {taken[0]}, so give commands this one's id.")
    say_who_lacks_edits([record])
