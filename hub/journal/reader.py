"""Reads segments, in bounded memory, while they may still be growing."""

import os
from collections.abc import Iterator
from pathlib import Path

from hub import limits
from hub.events import Event
from hub.journal.codec import Damaged, decode

_CHUNK = 2**17


def read_segment(path: Path, offset: int = 0, end: int | None = None) -> Iterator[Event]:
    """The events after ``offset``, up to ``end`` or the present size. A torn last line waits."""
    name, size, time = path.name, path.stat().st_size if end is None else end, 0.0
    position, partial, skipped = offset, b"", 0
    while position < size:
        # Reopened for each chunk: a merge of many segments must not run out of descriptors.
        chunk = _read(path, position, min(_CHUNK, size - position))
        if not chunk:
            return
        position += len(chunk)
        *lines, partial = (partial + chunk).split(b"\n")
        for line in lines:
            event = Damaged(time=time) if skipped else decode(line, time)
            offset += skipped + len(line) + 1
            event.segment, event.offset = name, offset
            time, skipped = event.time, 0
            yield event
        if len(partial) > limits.LINE_BYTES:
            skipped, partial = skipped + len(partial), b""


def read_backwards(path: Path, containing: bytes = b"") -> Iterator[Event]:
    """A segment's events, last first, passing quickly over lines not ``containing`` a text."""
    end = complete_size(path)
    window = 2**12
    while end > 0:
        start = max(0, end - window)
        chunk = _read(path, start, end - start)
        if start and containing not in chunk and (first := chunk.find(b"\n", 0, -1)) >= 0:
            end, window = start + first + 1, _CHUNK
            continue
        lines = chunk.split(b"\n")[:-1]
        for line in reversed(lines[1:] if start else lines):
            offset, end = end, end - len(line) - 1
            if containing in line:
                event = decode(line, 0.0)
                event.segment, event.offset = path.name, offset
                yield event
        if not start:
            return
        if len(lines) <= 1 and window > limits.LINE_BYTES:
            end = complete_size(path, end - 1)
        window = min(window * 4, limits.LINE_BYTES + 1) if len(lines) <= 1 else _CHUNK


def complete_size(path: Path, end: int | None = None) -> int:
    """Where the last whole line ends, at or before ``end``."""
    end = path.stat().st_size if end is None else end
    while end > 0:
        start = max(0, end - 2**12)
        if (newline := _read(path, start, end - start).rfind(b"\n")) >= 0:
            return start + newline + 1
        end = start
    return 0


def first_event(path: Path) -> Event | None:
    with path.open("rb") as file:
        line = file.readline(limits.LINE_BYTES)
    return decode(line, 0.0) if line.endswith(b"\n") else None


def _read(path: os.PathLike[str], position: int, size: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        file.seek(position)
        return file.read(size)
