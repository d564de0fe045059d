"""Reads a ``.wandb`` file as it grows. The SDK has no reader.

After a 7-byte header it is a LevelDB log: blocks of 32 KiB, filled with checksummed fragments.
"""

import os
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
        self.end = _FILE_HEADER
        """Where the last record that was read ends."""
        self._damaged = False

    def new_records(self) -> Iterator[bytes]:
        """The records since the last call, up to the first that is incomplete or damaged."""
        with self.path.open("rb") as file:
            file.seek(self.end)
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
                    self._damaged = len(pieces[-1]) == length
                    return
                if kind in (_WHOLE, _LAST):
                    self.end = file.tell()
                    yield b"".join(pieces)
                    pieces = []

    def trim(self) -> None:
        """Once all is read, cut off half a record. `wandb sync` would stop there, for good."""
        if not self._damaged and self.path.stat().st_size > self.end:
            os.truncate(self.path, self.end)
