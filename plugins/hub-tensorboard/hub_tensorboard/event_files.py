"""A run's event files, written synchronously.

TensorBoard's own writer works on a thread that dies on an I/O error, so it cannot confirm.
"""

import os
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event

import hub
from hub.plugins import (
    WriteBuffer,
    append_durably,
    is_url,
    updating,
    warn,
    write_whole,
    writing,
)
from hub_tensorboard import summaries
from hub_tensorboard.file_names import WRITER, FileNames, Settings
from hub_tensorboard.records import frame, payloads

_DRAFT = "draft.tmp"
"""Readers take any name with ``tfevents`` in it for an event file."""
_NO_STEP = -(2**63)
_UPLOAD_BYTES = 2**21
"""At a URL a larger file is left as it is, so that an upload's cost does not grow with the run."""


class EventFiles:
    """Reads what the run's earlier couriers wrote, and adds to a new file after theirs."""

    def __init__(self, run: hub.RunInfo, settings: Settings, buffer: WriteBuffer) -> None:
        self._folder, self._buffer = settings.of(run), buffer
        self._names = FileNames(run.id, self._folder, settings)
        self._writer = WRITER + run.id
        self._earlier = self._names.own()
        self._size = 0
        self._may_overtake = not is_url(self._folder)
        self._start_file()
        self._moment = Event()
        if not (settings.shared or self._earlier):  # The run is listed even before it has data.
            self._append(b"")

    def unchecked(self) -> Iterator[Any]:
        """The summaries' values that the saved state does not know of. None is written again."""
        last, size = self._buffer.state.get("checked", ("", 0))
        for name in (name for name in self._earlier if name >= last):
            for payload in _read(self._folder / name, size if name == last else 0):
                event = Event.FromString(payload)
                if event.HasField("summary"):
                    self._buffer.found(frame(payload), _abandonable_step(event))
                    yield from event.summary.value

    def add(self, step: int, **fields: Any) -> None:
        self._buffer.add(_record(step=step, **fields), step)

    def add_value(self, tag: str, value: summaries.Value, time: float, step: int) -> None:
        self.add(step, wall_time=time, summary={"value": [value | {"tag": tag}]})

    def add_timed(self, tag: str, value: summaries.Value, time: float, step: int) -> None:
        """For what the run records by itself, which no resume abandons."""
        summary = {"value": [summaries.timed(value) | {"tag": tag}]}
        self._buffer.add(_record(step=step, wall_time=time, summary=summary), _NO_STEP)

    def add_text(self, tag: str, text: str, time: float, step: int) -> None:
        """A label may come at every step. Two messages in a row read as one, so it is reused."""
        moment = self._moment
        moment.wall_time, moment.step = time, step
        self._buffer.add(frame(moment.SerializeToString() + _text_summary(tag, text)), step)

    def put_in_front(self, **fields: Any) -> None:
        """Make this the run's event that readers meet first, in place of the last one put there."""
        path = self._folder / self._names.front(self._path.name)
        with writing(path, "log_dir"), write_whole(path, draft=_DRAFT) as file:
            file.write(_head(self._writer) + _record(**fields))

    def abandon_after(self, step: int) -> None:
        """Nothing may be pending."""
        if not (self._names.others() or "system" in self._buffer.state["kinds"].values()):
            for _ in range(2):  # One of TensorBoard's loaders ignores the first that it meets.
                self.add(step + 1, session_log={"status": "START"})
            return

        def stays(payload: bytes) -> bool:
            return _abandonable_step(Event.FromString(payload)) <= step

        # A start event would make readers drop other writers' steps too, and the system's samples.
        for path in (self._folder / name for name in self._names.own()):
            if not all(map(stays, _read(path))):
                with writing(path, "log_dir"), write_whole(path, draft=_DRAFT) as file:
                    file.writelines(map(frame, filter(stays, _read(path))))
        self._start_file()

    def write(self, data: bytes) -> tuple[str, int]:
        """After a failure it can be called again, and repeats nothing."""
        if data:
            if is_url(self._path) and self._size > _UPLOAD_BYTES:
                self._start_file()
            elif self._may_overtake and self._names.is_overtaken(self._path.name):
                self._may_overtake = False  # Once, lest two writers make a file for each value.
                self._start_file()
            self._append(data)
        return self._path.name, self._size

    def _append(self, data: bytes) -> None:
        with writing(self._path, "log_dir"), updating(self._path) as file:
            if file.seek(0, os.SEEK_END) < self._size:
                warn(f"{self._path} was deleted. `hub sync --from-start` restores its data.")
                self._size = 0
            size = append_durably(
                file, data if self._size else _head(self._writer) + data, at=self._size
            )
        self._size = size

    def _start_file(self) -> None:
        self._path, self._size = self._folder / self._names.new(), 0


def _abandonable_step(event: Any) -> int:
    return event.step if event.HasField("summary") and not summaries.is_timed(event) else _NO_STEP


def _read(path: Path, start: int = 0) -> Iterator[bytes]:
    with writing(path, "log_dir"), path.open("rb") as file:
        file.seek(start)
        yield from payloads(file)


@lru_cache(maxsize=16)
def _text_summary(tag: str, text: str) -> bytes:
    value = summaries.text(text) | {"tag": tag}
    return bytes(Event(summary={"value": [value]}).SerializeToString())


def _head(writer: str) -> bytes:
    return _record(
        wall_time=time.time(), file_version="brain.Event:2", source_metadata={"writer": writer}
    )


def _record(**fields: Any) -> bytes:
    return frame(Event(**fields).SerializeToString())
