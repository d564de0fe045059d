"""A run's event files, written synchronously.

TensorBoard's own writer works on a thread that dies on an I/O error, so it cannot confirm.
"""

import os
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event

from hub.plugins import (
    WriteBuffer,
    append_durably,
    is_url,
    names_in,
    updating,
    warn,
    write_whole,
    writing,
)
from hub_tensorboard.records import frame, payloads

_NAME = re.compile(r"events\.out\.tfevents\.(\d{10})\.\w+\.hub")
_FRONT = "events.out.tfevents.0000000000.hparams.hub"
_UPLOAD_BYTES = 2**21
"""At a URL a larger file is left as it is, so that an upload's cost does not grow with the run."""


class EventFiles:
    """Reads what earlier couriers wrote in ``folder``, and adds to a new file after theirs."""

    def __init__(self, folder: Path, buffer: WriteBuffer) -> None:
        self._folder, self._buffer = folder, buffer
        with writing(folder, "log_dir"):
            self._earlier = [name for name in names_in(folder) if _NAME.fullmatch(name)]
        self.is_first = not self._earlier
        self._size = 0
        self._start_file(after=max(self._earlier, default=_FRONT))
        self._moment = Event()

    def unchecked(self) -> Iterator[Any]:
        """The summaries' values that the saved state does not know of. None is written again."""
        last, size = self._buffer.state.get("checked", ("", 0))
        for name in (name for name in self._earlier if name >= last):
            with writing(self._folder, "log_dir"), (self._folder / name).open("rb") as file:
                file.seek(size if name == last else 0)
                for payload in payloads(file):
                    event = Event.FromString(payload)
                    if event.HasField("summary"):
                        self._buffer.found(frame(payload), event.step)
                        yield from event.summary.value

    def add(self, step: int, **fields: Any) -> None:
        self._buffer.add(_record(step=step, **fields), step)

    def add_text(self, tag: str, text: str, time: float, step: int) -> None:
        """A label may come at every step. Two messages in a row read as one, so it is reused."""
        moment = self._moment
        moment.wall_time, moment.step = time, step
        self._buffer.add(frame(moment.SerializeToString() + _text_summary(tag, text)), step)

    def put_in_front(self, **fields: Any) -> None:
        """Make this the event that readers meet first, in place of the last that was put there."""
        with writing(self._folder, "log_dir"), write_whole(self._folder / _FRONT) as file:
            file.write(_head() + _record(**fields))

    def write(self, data: bytes) -> tuple[str, int]:
        """After a failure it can be called again, and repeats nothing."""
        if data:
            if is_url(self._path) and self._size > _UPLOAD_BYTES:
                self._start_file(after=self._path.name)
            with writing(self._path, "log_dir"), updating(self._path) as file:
                if file.seek(0, os.SEEK_END) < self._size:
                    warn(f"{self._path} was deleted. `hub sync --from-start` restores its data.")
                    self._size = 0
                size = append_durably(file, data if self._size else _head() + data, at=self._size)
            self._size = size
        return self._path.name, self._size

    def _start_file(self, after: str) -> None:
        # Readers go by name, so it must sort last even if another machine's clock ran ahead.
        stamp = max(int(time.time()), int(after.split(".")[3]) + 1)
        self._path = self._folder / f"events.out.tfevents.{stamp:010d}.{os.urandom(4).hex()}.hub"
        self._size = 0


@lru_cache(maxsize=16)
def _text_summary(tag: str, text: str) -> bytes:
    tensor = {"dtype": "DT_STRING", "string_val": [text.encode()]}
    value = {"tag": tag, "metadata": {"plugin_data": {"plugin_name": "text"}}, "tensor": tensor}
    return bytes(Event(summary={"value": [value]}).SerializeToString())


def _head() -> bytes:
    return _record(wall_time=time.time(), file_version="brain.Event:2")


def _record(**fields: Any) -> bytes:
    return frame(Event(**fields).SerializeToString())
