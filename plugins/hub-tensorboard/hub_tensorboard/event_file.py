"""One event file, written synchronously.

TensorBoard's own writer works on a thread that dies on an I/O error, so it cannot confirm.
"""

import io
import os
import time
from pathlib import Path
from typing import Any

from hub.plugins import warn, writing


class EventFile:
    def __init__(self, folder: Path) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._event = Event
        self._pending = io.BytesIO()
        self._records = RecordWriter(self._pending)
        self._size = 0
        with writing(folder, "log_dir"):
            folder.mkdir(parents=True, exist_ok=True)
            earlier = sorted(folder.glob("events.out.tfevents.*.hub"))
        self.is_first = not earlier
        # Readers go by name, so it must sort last even if another machine's clock ran ahead.
        last = int(earlier[-1].name.split(".")[3]) if earlier else 0
        stamp = max(int(time.time()), last + 1)
        self._path = folder / f"events.out.tfevents.{stamp:010d}.{os.urandom(4).hex()}.hub"
        self.add(wall_time=time.time(), file_version="brain.Event:2")
        self._head = self._pending.getvalue()
        self._clear()

    def add(self, **fields: Any) -> None:
        self._records.write(self._event(**fields).SerializeToString())

    def flush(self) -> None:
        """Write what was added. After a failure it can be called again, and repeats nothing."""
        if not self._pending.tell():
            return
        with writing(self._path, "log_dir"):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                if file.tell() < self._size:
                    warn(f"{self._path} was deleted. `hub sync --from-start` restores its data.")
                    self._size = 0
                file.truncate(self._size)
                data = (b"" if self._size else self._head) + self._pending.getvalue()
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        self._size += len(data)
        self._clear()

    def _clear(self) -> None:
        self._pending.seek(0)
        self._pending.truncate()
