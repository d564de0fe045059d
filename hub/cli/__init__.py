"""The ``hub`` command. Each module beside this one is a subcommand, or shared by them."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

import hub
from hub.errors import HubError
from hub.names import printable

COMMANDS: dict[str, dict[str, Any]] = {
    "ls": {},
    "show": {},
    "compare": {},
    "export": {},
    "tag": {},
    "rename": {},
    "rm": {},
    "sync": {},
    "import_": {"short_help": "Bring runs in from a tracker's store."},
    "verify": {"short_help": "Compare runs with their trackers' copies."},
    "run": {
        "short_help": "Track an unmodified training script.",
        # From the first word of the script's command on, every option is its own.
        "context_settings": {"allow_interspersed_args": False},
    },
    "plugins": {},
    "new_plugin": {},
}
"""Typer's options for each subcommand, under the name of its module and its function."""


def make_app(wanted: str | None = None) -> typer.Typer:
    """With only the ``wanted`` subcommand, if there is one: importing them all takes long."""
    app = typer.Typer(
        callback=_hub,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    modules = {module.rstrip("_").replace("_", "-"): module for module in COMMANDS}
    for name, module in modules.items():
        if name == wanted or wanted not in modules:
            function = getattr(import_module(f"hub.cli.{module}"), module)
            app.command(name, **COMMANDS[module])(function)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hub {hub.__version__}")
        raise typer.Exit


def _hub(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Look at runs, and send them to experiment trackers.

    Runs are in HUB_DIR (default: ./hub_runs). Name one by its id, the start of its id, its name or
    its folder. `hub COMMAND --help` tells more.
    """


def main() -> None:
    # Commands make many objects that stay, and hardly a cycle: looking for those, on the way and
    # at exit, would be wasted time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if sys.stdout is None:  # Started with standard output closed.
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            make_app(*sys.argv[1:2])(prog_name="hub")
        finally:
            sys.stdout.flush()  # Here, where a failure can be handled, rather than at exit.
    except HubError as error:
        _fail(str(error))
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        _drop_unwritten()
        sys.exit(1)
    except OSError as error:
        _drop_unwritten()
        _fail(
            f"{error.filename}: {error.strerror}."
            if error.filename
            else f"{error.strerror or error}."
        )
    except KeyboardInterrupt:
        sys.exit(130)


def _drop_unwritten() -> None:
    """Python flushes once more at exit, and would report a failure of its own."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str) -> NoReturn:
    print(f"hub: {printable(message)}", file=sys.stderr)
    sys.exit(2)
