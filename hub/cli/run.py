"""``hub run``."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from hub import notices
from hub.capture.values import to_key
from hub.cli.untracked import forget_watch, watch_for_a_run
from hub.discovery import catalog
from hub.discovery.entries import RESERVED, by_name, installed
from hub.discovery.plugin import TRACKER, Plugin
from hub.discovery.selection import check, find, load, merge_options
from hub.errors import SelectionError, UsageError
from hub.names import printable
from hub.settings import TYPED_IN, Settings, load_settings, split_names, working_folder

_SITE = Path(__file__).with_name("site")
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126  # As in a shell.


def run(
    command: Annotated[
        list[str],
        typer.Argument(metavar="COMMAND", help="After --, such as: python train.py --lr 0.1"),
    ],
    report_to: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Trackers, with commas. Default: all that are ready."),
    ] = None,
    project: Annotated[
        str | None, typer.Option(help="The project, whatever the script says.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(help="The run's name. Default: the one it is given, else the script's."),
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag. It can be repeated.")] = None,
) -> None:
    """Track an unmodified training script, and the processes that it starts."""
    settings, environment = load_settings(), dict(os.environ)
    names = split_names(report_to or settings.report_to)
    if report_to:
        if not names:
            raise UsageError("--report-to is empty. Name trackers, or give 'all' or 'none'.")
        environment["HUB_REPORT_TO"] = ",".join(dict.fromkeys(names))
    _check_trackers(names, settings)
    labels = {"PROJECT": project, "NAME": name, "TAGS": ",".join(tag or ())}
    environment |= {f"HUB_RUN_{key}": to_key(text) for key, text in labels.items() if text}
    others = environment.get("PYTHONPATH", "").split(os.pathsep)
    kept = [path for path in others if path != str(_SITE)] if others != [""] else []
    environment["PYTHONPATH"] = os.pathsep.join([str(_SITE), *kept])
    environment[TYPED_IN] = working_folder() or ""
    environment["HUB_ENABLE_ON_IMPORT"] = _triggers(settings)
    _warn_if_isolated(command)
    environment |= watch_for_a_run(settings.root())
    _become(command, environment)


def _check_trackers(names: list[str], settings: Settings) -> None:
    """A script may load data for an hour before its trainer would notice a typo."""
    known = by_name(installed("tracker", settings))
    options = merge_options(settings, None, known)
    for name in names:
        if name in RESERVED or name.startswith("-"):
            continue
        entry = find("tracker", name, known)
        if why := check(TRACKER, entry, options.get(entry.name, {})):
            if entry.blocked:
                raise SelectionError(f"The tracker {name!r} is not ready: {why}")
            # The script may yet log in, set a variable or start a trial.
            if not settings.offline:
                notices.warn(f"The tracker {name!r} is not ready yet: {why}")


def _triggers(settings: Settings) -> str:
    """The modules whose import enables hub. Nothing for "at once": a stranger's are unknown."""
    frameworks = {entry.name for entry in installed("framework", settings) if not entry.blocked}
    others = (e for e in installed("tracker", settings) if e.name not in catalog.TRACKERS)
    plugins = (load(TRACKER, entry) for entry in others)
    mirrors = any(isinstance(p, Plugin) and p.implements("hub_mirror") for p in plugins)
    if mirrors or frameworks - catalog.FRAMEWORKS.keys():
        return ""
    modules = (*catalog.FRAMEWORKS.values(), *catalog.TRACKERS.values(), *catalog.OTHER_MODULES)
    return ",".join(filter(None, modules))


def _warn_if_isolated(command: list[str]) -> None:
    if not Path(command[0]).name.startswith("python"):
        return
    words = iter(command[1:])
    for word in words:
        flags = word[1:]
        if not word.startswith("-") or flags[:1] in ("c", "m"):
            return
        if flags in ("W", "X"):
            next(words, None)
        elif flags.isalpha() and flags[0] not in "WX" and set(flags) & set("EIS"):
            notices.warn(
                f"With {word}, Python does not load hub, and nothing is tracked."
                " Leave it out, or call hub.enable() in the script."
            )


def _become(command: list[str], environment: dict[str, str]) -> NoReturn:
    """With exec, there is no process in between to get exit code, signals or streams wrong."""
    sys.stdout.flush()
    sys.stderr.flush()
    try:
        if os.name != "posix":
            program = shutil.which(command[0]) or command[0]
            signal.signal(signal.SIGINT, lambda *_: None)  # The console tells the command too.
            raise typer.Exit(subprocess.call([program, *command[1:]], env=environment))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps it.
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        forget_watch(environment)
        reason = getattr(error, "strerror", None) or "The command is empty"
        hint = " Put python before a script's name." if command[0].endswith(".py") else ""
        if " " in command[0].strip():
            hint = " Give the command as separate words, without quotes around it."
        print(printable(f"hub: Cannot run {command[0]!r}: {reason}.{hint}"), file=sys.stderr)
        missing = isinstance(error, FileNotFoundError | ValueError)
        raise typer.Exit(_NOT_FOUND if missing else _NOT_EXECUTABLE) from None
