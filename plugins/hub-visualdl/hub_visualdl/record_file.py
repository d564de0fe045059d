"""A run's record file, written synchronously.

VisualDL's own writer works on a thread that only prints an I/O error, so it cannot confirm.
VisualDL shows only a folder's newest file, so hub adds to that one, whoever else does. A running
server keeps a byte offset into it, so no record may ever move: one that must go is blanked.
"""

import contextlib
import hashlib
import io
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import hub
from hub.plugins import LogFolder, WriteBuffer, append_durably, is_url, names_in, updating, writing
from hub_visualdl.records import LENGTH, frame, values

META = "meta_data_tag"
_SETTLE_SECONDS = 1.0
"""A record that has not grown for this long is torn, and not being written."""
# Readers pass over fields that they do not know. Number 15 names the run, 14 is padding, and 13
# says that a record's step is a time.
MARK_FIELD, _PADDING_FIELD, TIMED = b"\x7d", b"\x72", b"\x68\x01"
MARK_BYTES = 5
_NO_STEP = -(2**63)


class Stored(NamedTuple):
    place: int
    value: Any
    own: bool
    """Whether it is the run's."""
    timed: bool
    """Whether the run recorded it by itself, so that no resume abandons it."""


def mark_of(run_id: str) -> bytes:
    return MARK_FIELD + hashlib.sha256(run_id.encode(errors="replace")).digest()[:4]


def shown_file(folder: Path, run: hub.RunInfo) -> Path:
    """The file that VisualDL shows. If there is none, every writer of the run gets one name."""
    with writing(folder, "log_dir"):
        names = [name for name in names_in(folder) if "vdlrecords" in name]
    return folder / max(names, default=f"vdlrecords.{int(run.created):010d}.log")


class RecordFile:
    """The run's part of the file that its folder shows. Go through ``read`` before adding to it."""

    def __init__(self, run: hub.RunInfo, settings: LogFolder, buffer: WriteBuffer) -> None:
        from visualdl.proto.record_pb2 import Record

        self._record, self._run, self._buffer = Record, run, buffer
        self._shared = settings.shared
        self._mark = mark_of(run.id)
        self._path = shown_file(settings.of(run), run)
        self._size = 0
        """Up to here, the records are known to be whole."""
        self.replaceable: list[int] = []
        """The places of the stored records that ``replace`` blanks."""
        self._replacement = b""
        self._uploading = False
        if not (self._shared or self._exists()):  # The run is listed even before it has data.
            self._store(b"")

    def read(self) -> Iterator[Stored]:
        self._size = 0
        if not self._exists():
            return
        # In the run's own folder, only a native writer's records of this attempt are another's.
        unmarked_are_own = not self._shared
        with writing(self._path, "log_dir"), self._path.open("rb") as file:
            for payload, value in values(file):
                place, self._size = self._size, file.tell()
                marked = payload.endswith(self._mark)
                if not value.HasField("meta_data"):
                    timed = payload.endswith(TIMED + self._mark)
                    yield Stored(place, value, marked or unmarked_are_own, timed)
                elif not marked and value.timestamp > self._run.start.time * 1000:
                    unmarked_are_own = False  # A LogWriter begins with its metadata.

    def found(self, stored: Stored) -> None:
        """If the saved state does not know of this stored value, it is not written again."""
        name, size = self._buffer.state.get("checked", ("", 0))
        if name != self._path.name or stored.place >= size:
            step = _NO_STEP if stored.timed else stored.value.id
            self._buffer.found(self.encode(stored.value, TIMED * stored.timed), step)

    def add(self, **fields: Any) -> None:
        self._buffer.add(self.encode(fields), fields["id"])

    def add_timed(self, **fields: Any) -> None:
        self._buffer.add(self.encode(fields, TIMED), _NO_STEP)

    def replace(self, **fields: Any) -> None:
        """The next write stores this value, and blanks the one that was stored so before."""
        self._replacement = self.encode(fields)

    def write(self, data: bytes) -> tuple[str, int]:
        """After a failure it can be called again, and repeats nothing."""
        if data or self._replacement:
            newest = self._path if is_url(self._path) else shown_file(self._path.parent, self._run)
            if newest.name > self._path.name or (newest != self._path and not self._size):
                self._path, self._size, self.replaceable = newest, 0, []
            self._store(data)
        return self._path.name, self._size

    def drop(self, unwanted: Callable[[Any], bool]) -> None:
        """Blank those of the run's values that are unwanted. Nothing may be pending."""
        stepped = (each for each in self.read() if each.own and not each.timed)
        if places := [each.place for each in stepped if unwanted(each.value)]:
            with writing(self._path, "log_dir"), updating(self._path, "r+") as file:
                _blank(file, places)
                os.fsync(file.fileno())

    def _store(self, data: bytes) -> None:
        path, last = self._path, self._replacement
        with writing(path, "log_dir"), updating(path) as file:
            if (end := file.seek(0, os.SEEK_END)) < self._size:
                raise hub.StopError(
                    f"{path} was cut short. `hub sync --from-start` restores its data"
                )
            if self._uploading:  # An upload that seemed to fail may have arrived.
                end = file.truncate(self._size)
            elif end > self._size:
                end = self._size = self._cut_torn_end(file)
            self._uploading = is_url(path)
            head = {"tag": META, "timestamp": round(self._run.created * 1000), "meta_data": {}}
            size = append_durably(file, (b"" if end else self.encode(head)) + data + last)
            if last:  # One that stays is blanked by the next courier.
                with contextlib.suppress(OSError), io.FileIO(file.name, "r+") as again:
                    _blank(again, self.replaceable)
        self._size, self._uploading = size, False
        if last:
            self.replaceable, self._replacement = [size - len(last)], b""

    def _cut_torn_end(self, file: io.FileIO) -> int:
        """Go through what others have added. One that was killed may have left half a record."""
        whole = self._size
        with open(file.name, "rb") as reader:
            while (end := file.seek(0, os.SEEK_END)) > whole:
                reader.seek(whole)
                for _ in values(reader):
                    whole = reader.tell()
                if whole >= end:
                    break
                time.sleep(_SETTLE_SECONDS)
                if file.seek(0, os.SEEK_END) == end:
                    file.truncate(whole)
        return whole

    def _exists(self) -> bool:
        with writing(self._path, "log_dir"):
            return self._path.name in names_in(self._path.parent)

    def encode(self, value: Any, flag: bytes = b"") -> bytes:
        return frame(self._record(values=[value]).SerializeToString() + flag + self._mark)


def _blank(file: io.FileIO, places: list[int]) -> None:
    """Make each record an empty piece of metadata, with the rest of its bytes as padding."""
    from visualdl.proto.record_pb2 import Record

    start = Record(values=[{"meta_data": {}}]).SerializeToString() + _PADDING_FIELD
    for place in places:
        file.seek(place)
        rest = LENGTH.unpack(file.read(LENGTH.size))[0] - len(start) - 5
        file.write(start + bytes(rest >> 7 * i & 0x7F | 0x80 * (i < 4) for i in range(5)))
