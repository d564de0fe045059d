"""Lines in a frame with ticks, drawn in braille dots or in symbols.

Places are fractions from 0 to 1. A plotting library takes longer to import than all the rest of
``hub show`` takes to run.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise

from hub.cli.screen import Line, Span

_BRAILLE = 0x2800
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
"""A cell's dots from its top left, as their bits in the character."""
_ASCII_FRAME = str.maketrans("─│┌┐└┘┤┬", "-|++++++")

Ticks = Mapping[float, str]


class Canvas:
    """``width`` and ``height`` include the frame and the labels."""

    def __init__(self, width: int, height: int, x_ticks: Ticks, y_ticks: Ticks) -> None:
        self._x_ticks, self._y_ticks = x_ticks, y_ticks
        self._margin = min(max(map(len, y_ticks.values())), width - 4)
        self._columns, self._rows = width - self._margin - 2, height - 3
        self._cells = [[Span(" ")] * self._columns for _ in range(self._rows)]

    def draw(
        self, xs: Sequence[float], ys: Sequence[float], style: str, symbol: str | None
    ) -> None:
        """Join the points. Without a ``symbol``, a cell has eight dots."""
        across, down = (1, 1) if symbol else (2, 4)
        points = [
            (_index(x, across * self._columns), _index(1 - y, down * self._rows))
            for x, y in zip(xs, ys, strict=True)
        ]
        dots = set(points)
        for (x0, y0), (x1, y1) in set(pairwise(points)):
            length = max(abs(x1 - x0), abs(y1 - y0))
            for at in range(1, length):
                dots.add((x0 + round((x1 - x0) * at / length), y0 + round((y1 - y0) * at / length)))
        bits: dict[tuple[int, int], int] = {}
        for x, y in dots:
            cell = y // down, x // across
            bits[cell] = bits.get(cell, 0) | _DOTS[y % down][x % across]
        for (row, column), own in bits.items():
            self._cells[row][column] = Span(symbol or chr(_BRAILLE + own), style)

    def lines(self, *, unicode: bool) -> list[Line]:
        def frame(text: str) -> Span:
            return Span(text if unicode else text.translate(_ASCII_FRAME), "dim")

        margin = " " * self._margin
        labels = {_index(1 - y, self._rows): label for y, label in self._y_ticks.items()}
        lines = [[frame(f"{margin}┌{'─' * self._columns}┐")]]
        for row, cells in enumerate(self._cells):
            left = f"{labels[row]:>{self._margin}}┤" if row in labels else f"{margin}│"
            stretches = groupby(cells, key=lambda cell: cell.style)
            spans = [Span("".join(cell.text for cell in same), style) for style, same in stretches]
            lines.append([frame(left), *spans, frame("│")])
        marked, below = self._x_labels()
        edge = "".join("┬" if column in marked else "─" for column in range(self._columns))
        return [*lines, [frame(f"{margin}└{edge}┘")], [frame(below)]]

    def _x_labels(self) -> tuple[set[int], str]:
        """Each is under its tick, or left out if there is no room."""
        marked, text, width = set(), "", self._margin + self._columns + 2
        for x, label in sorted(self._x_ticks.items()):
            column = _index(x, self._columns)
            start = self._margin + 1 + column - (len(label) - 1) // 2
            start = min(max(start, 0), width - len(label))
            if start >= len(text) + bool(text):
                marked.add(column)
                text = text.ljust(start) + label
        return marked, text


def _index(fraction: float, count: int) -> int:
    return min(max(int(fraction * count), 0), count - 1)
