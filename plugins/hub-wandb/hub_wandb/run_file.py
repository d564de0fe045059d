"""Reads a ``.wandb`` file as it grows. The SDK has no reader.

After a 7-byte header it is a LevelDB log: blocks of 32 KiB, filled with checksummed fragments.
"""

import glob
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from hub_wandb import account
from hub_wandb.private import Record
from hub_wandb.settings import Settings

_FILE_HEADER, _BLOCK = 7, 32 * 1024
_FRAGMENT = struct.Struct("<IHB")
_WHOLE, _LAST = 1, 4


class RunFile:
    """The file in which the SDK records one opening of a run."""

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


def files_of(settings: Settings) -> list[Path]:
    """The file of each opening of a run, oldest first. Links are passed over."""
    root = account.data_folder(settings.dir)
    pattern = f"{'offline-' * settings.offline}run-*/run-{glob.escape(settings.id)}.wandb"
    real = root.resolve()
    paths = (path for path in root.glob(pattern) if path.resolve() == real / path.relative_to(root))
    return sorted(path for path in paths if _is_of(settings, path))


def _is_of(settings: Settings, path: Path) -> bool:
    """An id is unique only within its project."""
    for record in map(Record, RunFile(path).new_records()):
        if record.run:
            return record.run == (settings.entity or record.run[0], settings.project)
    # A service that was killed early leaves an empty file. Online, it may have sent rows by then.
    return not settings.offline
