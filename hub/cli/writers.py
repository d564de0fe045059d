"""Rows as CSV, JSON Lines or Parquet, to standard output or a file."""

import contextlib
import csv
import io
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

from hub.capture.cells import CellImage
from hub.cli.screen import ascii_json
from hub.errors import UsageError
from hub.journal import disk
from hub.journal.codec import spell, to_json
from hub.journal.table_formats import cell_text, escape_formulas
from hub.names import printable
from hub.query.fields import as_text
from hub.query.runs_table import type_of

_ROWS_AT_ONCE = 100_000


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"
    PARQUET = "parquet"


class Sheet(NamedTuple):
    """Rows that may be read only once. ``None`` is no value."""

    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]
    types: Sequence[type] | None = None
    """As ``type_of`` gives them. With these, Parquet need not see all rows before it writes."""


def write_csv(sheet: Sheet, output: Path | None) -> None:
    # Keys and names come again on every line.
    text: Callable[[str], str] = lru_cache(maxsize=4096)(_cell) if sheet.types else _lines
    spellings: dict[type, Callable[[Any], object]] = {
        str: text,
        float: spell,
        CellImage: lambda image: _lines(cell_text(image)),
        **dict.fromkeys((dict, list, tuple), lambda value: _lines(to_json(value))),
    }
    with _text_file(output) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_cell, sheet.columns))
        writer.writerows(
            [how(value) if (how := spellings.get(type(value))) else value for value in row]
            for row in sheet.rows
        )


def write_json_lines(objects: Iterable[Mapping[str, Any]], output: Path | None) -> None:
    with _text_file(output) as file:
        file.writelines(f"{ascii_json(each)}\n" for each in objects)


def write_parquet(sheet: Sheet, output: Path | None) -> None:
    """A column has one type, so one whose values differ in theirs is text."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise UsageError("Parquet needs pyarrow: pip install 'hub-core[parquet]'") from None
    if output is None and sys.stdout.isatty():
        raise UsageError("Parquet is not for a terminal. Add --output FILE.")
    rows, types = sheet.rows, sheet.types
    if types is None:
        rows = list(rows)
        types = [type_of([row[at] for row in rows]) for at in range(len(sheet.columns))]
    known = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
    schema = pa.schema(zip(sheet.columns, (known.get(t, pa.string()) for t in types), strict=True))
    rest = iter(rows)
    with _binary_file(output) as file, pq.ParquetWriter(file, schema) as writer:
        while batch := list(islice(rest, _ROWS_AT_ONCE)):
            columns = zip(types, zip(*batch, strict=True), strict=True)
            arrays = [list(map(_text, cells)) if t is object else cells for t, cells in columns]
            writer.write_table(pa.table(arrays, schema=schema))


def _text(value: Any) -> str | None:
    if isinstance(value, CellImage):
        return cell_text(value)
    return None if value is None else as_text(value)


def _lines(text: str) -> str:
    """A text keeps its lines. A spreadsheet that splits at semicolons may begin a row at each."""
    return "\n".join(map(_cell, text.split("\n")))


def _cell(text: str) -> str:
    """Text that neither a terminal nor a spreadsheet acts on."""
    return escape_formulas(printable(text))


@contextlib.contextmanager
def _binary_file(output: Path | None) -> Iterator[BinaryIO]:
    """A file is replaced only once it is whole. A device or a named pipe is written to."""
    if output is None:
        yield sys.stdout.buffer
    elif output.exists() and not output.is_file():
        with output.open("wb") as file:
            yield file
    else:
        if not output.resolve().parent.is_dir():
            raise UsageError(f"Cannot write {output}: there is no folder {output.parent}.")
        with contextlib.ExitStack() as opened:
            try:
                draft = opened.enter_context(disk.atomic_write(output.resolve(), durable=False))
            except OSError as error:  # It would name a temporary file.
                raise UsageError(f"Cannot write {output}: {error.strerror}.") from None
            yield draft


@contextlib.contextmanager
def _text_file(output: Path | None) -> Iterator[TextIO]:
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")  # A file does not depend on who exported it.
        yield sys.stdout
        return
    with _binary_file(output) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        try:
            yield text
        finally:
            text.detach()
