"""A CSV file as spreadsheets save it: its columns, its rows, and the numbers in its cells."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from hub import limits
from hub.errors import SourceError
from hub.hookspecs.source import Damage
from hub.importing.files.options import Options, remedy
from hub.importing.files.text import is_ended, lines_of
from hub.journal.table_formats import unescape_formulas

Row = tuple[int, list[str]]
"""A line's number, and a cell for each column."""

_SNIFFED = 2_000
_SAMPLE_ROWS = 100
_FRACTION = re.compile(r"-?\d+([.,])\d+([eE][-+]?\d+)?")
_PERHAPS_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_MANGLED = re.compile(r"-?\d[\d.,' \xa0\u202f]{0,40}([eE][-+]?\d+)?%?|#[A-Z/0]{3,8}[?!]?")
"""A number as it was displayed, or a spreadsheet's error."""


class CsvFile:
    """``rows`` can be gone through once. ``sample`` holds its first ones."""

    def __init__(self, path: Path, options: Options) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
        lines = lines_of(path, options.encoding)
        first = next(filter(str.strip, lines), "")
        self.separator = options.separator
        if named := re.fullmatch(r"sep=(.)\s*", first):  # For Excel.
            self.separator, first = self.separator or named[1], next(lines, "")
        self.separator = self.separator or _sniff(first)
        self._last_line = ""
        self._reader = csv.reader(
            map(self._note, chain([first], lines)), delimiter=self.separator, strict=True
        )
        try:
            self._header = next(self._reader)
        except csv.Error as error:
            raise SourceError(f"its first line is no CSV: {error}") from None
        if len(self._header) > limits.KEYS_PER_CALL:
            raise SourceError(f"it has over {limits.KEYS_PER_CALL:,} columns, which is the limit")
        self.columns = list(map(unescape_formulas, self._header))
        rows = self._rows()
        start = list(islice(rows, _SAMPLE_ROWS))
        self.sample = [row[1] for row in start if not isinstance(row, Damage)]
        self.rows = chain(start, rows)
        self._decimal = options.decimal or self._decimal_mark()

    def number(self, cell: str) -> float | None:
        """``None`` for a text. Raises ``ValueError`` where a number has been made unreadable."""
        try:
            if self._decimal == ".":
                return float(cell)
            if "." not in cell:
                return float(cell.replace(",", "."))
        except ValueError:
            pass
        if _MANGLED.fullmatch(cell):
            other = "," if self._decimal == "." else "."
            raise ValueError(
                f"{cell!r} is no plain number. Save the file without number formats, or if its"
                f" decimal mark is {other!r}, {remedy('decimal', other)}"
            )
        return {"true": 1.0, "false": 0.0}.get(cell.lower())

    def _decimal_mark(self) -> str:
        """A file has one. Spreadsheets separate with semicolons where it is the comma."""
        cells = (cell for row in self.sample for cell in row)
        telling = (cell for cell in cells if not _PERHAPS_THOUSANDS.fullmatch(cell))
        marks = [found[1] for cell in telling if (found := _FRACTION.fullmatch(cell))]
        return max(",." if self.separator == ";" else ".,", key=marks.count)

    def _note(self, line: str) -> str:
        self._last_line = line
        return line

    def _rows(self) -> Iterator[Row | Damage]:
        width = len(self.columns)
        try:
            for cells in self._reader:
                number = self._reader.line_num
                if not any(cells) or cells == self._header:
                    continue
                if len(cells) > width:
                    yield Damage(
                        f"Line {number:,} has {len(cells):,} cells for {width:,} columns. Put"
                        f" quotes around a cell with {self.separator!r} in it."
                    )
                elif not is_ended(self._last_line) and (len(cells) < width or cells[-1]):
                    yield Damage(
                        f"Line {number:,} may be cut off, since no line break ends it."
                        " If it is whole, add one and import again."
                    )
                else:
                    yield number, cells + [""] * (width - len(cells))
        except csv.Error as error:
            yield Damage(f"From line {self._reader.line_num:,} on, it is no CSV: {error}.")


def _sniff(header: str) -> str:
    """From the header alone, which has no decimal commas. A lone column has no separator."""
    try:
        return csv.Sniffer().sniff(header[:_SNIFFED], ",;\t|").delimiter
    except csv.Error:
        return ","
