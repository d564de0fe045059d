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

import hub
from hub.plugins import WriteBuffer, append_durably, names_in, updating, write_whole, writing

_LENGTH = struct.Struct("<Q")
_NAME = re.compile(r"vdlrecords\.(\d{10})\.log")
_DRAFT = "draft.tmp"


class RecordFile:
    """The newest file in ``folder``. Go through ``read`` before adding to it."""

    def __init__(self, folder: Path, buffer: WriteBuffer) -> None:
        from visualdl.proto.record_pb2 import Record

        self._record = Record
        self._buffer = buffer
        self._patches: list[tuple[int, bytes]] = []
        self._size = 0
        with writing(folder, "log_dir"):
            earlier = [name for name in names_in(folder) if _NAME.fullmatch(name)]
            self._path = folder / max(earlier, default=_name(int(time.time())))
            if not earlier:
                with updating(self._path):
                    pass

    def read(self) -> Iterator[tuple[int, Any]]:
        """Each stored value, with its place. Writing goes on after the last that is whole."""
        from google.protobuf.message import DecodeError

        self._size = 0
        with writing(self._path, "log_dir"), self._path.open("rb") as file:
            end = file.seek(0, os.SEEK_END)
            file.seek(0)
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

    def found(self, place: int, value: Any) -> None:
        """If the saved state does not know of this stored value, it is not written again."""
        name, size = self._buffer.state.get("checked", ("", 0))
        if name != self._path.name or place >= size:
            self._buffer.found(self._encode(value), value.id)

    def add(self, **fields: Any) -> None:
        self._buffer.add(self._encode(fields), fields["id"])

    def add_placed(self, **fields: Any) -> int:
        """Add a value that may be overwritten later, and return its place."""
        place = self._size + len(self._buffer.pending)
        self._buffer.pending += self._encode(fields)
        return place

    def overwrite(self, place: int, value: Any) -> None:
        """Replace a value with one of the same length."""
        self._patches.append((place, self._encode(value)))

    def write(self, data: bytes) -> tuple[str, int]:
        """After a failure it can be called again, and repeats nothing."""
        if data:  # A patch never comes without the value that succeeds it.
            with writing(self._path, "log_dir"), updating(self._path, "r+") as file:
                if file.seek(0, os.SEEK_END) < self._size:
                    raise hub.StopError(
                        f"{self._path} was cut short. `hub sync --from-start` restores its data"
                    )
                size = append_durably(file, data, at=self._size)
                for place, patch in self._patches:  # One that is lost is made again on opening.
                    file.seek(place)
                    file.write(patch)
            self._size = size
            self._patches.clear()
        return self._path.name, self._size

    def drop(self, unwanted: Callable[[Any], bool]) -> None:
        """Go on in a newer file without these values, if there are any. Nothing may be pending."""
        if not sum(unwanted(value) for _, value in self.read()):
            return
        old = self._path
        # It must sort last even if another machine's clock ran ahead.
        new = old.with_name(_name(max(int(time.time()), int(old.name.split(".")[1]) + 1)))
        with writing(new, "log_dir"), write_whole(new, draft=_DRAFT) as file:
            file.writelines(self._encode(v) for _, v in self.read() if not unwanted(v))
            size = file.tell()
        self._path, self._size = new, size
        # Emptied, since a running server fails if a file that it knows is gone.
        with contextlib.suppress(OSError), write_whole(old, draft=_DRAFT):
            pass

    def _encode(self, value: Any) -> bytes:
        data: bytes = self._record(values=[value]).SerializeToString()
        return _LENGTH.pack(len(data)) + data


def _name(stamp: int) -> str:
    return f"vdlrecords.{stamp:010d}.log"
