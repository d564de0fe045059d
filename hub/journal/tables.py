"""A table's file. Its images are within it, so that it is whole wherever it is sent."""

from pathlib import Path
from typing import Any

import msgspec

from hub.capture.cells import Cell, CellImage
from hub.errors import JournalError
from hub.journal.codec import UNREADABLE, from_json, to_tagged_json


class Rows(msgspec.Struct):
    """A table's contents. Each row has a cell for each column."""

    columns: list[str]
    rows: list[list[Cell]]

    def has_images(self) -> bool:
        return any(isinstance(cell, CellImage) for row in self.rows for cell in row)

    def to_pandas(self) -> Any:
        """A DataFrame. It needs pandas."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=self.columns)


def encode_table(table: Rows) -> bytes:
    return to_tagged_json(msgspec.to_builtins(table))


def read_table(path: Path) -> Rows:
    """The columns and rows in a table's file."""
    try:
        table = msgspec.convert(from_json(path.read_bytes()), Rows)
    except UNREADABLE as error:
        raise JournalError(f"The table in {path} is damaged: {error}") from error
    if any(len(row) != len(table.columns) for row in table.rows):
        raise JournalError(f"The table in {path} is damaged: a row does not fit its columns")
    return table
