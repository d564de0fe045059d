"""Reads a ``.wandb`` file as it grows. The SDK has no reader.

After a 7-byte header it is a LevelDB log: blocks of 32 KiB, filled with checksummed fragments.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

_FILE_HEADER, _BLOCK = 7, 32 * 1024
_FRAGMENT = struct.Struct("<IHB")
_WHOLE, _LAST = 1, 4


class RunFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._at = _FILE_HEADER

    def new_records(self) -> Iterator[bytes]:
        """The records since the last call, up to the first that is incomplete or damaged."""
        with self.path.open("rb") as file:
            file.seek(self._at)
            pieces = []
            while True:
                if (room := -file.tell() % _BLOCK) < _FRAGMENT.size:
                    file.seek(room, 1)
                head = file.read(_FRAGMENT.size)
                if len(head) < _FRAGMENT.size:
                    return
                checksum, length, kind = _FRAGMENT.unpack(head)
                pieces.append(file.read(length))
                if zlib.crc32(pieces[-1], zlib.crc32(head[-1:])) != checksum:
                    return
                if kind in (_WHOLE, _LAST):
                    self._at = file.tell()
                    yield b"".join(pieces)
                    pieces = []
