"""Reads a text file line by line, in bounded memory."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hub import limits
from hub.errors import SourceError
from hub.hookspecs.source import Damage
from hub.importing.files.options import remedy


def lines_of(path: Path, encoding: str | None = None, errors: str = "strict") -> Iterator[str]:
    """With their ends. Without ``encoding``, it is the Unicode encoding that the start shows."""
    with path.open("rb") as file:
        encoding = encoding or json.detect_encoding(file.read(4))
        file.seek(0)
        text = io.TextIOWrapper(file, encoding, errors, newline="")
        try:
            while line := text.readline(limits.LINE_BYTES + 1):
                if len(line) > limits.LINE_BYTES:
                    raise SourceError(f"a line is over the limit of {limits.LINE_BYTES >> 20} MiB")
                yield line
        except UnicodeDecodeError:
            raise SourceError(
                f"it is not in {encoding.upper()}. Save it as UTF-8,"
                f" or {remedy('encoding', 'cp1252')} or whichever it is in"
            ) from None


def is_ended(line: str) -> bool:
    return line.endswith(("\n", "\r"))


def parse_json(text: str) -> Any:
    """Python's parser, since Python's programs write ``NaN`` bare."""
    try:
        return json.loads(text)
    except RecursionError:
        raise too_deep() from None


def too_deep() -> SourceError:
    return SourceError(f"it is nested deeper than the limit of {limits.NESTING} levels")


def json_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any] | Damage]:
    """Each line's number and value."""
    for number, line in enumerate(lines_of(path, encoding, "replace"), 1):
        try:
            if line.strip():
                yield number, parse_json(line)
        except ValueError:
            yield Damage(f"Line {number:,} is {'no JSON' if is_ended(line) else 'cut off'}.")
