"""Reads the records of an event file that may be damaged, thousands at a time."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import google_crc32c
import numpy as np

import hub
from hub.plugins import LogFile
from hub_tensorboard.records import checksum_of

MOST_BYTES = 256 * 2**20
"""In one record."""
_HEAD, _TAIL = 12, 4
_CHUNK = 2**17
# The length of a record that is worth looking for: of one to three bytes.
_LIKE_A_HEAD = re.compile(rb"(?=(?:[^\0]..|.[^\0].|..[^\0])\0{5}.{4})", re.DOTALL)


def read_records(file: LogFile, chunk: int = _CHUNK) -> Iterator[list[bytes] | hub.Damage]:
    """The payloads whose checksums hold, also those that follow a damaged stretch."""
    with file.open() as opened:
        yield from _Reader(opened, file, chunk).read()


class _Reader:
    def __init__(self, opened: BinaryIO, file: LogFile, chunk: int) -> None:
        self._opened, self._path, self._size, self._chunk = opened, file.path, file.size, chunk
        self._sizes: dict[bytes, int] = {}
        """For each head that has been checked, the size of its whole record."""

    def read(self) -> Iterator[list[bytes] | hub.Damage]:
        place, wanted = 0, self._chunk
        while place < self._size:
            data = self._read(place, wanted)
            payloads, checksums, end = self._split(data)
            if payloads:
                yield from self._checked(payloads, checksums)
                place, wanted = place + end, self._chunk
            elif (size := self._size_of(data[:_HEAD])) is None and len(data) >= _HEAD:
                yield hub.Damage(f"{self._path} is damaged at byte {place:,}.")
                place = self._next_head(place + 1)
            elif size is not None and size > MOST_BYTES:
                yield hub.Damage(
                    f"{self._path} has a record of {size:,} bytes at byte {place:,}."
                    f" The limit is {MOST_BYTES >> 20} MiB."
                )
                place += size
            elif size is None or size <= wanted or place + size > self._size:
                yield hub.Damage(f"{self._path} is cut off within the record at byte {place:,}.")
                return
            else:
                wanted = size

    def _read(self, place: int, size: int) -> bytes:
        self._opened.seek(place)
        return self._opened.read(min(size, self._size - place))

    def _split(self, data: bytes) -> tuple[list[bytes], list[bytes], int]:
        """The whole records at the start, and where they end."""
        payloads: list[bytes] = []
        checksums: list[bytes] = []
        start, limit, known = 0, len(data), self._sizes.get
        while True:
            head = data[start : (body := start + _HEAD)]
            size = known(head) or self._size_of(head)
            if size is None or (end := start + size) > limit:
                return payloads, checksums, start
            payloads.append(data[body : (tail := end - _TAIL)])
            checksums.append(data[tail:end])
            start = end

    def _size_of(self, head: bytes) -> int | None:
        if head[8:] != checksum_of(head[:8]):
            return None
        size = _HEAD + int.from_bytes(head[:8], "little") + _TAIL
        if size < 4096:
            self._sizes[head] = size
        return size

    def _checked(
        self, payloads: list[bytes], checksums: list[bytes]
    ) -> Iterator[list[bytes] | hub.Damage]:
        crcs = np.fromiter(map(google_crc32c.value, payloads), np.uint32, len(payloads))
        masked = ((crcs >> 15) | (crcs << 17)) + np.uint32(0xA282EAD8)
        holds = masked == np.frombuffer(b"".join(checksums), "<u4")
        if failed := len(payloads) - int(holds.sum()):
            yield hub.Damage(f"{self._path} has records whose checksums are wrong: {failed:,}.")
            payloads = [payload for payload, ok in zip(payloads, holds, strict=True) if ok]
        yield payloads

    def _next_head(self, place: int) -> int:
        while len(data := self._read(place, _CHUNK)) >= _HEAD:
            for match in _LIKE_A_HEAD.finditer(data):
                if self._size_of(data[match.start() : match.start() + _HEAD]):
                    return place + match.start()
            place += len(data) - _HEAD + 1
        return self._size
