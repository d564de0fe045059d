"""A table in the forms that people read. A cell's text stays text in each."""

import base64
import html
import re
from collections.abc import Callable

from hub.capture.cells import Cell, CellImage
from hub.journal.tables import Rows

# Spreadsheets in many countries split at semicolons, so a cell may begin there too. A text's own
# apostrophe there gets another, so that the escaping can be undone.
_CELL_START, _FORMULA = r"(?:^|(?<=;))", r"(?=[\s\"']*[-=+@\uff0b\uff0d\uff1d\uff20])"


def escape_formulas(line: str) -> str:
    """A line of a CSV cell, with a ``'`` wherever a spreadsheet would begin a formula."""
    return re.sub(_CELL_START + _FORMULA, "'", line)


def unescape_formulas(text: str) -> str:
    """The reverse, for all lines of a cell."""
    if "'" not in text:
        return text
    return "\n".join(re.sub(f"{_CELL_START}'{_FORMULA}", "", line) for line in text.split("\n"))


def cell_text(cell: Cell) -> str:
    """A cell as plain text: nothing for ``None``, and ``[image: CAPTION]`` for an image."""
    if isinstance(cell, CellImage):
        return f"[image: {cell.caption}]" if cell.caption else "[image]"
    return "" if cell is None else str(cell)


def escape_markdown(text: str) -> str:
    """``text`` on one line of Markdown, where it can neither end a cell nor become markup."""
    # Only these may follow a backslash in every dialect. The others are spelt as entities.
    text = re.sub(r"([\\|`*_\[\]]|\A[#+-])", r"\\\1", html.escape(text, quote=False))
    return "<br>".join(text.replace("~", "&#126;").replace("$", "&#36;").splitlines())


def table_markdown(table: Rows, image: Callable[[CellImage], str] | None = None) -> str:
    """A table as Markdown. ``image`` gives the markup for an image; without it, one is named."""

    def show(cell: Cell) -> str:
        if isinstance(cell, CellImage) and image:
            return image(cell)
        return str(cell) if isinstance(cell, int | float) else escape_markdown(cell_text(cell))

    lines = [map(show, table.columns), ["---"] * len(table.columns)]
    lines += [map(show, row) for row in table.rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def table_html(table: Rows) -> str:
    """A table as a page that holds its images, and needs no other file."""
    head = "".join(f"<th>{html.escape(name)}</th>" for name in table.columns)
    rows = ("".join(f"<td>{_html(cell)}</td>" for cell in row) for row in table.rows)
    body = "".join(f"<tr>{row}</tr>\n" for row in (head, *rows))
    return f"{_PAGE_START}<table>\n{body}</table>\n"


_PAGE_START = """\
<!doctype html>
<meta charset="utf-8">
<style>
table { border-collapse: collapse; font: 14px sans-serif }
th, td { border: 1px solid #ccc; padding: 4px 8px; vertical-align: top; white-space: pre-wrap }
img { display: block; max-width: 512px }
</style>
"""


def _html(cell: Cell) -> str:
    if not isinstance(cell, CellImage):
        return html.escape(cell_text(cell))
    type_ = {".jpg": "jpeg", ".gif": "gif"}.get(cell.suffix, "png")
    source = f"data:image/{type_};base64,{base64.b64encode(cell.data).decode()}"
    return f'<img src="{source}">{html.escape(cell.caption or "")}'
