"""Reads a ``.wandb`` file as it grows. The SDK has no reader.

After a 7-byte header it is a LevelDB log: blocks of 32 KiB, filled with checksummed fragments.
"""

import glob
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import hub
from hub_wandb import account
from hub_wandb.private import Record
from hub_wandb.settings import Settings

_FILE_HEADER, _BLOCK = 7, 32 * 1024
_FRAGMENT = struct.Struct("<IHB")
_WHOLE, _FIRST, _LAST = 1, 2, 4
LONGEST_RECORD = 128 * 2**20


class RunFile:
    """The file in which the SDK records one opening of a run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.end = _FILE_HEADER
        """Where the last record that was read ends."""
        self._damaged = False
        self._stopped_at = 0

    def new_records(self) -> Iterator[bytes]:
        """The records since the last call, up to the first that is incomplete or damaged."""
        with self.path.open("rb") as file:
            file.seek(self.end)
            pieces: list[bytes] = []
            size, self._damaged = 0, False
            while True:
                if (room := -file.tell() % _BLOCK) < _FRAGMENT.size:
                    file.seek(room, 1)
                head = file.read(_FRAGMENT.size)
                if len(head) < _FRAGMENT.size:
                    return
                checksum, length, kind = _FRAGMENT.unpack(head)
                self._stopped_at = file.tell() - _FRAGMENT.size
                if length > -file.tell() % _BLOCK or size > LONGEST_RECORD:
                    self._damaged = True
                    return
                piece = file.read(length)
                if zlib.crc32(piece, zlib.crc32(head[-1:])) != checksum:
                    self._damaged = len(piece) == length
                    return
                if kind in (_WHOLE, _FIRST):
                    pieces, size = [], 0
                elif not pieces:  # The rest of a record whose start is damaged.
                    self.end = file.tell()
                    continue
                pieces.append(piece)
                size += length
                if kind in (_WHOLE, _LAST):
                    self.end = file.tell()
                    yield b"".join(pieces)
                    pieces = []

    def whole_records(self) -> Iterator[bytes | hub.Damage]:
        """All that can be read. After a damaged place, that goes on with the next block."""
        while True:
            yield from self.new_records()
            if not self._damaged:
                break
            yield hub.Damage(
                f"{self.path} is damaged at byte {self._stopped_at:,}, or has a record of over"
                f" {LONGEST_RECORD >> 20} MiB there. The rest of that block is left out."
            )
            self.end = (self._stopped_at // _BLOCK + 1) * _BLOCK
        if (
            self.path.stat().st_size
            > self.end + (-self.end % _BLOCK < _FRAGMENT.size) * _FRAGMENT.size
        ):
            yield hub.Damage(f"{self.path} ends within a record, which is left out.")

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
