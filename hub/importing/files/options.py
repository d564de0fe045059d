"""What a user can say of a file that does not say it itself."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class Options(Struct, kw_only=True, frozen=True):
    separator: Annotated[str, Meta(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    step: str | None = None
    """The column that counts the steps."""
    kind: str | None = None
    """What ``hub export --kind`` was given. Some kinds have the same columns."""
    table: str | None = None
    """The file is a table, to be stored under this key."""
    run_dir: str | None = None
    """The folder of the run that was exported, which holds its media."""


def remedy(name: str, example: str) -> str:
    return f"add --option from.{name}={example}"
