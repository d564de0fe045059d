"""Standard output: what it can show, and the one way by which text gets there.

Output is made of spans, whose style is never read from their text. So nothing that a user logged
can be taken for markup.
"""

import contextlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from hub.journal.codec import to_json
from hub.names import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.segment import Segments

_BEYOND_ASCII = re.compile(r"[^\n -~]+")


class Span(NamedTuple):
    text: str
    style: str = ""


Line = list[Span]


class Screen:
    """Standard output, with its size and whether it takes colour and Unicode."""

    def __init__(self) -> None:
        self.is_terminal = sys.stdout.isatty()
        self.is_smart = self.is_terminal and os.environ.get("TERM") not in ("dumb", "unknown")
        self.has_colour = self.is_smart and not os.environ.get("NO_COLOR")
        self._encoding = sys.stdout.encoding or "utf-8"
        self.has_unicode = self._encoding.lower().startswith("utf")
        self.measure()

    def measure(self) -> None:
        columns, self.height = shutil.get_terminal_size()
        self.width = max(columns, 30)

    def safe(self, text: str) -> str:
        """``text`` with what would steer this output, or cannot be encoded for it, spelt out."""
        if text.isascii() and text.isprintable():
            return text
        text = printable(text)
        if self.has_unicode:
            return text
        return text.encode(self._encoding, "backslashreplace").decode(self._encoding)

    def clip(self, text: str, width: int) -> str:
        """Safe ``text``, shortened in the middle: keys and paths tend to differ at their ends."""
        if len(text) > 4 * width:
            text = text[: 2 * width] + text[-2 * width :]
        text = self.safe(text)
        if width_of(text) <= width:
            return text
        dots = "…" if self.has_unicode else ".."
        head = _head(text, (width - len(dots) + 1) // 2)
        return head + dots + _head(text[::-1], width - len(dots) - width_of(head))[::-1]

    def write(self, lines: Iterable[Line]) -> None:
        if self.has_colour:
            _console().print(self._segments(lines), crop=False, end="")
            return
        texts = ("".join([span.text for span in line]) for line in lines)
        sys.stdout.writelines(self.safe(text).rstrip() + "\n" for text in texts)
        sys.stdout.flush()

    @contextlib.contextmanager
    def taken_over(self) -> Iterator[Callable[[Iterable[Line]], None]]:
        """The whole terminal, and a function that redraws it. The scrollback stays as it was."""
        with _console().screen() as screen:
            yield lambda lines: screen.update(self._segments(lines))

    def _segments(self, lines: Iterable[Line]) -> "Segments":
        from rich.segment import Segment, Segments
        from rich.style import Style

        segments = []
        for line in lines:
            for text, style in line:
                segments.append(Segment(self.safe(text), Style.parse(style) if style else None))
            segments.append(Segment.line())
        return Segments(segments)


def width_of(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def ascii_json(data: Any, *, indent: int | None = None) -> str:
    """Strict JSON in printable ASCII, which means the same in every terminal and encoding."""
    return _BEYOND_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], to_json(data, indent=indent))


def _head(text: str, width: int) -> str:
    head = text[: max(width, 0)]
    while head and width_of(head) > width:
        head = head[:-1]
    return head


def _console() -> "Console":
    from rich.console import Console

    return Console(force_terminal=True)
