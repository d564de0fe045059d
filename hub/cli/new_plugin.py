"""``hub new-plugin``."""

import re
import shlex
from enum import StrEnum
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from hub.cli.screen import Screen, Span
from hub.discovery import catalog
from hub.errors import UsageError

TEMPLATES = Path(__file__).parent / "templates"
_NAME = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*")
_LONGEST = 40
_TAKEN = {"all", "none", "hub", "core", "files", "nan_guard", "autonlp"}
_TAKEN |= {*catalog.TRACKERS, *catalog.FRAMEWORKS}


class Kind(StrEnum):
    TRACKER = "tracker"
    CALLBACK = "callback"
    SOURCE = "source"


def new_plugin(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="What users will write to choose the plugin.")
    ],
    kind: Annotated[
        Kind,
        typer.Option(
            case_sensitive=False,
            help="A tracker stores runs, a source reads them, and a callback steers.",
        ),
    ] = Kind.TRACKER,
    dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where to write. Default: ./hub-NAME.")
    ] = None,
) -> None:
    """Write a plugin package that works, with its tests.

    \b
    hub new-plugin acme
    hub new-plugin patience --kind callback
    """
    name = _checked(name)
    words = re.split("[-_]", name)
    fields = {
        "name": name,
        "kind": kind.value,
        "distribution": "-".join(["hub", *words]),
        "module": "_".join(["hub", *words]),
        "variable": "_".join([*words, "dir"]).upper(),
        "Class": "".join(word.capitalize() for word in [*words, kind]),
    }
    folder = (dir or Path(fields["distribution"])).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder. Choose another with --dir.")
    files = {
        "pyproject.toml": "pyproject.toml.in",
        "README.md": f"{kind}/README.md.in",
        f"{fields['module']}/__init__.py": f"{kind}/plugin.py.in",
        f"tests/test_{fields['module']}.py": f"{kind}/tests.py.in",
    }
    for target, source in files.items():
        template = Template((TEMPLATES / source).read_text("utf-8"))
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        (folder / target).write_text(template.substitute(fields), "utf-8")
    (folder / fields["module"] / "py.typed").touch()

    place = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    commands = [f"cd {place}", "pip install -e '.[test]'", "pytest", "hub plugins"]
    Screen().write(
        [
            [Span(f"Wrote the {kind} "), Span(name, "bold"), Span(f" to {folder}:")],
            *([Span(f"  {target}", "dim")] for target in files),
            [],
            [Span("Install it, test it, and see that hub finds it:")],
            *([Span(f"  {command}", "cyan")] for command in commands),
        ]
    )


def _checked(given: str) -> str:
    """``hub-acme`` names the package of the plugin ``acme``."""
    name = re.sub(r"\Ahub[-_]", "", given.strip().lower())
    if len(name) > _LONGEST or not _NAME.fullmatch(name):
        raise UsageError(
            f"{given!r} cannot name a plugin. Use up to {_LONGEST} of a-z and 0-9, a letter first,"
            " with - or _ between words, as in my_store."
        )
    if name.replace("-", "_") in _TAKEN:
        raise UsageError(f"The name {name!r} is one of hub's own. Choose another, as in my_{name}.")
    return name
