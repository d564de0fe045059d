"""A table's file. Its images are within it, so that it is whole wherever it is sent."""

from pathlib import Path

import msgspec

from hub.capture.cells import Cell
from hub.journal.codec import from_json, to_tagged_json


class Rows(msgspec.Struct):
    """A table's contents. Each row has a cell for each column."""

    columns: list[str]
    rows: list[list[Cell]]


def encode_table(table: Rows) -> bytes:
    return to_tagged_json(msgspec.to_builtins(table))


def read_table(path: Path) -> Rows:
    """The columns and rows in a table's file."""
    return msgspec.convert(from_json(path.read_bytes()), Rows)
