"""Options that several commands take."""

from typing import Annotated

import typer

RUN_HELP = "An id, the start of one, a name, or a run's folder."

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Patterns = Annotated[
    list[str] | None,
    typer.Option(
        "--metric", "-m", metavar="KEY", help="Only this metric; 'eval/*' works too. Repeatable."
    ),
]
Everything = Annotated[
    bool, typer.Option("--all", "-a", help="Leave out no param, metric or curve.")
]
LogScale = Annotated[bool, typer.Option("--log", help="Plot values on a logarithmic scale.")]
