"""Turns what a stream was sent into the lines that a terminal would be left with."""

import re
from dataclasses import dataclass

LONGEST_LINE = 2**16
"""An unfinished line is broken beyond this many characters."""
_MOST_HELD = 200
_COLOUR_OR_LINK = r"\x1b\[[0-9;:]*m|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
_CONTROL = r"([\r\n]|\x08+|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-~]?)"
_CUT_ESCAPE = r"\x1b(?:[ -/]+|\[[0-?]*[ -/]*|\][^\x07\x1b\n]*\x1b?)?\Z"


@dataclass(slots=True)
class _Row:
    text: str = ""
    drawn: bool = False
    """The cursor has gone back over it, as a progress bar's does."""
    visited: int = 0
    """The tick in which the cursor last left it."""


class Screen:
    """The rows of one stream that may still change, as those of tqdm and rich do.

    It knows no columns: what is written after a return to the start of a row replaces the row.
    """

    def __init__(self) -> None:
        self._done: list[str] = []
        self._rows = [_Row()]
        self._cursor = 0
        self._at_start = False
        self._frame: int | None = None
        """While the cursor is hidden, the top row of what was last redrawn."""
        self._went_back = False
        self._cut = ""
        self._ticks = 0

    def write(self, text: str) -> None:
        text, self._cut = self._cut + text, ""
        if "\x1b" in text:
            text = re.sub(_COLOUR_OR_LINK, "", text)
            if cut := re.search(_CUT_ESCAPE, text[-2_000:]):
                text, self._cut = text[: -len(cut[0])], cut[0]
        row = self._rows[0]
        if len(self._rows) > 1 or row.drawn or self._frame is not None or _has_controls(text):
            for index, piece in enumerate(re.split(_CONTROL, text)):
                if piece:
                    (self._control if index % 2 else self._put)(piece)
        else:
            self._at_start = False
            lines, newline, row.text = (row.text + text).rpartition("\n")
            self._done.append(lines + newline)

    def take(self) -> str:
        """The lines that are settled. A bar's row is, once the cursor has stayed away a while."""
        settled = self._cursor if self._frame is None else min(self._cursor, self._frame)
        while settled and (row := self._rows[settled - 1]).drawn and row.visited >= self._ticks - 1:
            settled -= 1
        self._settle(max(settled, self._cursor - _MOST_HELD))
        if len((row := self._rows[self._cursor]).text) > LONGEST_LINE:
            self._settle(self._cursor)
            # Between words, because half of a secret would not be recognised.
            start, _, end = row.text.rpartition(" ")
            start, row.text = (start, end) if len(end) < LONGEST_LINE // 2 else (row.text, "")
            self._done.append(f"{start}\n")
        text, self._done = "".join(self._done), []
        return text

    def tick(self) -> None:
        """Time has passed."""
        self._ticks += 1

    def take_all(self) -> str:
        """Also the unfinished lines."""
        while self._rows and not self._rows[-1].text.strip() and len(self._rows) > self._cursor:
            self._rows.pop()
        self._settle(len(self._rows))
        self._rows, self._cursor = [_Row()], 0
        return self.take()

    def _settle(self, count: int) -> None:
        self._done += (f"{r.text.rstrip() if r.drawn else r.text}\n" for r in self._rows[:count])
        del self._rows[:count]
        self._cursor -= count
        if self._frame is not None:
            self._frame = max(0, self._frame - count)

    def _put(self, text: str) -> None:
        row = self._rows[self._cursor]
        row.text, self._at_start = text if self._at_start else row.text + text, False
        if self._went_back and self._frame is not None:
            self._frame = self._cursor
        self._went_back = False

    def _control(self, code: str) -> None:
        row, last = self._rows[self._cursor], code[-1]
        count = int(code[2:-1]) if code[2:-1].isdecimal() and len(code) < 7 else 1
        if last == "\n":
            self._move(1)
        elif last == "\b":
            row.text, row.drawn = row.text[: -len(code)], True
        elif last == "\r" or (last == "G" and count <= 1):
            self._go_back(0)
        elif not code.startswith("\x1b["):
            return
        elif last in "AF":
            self._go_back(count)
        elif last in "BE":
            self._move(min(count, _MOST_HELD))
        elif last in "KJ":
            row.text = "" if self._at_start or code == "\x1b[2K" else row.text
            if code in ("\x1b[J", "\x1b[0J"):
                del self._rows[self._cursor + 1 :]
        elif code in ("\x1b[?25l", "\x1b[?25h"):
            self._frame = self._cursor if last == "l" else None

    def _go_back(self, rows: int) -> None:
        self._move(-min(rows, self._cursor))
        self._rows[self._cursor].drawn = self._went_back = True

    def _move(self, rows: int) -> None:
        self._rows[self._cursor].visited = self._ticks
        self._cursor += rows
        while len(self._rows) <= self._cursor:
            self._rows.append(_Row())
        self._at_start = True


def _has_controls(text: str) -> bool:
    return "\r" in text or "\x1b" in text or "\b" in text
