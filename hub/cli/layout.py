"""Tables and paragraphs: fitted to a terminal, and whole, one row to a line, in a pipe.

rich's own tables take longer over a thousand rows than reading the thousand runs does.
"""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from hub.cli.screen import Line, Screen, Span, width_of

GAP = 2
MISSING = Span("-", "dim")
_WIDEST_PADDING = 60
"""One huge value must not make every line of a piped table huge."""


@dataclass(eq=False)
class Column:
    title: Span
    cells: Sequence[Span]
    right: bool = False
    least: int | None = None
    """How far it may be shortened; ``None`` for not at all."""

    def natural_width(self, screen: Screen) -> int:
        texts = {self.title.text, *(cell.text for cell in self.cells)}
        if (joined := "".join(texts)).isascii() and joined.isprintable():
            return min(max(map(len, texts)), 1000)
        return max(width_of(screen.safe(text[:1000])) for text in texts)

    def least_width(self, screen: Screen) -> int:
        natural = self.natural_width(screen)
        return natural if self.least is None else min(natural, self.least)


def heading(text: str) -> Span:
    return Span(text, "bold")


def remark(text: str) -> Line:
    return [Span(text, "dim")]


def fits(screen: Screen, columns: Sequence[Column]) -> bool:
    """Whether a table of these columns can be made narrow enough."""
    needed = sum(column.least_width(screen) + GAP for column in columns) - GAP
    return not screen.is_terminal or needed <= screen.width


def table(screen: Screen, columns: Sequence[Column], width: int | None = None) -> list[Line]:
    """The titles, if there are any, and the rows."""
    widths = [column.natural_width(screen) for column in columns]
    if screen.is_terminal:
        floors = [column.least_width(screen) for column in columns]
        for _ in range(sum(widths) + GAP * (len(widths) - 1) - (width or screen.width)):
            if loose := [i for i, floor in enumerate(floors) if widths[i] > floor]:
                widths[max(loose, key=widths.__getitem__)] -= 1
    else:
        widths = [min(each, _WIDEST_PADDING) for each in widths]
    titled, laid_out = any(column.title.text for column in columns), []
    for index, (column, room) in enumerate(zip(columns, widths, strict=True)):
        cells = [*[column.title] * titled, *column.cells]
        padded = {}
        for cell in set(cells):  # Most of a long column are repeats.
            text = screen.clip(cell.text, room) if screen.is_terminal else screen.safe(cell.text)
            padding = " " * (room - width_of(text))
            before = " " * GAP * bool(index) + padding * column.right
            after = "" if column.right or column is columns[-1] else padding
            padded[cell] = Span(before + text + after, cell.style)
        laid_out.append(map(padded.__getitem__, cells))
    return list(map(list, zip(*laid_out, strict=True)))


def side_by_side(blocks: Sequence[Sequence[Line]], width: int) -> list[Line]:
    """Blocks of safe text, each starting ``width`` cells after the one before."""
    lines = []
    for parts in zip_longest(*blocks):
        line: Line = []
        for index, part in enumerate(parts):
            if part:
                line += [Span(" " * (index * width - line_width(line))), *part]
        lines.append(line)
    return lines


def line_width(line: Line) -> int:
    return sum(width_of(span.text) for span in line)


def paragraph(screen: Screen, text: str, style: str = "", indent: int = 0) -> list[Line]:
    """Broken only at spaces, so that a path or a URL can still be copied."""
    parts = [screen.safe(text)]
    if screen.is_terminal:
        room = max(screen.width - indent, 20)
        parts = textwrap.wrap(parts[0], room, break_long_words=False, break_on_hyphens=False)
    return [[Span(" " * indent + part, style)] for part in parts]


def sections(blocks: Iterable[Sequence[Line]]) -> list[Line]:
    """The blocks that are not empty, with a blank line between them."""
    lines: list[Line] = []
    for block in filter(None, blocks):
        lines += [[], *block]
    return lines[1:]
