"""Tables as text, which every tracker can show."""

import re
from collections.abc import Iterable, Sequence
from typing import Any


def markdown(columns: Sequence[Any] | None, rows: Iterable[Sequence[Any]]) -> str:
    rows = list(rows)
    header = list(range(max(map(len, rows), default=0)) if columns is None else columns)
    lines = [map(_cell, header), ["---"] * len(header), *(map(_cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cell(value: Any) -> str:
    """A cell's text stays text: it can neither end the cell nor become markup."""
    text = re.sub(r"([\\|`*_\[\]])", r"\\\1", str(value))
    return "<br>".join(text.replace("&", "&amp;").replace("<", "&lt;").splitlines())
