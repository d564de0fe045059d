"""A key's table, put together from the calls that logged it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from hub.capture.cells import Cell
from hub.journal.tables import Rows, read_table


def join(paths: Iterable[Path]) -> Rows:
    """The files' rows in order, under all of their columns. A cell that one lacks is ``None``."""
    tables = [read_table(path) for path in paths]
    columns = list(dict.fromkeys(name for table in tables for name in table.columns))
    return Rows(columns, [row for table in tables for row in _widened(table, columns)])


def _widened(table: Rows, columns: list[str]) -> Iterator[list[Cell]]:
    if table.columns == columns:
        return iter(table.rows)
    cells = (dict(zip(table.columns, row, strict=True)) for row in table.rows)
    return ([row.get(name) for name in columns] for row in cells)
