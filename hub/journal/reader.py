"""Reads segments, in bounded memory, while they may still be growing."""

import io
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from hub import limits
from hub.events import Event
from hub.journal.codec import Damaged, decode

_CHUNK, _SMALLEST_CHUNK, _ALL_CHUNKS = 2**17, 2**11, 2**22
_NEWLINE = ord("\n")


def read_segment(
    path: Path, offset: int = 0, end: int | None = None, *, among: int = 1
) -> Iterator[Event]:
    """The events after ``offset``, up to ``end`` or the present size. A torn last line waits.

    ``among`` is how many segments are read side by side, and so share the memory.
    """
    name, size, time = path.name, path.stat().st_size if end is None else end, 0.0
    wanted = usual = max(_SMALLEST_CHUNK, min(_CHUNK, _ALL_CHUNKS // among))
    skipping = False
    while offset < size:
        # Reopened for each chunk: a merge of many segments must not run out of descriptors.
        chunk = _read(path, offset, min(wanted, size - offset))
        if b"\n" not in chunk:
            if len(chunk) < wanted:
                return
            if wanted > limits.LINE_BYTES:
                offset, skipping = offset + wanted, True
            wanted = min(4 * wanted, limits.LINE_BYTES + 1)
            continue
        wanted = usual
        for line in io.BytesIO(chunk):
            if line[-1] != _NEWLINE:
                break
            event = Damaged(time=time) if skipping else decode(line, time)
            offset += len(line)
            event.segment = name
            event.offset = offset
            time, skipping = event.time, False
            yield event


def checksum(path: Path, start: int, end: int, before: int = 0) -> int:
    """The CRC-32 of these bytes, going on from that of the bytes ``before`` them."""
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        while start < end and (chunk := file.read(min(_CHUNK, end - start))):
            start, before = start + len(chunk), zlib.crc32(chunk, before)
    return before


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
