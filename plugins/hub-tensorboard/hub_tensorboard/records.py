"""The framing of an event file: a length and a payload, each with its checksum.

TensorBoard's own ``RecordWriter`` computes the checksums in pure Python.
"""

import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import BinaryIO

import google_crc32c

_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")


def frame(payload: bytes) -> bytes:
    return _head(len(payload)) + payload + checksum_of(payload)


@lru_cache(maxsize=1024)
def _head(size: int) -> bytes:
    length = _LENGTH.pack(size)
    return length + checksum_of(length)


def payloads(file: BinaryIO) -> Iterator[bytes]:
    """Up to the first record that is torn, which TensorBoard cannot read past either."""
    while length := _read_checked(file, _LENGTH.size):
        if (payload := _read_checked(file, *_LENGTH.unpack(length))) is None:
            return
        yield payload


def _read_checked(file: BinaryIO, size: int) -> bytes | None:
    data = file.read(size)
    return data if file.read(_CHECKSUM.size) == checksum_of(data) else None


def checksum_of(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return _CHECKSUM.pack((((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)
