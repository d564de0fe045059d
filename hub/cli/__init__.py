"""The ``hub`` command. Each module beside this one is a subcommand, or shared by them."""

import sys

import typer

from hub.cli import plugins, sync
from hub.errors import HubError
from hub.names import printable

app = typer.Typer(
    help="Look at runs, and send them to experiment trackers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("plugins")(plugins.plugins)
app.command("sync")(sync.sync)


def main() -> None:
    try:
        app(prog_name="hub")
    except HubError as error:
        print(f"hub: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
