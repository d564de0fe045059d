"""A run's one record file, written synchronously. VisualDL shows only a folder's newest file.

VisualDL's own writer works on a thread that only prints an I/O error, so it cannot confirm.
A running server keeps a byte offset into the file, so no record in it may ever move.
"""

import contextlib
import os
import re
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hub.plugins import writing

_LENGTH = struct.Struct("<Q")
_NAME = re.compile(r"vdlrecords\.(\d{10})\.log")


class RecordFile:
    def __init__(self, folder: Path) -> None:
        from visualdl.proto.record_pb2 import Record

        self._record = Record
        self._pending = bytearray()
        self._patches: list[tuple[int, bytes]] = []
        self._size = 0
        with writing(folder, "log_dir"):
            folder.mkdir(parents=True, exist_ok=True)
            earlier = [path for path in folder.iterdir() if _NAME.fullmatch(path.name)]
            self._path = max(earlier, default=folder / _name(int(time.time())))
            self._path.touch()

    def read(self) -> Iterator[tuple[int, Any]]:
        """Each stored value, with its place. Writing goes on after the last that is whole."""
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

        self._size = 0
        with writing(self._path, "log_dir"), self._path.open("rb") as file:
            end = os.fstat(file.fileno()).st_size
            while len(head := file.read(_LENGTH.size)) == _LENGTH.size:
                (length,) = _LENGTH.unpack(head)
                if file.tell() + length > end:
                    return
                try:
                    value = self._record.FromString(file.read(length)).values[0]
                except (DecodeError, IndexError):  # VisualDL cannot read past this either.
                    return
                place, self._size = self._size, file.tell()
                yield place, value

    def add(self, **fields: Any) -> int:
        """Add one value, and return its place."""
        place = self._size + len(self._pending)
        self._pending += self._encode(fields)
        return place

    def overwrite(self, place: int, value: Any) -> None:
        """Replace a value with one of the same length."""
        self._patches.append((place, self._encode(value)))

    def flush(self) -> None:
        """Write what was added. After a failure it can be called again, and repeats nothing."""
        with writing(self._path, "log_dir"), self._path.open("r+b") as file:
            file.truncate(self._size)
            for place, data in ((self._size, bytes(self._pending)), *self._patches):
                file.seek(place)
                file.write(data)
        self._size += len(self._pending)
        self._pending.clear()
        self._patches.clear()

    def drop(self, unwanted: Callable[[Any], bool]) -> None:
        """Go on in a newer file without these values, if there are any."""
        self.flush()
        if not sum(unwanted(value) for _, value in self.read()):
            return
        old = self._path
        # It must sort last even if another machine's clock ran ahead.
        new = old.with_name(_name(max(int(time.time()), int(old.name.split(".")[1]) + 1)))
        draft = old.with_name("draft.tmp")
        with writing(draft, "log_dir"):
            try:
                with draft.open("wb") as file:
                    file.writelines(self._encode(v) for _, v in self.read() if not unwanted(v))
                    file.flush()
                    os.fsync(file.fileno())
                    size = file.tell()
                draft.replace(new)
            finally:
                draft.unlink(missing_ok=True)
        self._path, self._size = new, size
        with contextlib.suppress(OSError):
            os.truncate(old, 0)  # A running server fails if a file that it knows is gone.

    def _encode(self, value: Any) -> bytes:
        data: bytes = self._record(values=[value]).SerializeToString()
        return _LENGTH.pack(len(data)) + data


def _name(stamp: int) -> str:
    return f"vdlrecords.{stamp:010d}.log"
