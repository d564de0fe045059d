"""Options that several commands take."""

from typing import Annotated, Any

import typer

from hub.capture.secrets import mask
from hub.errors import UsageError

RUN_HELP = "An id, the start of one, a name, or a run's folder."

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Patterns = Annotated[
    list[str] | None,
    typer.Option(
        "--metric", "-m", metavar="KEY", help="Only this metric; 'eval/*' works too. Repeatable."
    ),
]
Params = Annotated[
    list[str] | None,
    typer.Option(
        "--param", "-p", metavar="KEY", help="Add this param; 'model/*' works too. Repeatable."
    ),
]
Everything = Annotated[
    bool, typer.Option("--all", "-a", help="Leave out no param, metric or curve.")
]
LogScale = Annotated[bool, typer.Option("--log", help="Plot values on a logarithmic scale.")]


def parse_options(texts: list[str]) -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {}
    for text in texts:
        path, equals, value = text.partition("=")
        name, _, key = path.strip().partition(".")
        if not (equals and name and key):
            raise UsageError(f"--option takes NAME.KEY=VALUE, not {mask([text])[0]!r}.")
        options.setdefault(name, {})[key] = value
    return options
