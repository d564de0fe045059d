"""The shapes in which tables are logged, as columns and rows. No library of frames is imported."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from itertools import islice, zip_longest
from typing import Any

from hub import limits
from hub.capture.omegaconf import readable
from hub.capture.secrets import mask_certain
from hub.errors import UsageError
from hub.names import encodable, made_unique

_FRAMES = {"pandas": ["DataFrame"], "polars": ["DataFrame"], "pyarrow": ["Table", "RecordBatch"]}
Grid = tuple[list[Any], Iterable[Sequence[Any]]]


def is_data_frame(value: Any) -> bool:
    return any(_is(value, library, name) for library, names in _FRAMES.items() for name in names)


def to_grid(
    value: Any, columns: Iterable[Any] | None, warn: Callable[[str], None]
) -> tuple[list[str], list[Sequence[Any]]]:
    """Names that differ, and rows of the cells as they were given, with one for each name.

    ``columns`` names the cells of plain rows, and chooses among cells that have names.
    """
    chosen = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    names, given = _named(value, chosen, warn)
    most = limits.TABLE_CELLS // max(len(names), 1)
    rows = list(islice(given, most + 1))
    if len(rows) > most:
        del rows[most:]
        warn(f"was cut to {most:,} rows: one call takes {limits.TABLE_CELLS:,} cells")
    if len(names) > limits.TABLE_COLUMNS:
        raise UsageError(
            f"it has {len(names):,} columns, and the limit is {limits.TABLE_COLUMNS:,}."
            " Use log_artifact"
        )
    return made_unique([_label(name) for name in names]), rows


def _named(value: Any, chosen: list[Any] | None, warn: Callable[[str], None]) -> Grid:
    if _is(value, "pandas", "Series"):
        value = value.to_frame()
    if _is(value, "pandas", "DataFrame"):
        return _of_pandas(value, chosen)
    if is_data_frame(value):
        value = value.to_pydict() if hasattr(value, "to_pydict") else value.to_dict(as_series=False)
    elif fields := getattr(getattr(value, "dtype", None), "names", None):  # NumPy's records.
        value = {name: value[name] for name in fields}
    if isinstance(value := readable(value), Mapping):
        return _of_columns(value, chosen, warn)
    if not _is_sequence(value):
        raise UsageError(
            f"this {type(value).__name__} is no table. Pass a DataFrame, a list of rows or of"
            " dicts, or a dict of columns"
        )
    # Each row has a cell at least, so this bounds an endless generator.
    rows = [_fields(row) for row in islice(_items(value), limits.TABLE_CELLS + 1)]
    records = [row for row in rows if isinstance(row, Mapping)]
    if not records:
        return _of_rows(rows, chosen, warn)
    if len(records) < len(rows):
        raise UsageError("only some of its rows are dicts. Give all of them one form")
    names = _choose(list(dict.fromkeys(name for row in records for name in row)), chosen)
    return names, ([row.get(name) for name in names] for row in records)


def _of_pandas(frame: Any, chosen: list[Any] | None) -> Grid:
    pandas, index = sys.modules["pandas"], frame.index
    counts = isinstance(index, pandas.RangeIndex) or index.equals(pandas.RangeIndex(len(index)))
    columns = list(frame.items())
    if not (counts and index.name is None):
        labels = ["index" if name is None else name for name in index.names]
        columns[:0] = [(name, index.get_level_values(at)) for at, name in enumerate(labels)]
    if chosen is not None:
        _choose([name for name, _ in columns], chosen)
        columns = [column for name in chosen for column in columns if column[0] == name]

    def cells(column: Any) -> Iterable[Any]:
        """Among texts and dates, pandas writes NaN for what is missing."""
        if column.dtype.kind == "f":
            return column  # type: ignore[no-any-return]
        return (None if gap else cell for cell, gap in zip(column, column.isna(), strict=True))

    return [name for name, _ in columns], zip(*(cells(each) for _, each in columns), strict=True)


def _of_columns(
    columns: Mapping[Any, Any], chosen: list[Any] | None, warn: Callable[[str], None]
) -> Grid:
    """A lone value, such as the step, is repeated in every row."""
    names = _choose(list(columns), chosen)
    lists = {
        name: list(islice(_items(columns[name]), limits.TABLE_CELLS + 1))
        for name in names
        if _is_sequence(columns.get(name))
    }
    lengths = {len(cells) for cells in lists.values()} or {1 if names else 0}
    if len(lengths) > 1:
        warn(f"has columns of {min(lengths):,} to {max(lengths):,} cells, so some cells are empty")
    filled = (lists.get(name, [columns.get(name)] * max(lengths)) for name in names)
    return names, zip_longest(*filled)


def _of_rows(rows: list[Any], chosen: list[Any] | None, warn: Callable[[str], None]) -> Grid:
    rows = [list(_items(row)) if _is_sequence(row) else [row] for row in rows]
    names = chosen or []
    widths = {len(row) for row in rows}
    if chosen is not None and widths - {len(names)}:
        warn(f"has {len(names):,} columns, and a row of {max(widths - {len(names)}):,} cells")
    names = [*names, *range(len(names), max(widths, default=0))]
    return names, (row + [None] * (len(names) - len(row)) for row in rows)


def _choose(names: list[Any], chosen: list[Any] | None) -> list[Any]:
    if chosen and names and not any(name in names for name in chosen):
        raise UsageError(f"it has none of the columns {chosen!r}. Its own are {names!r}")
    return names if chosen is None else chosen


def _fields(row: Any) -> Any:
    if dataclasses.is_dataclass(row) and not isinstance(row, type):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    return row._asdict() if hasattr(row, "_asdict") else readable(row)


def _is_sequence(value: Any) -> bool:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return False
    return getattr(value, "ndim", 1) != 0


def _items(values: Any) -> Iterable[Any]:
    """A tensor leaves its device once, and not once for each cell."""
    whole = isinstance(values, Sized) and hasattr(values, "detach")
    return values.tolist() if whole else values  # type: ignore[no-any-return]


def _label(name: Any) -> str:
    parts = name if isinstance(name, tuple) else (name,)  # The levels of a MultiIndex.
    text = "/".join(filter(None, map(str, parts)))
    return mask_certain(encodable(text))[: limits.KEY_LENGTH]


def _is(value: Any, library: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), name, ()))
