"""One event file, written synchronously.

TensorBoard's own writer works on a thread that dies on an I/O error, so it cannot confirm.
"""

import contextlib
import errno
import io
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hub


class EventFile:
    def __init__(self, folder: Path) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._event = Event
        self._pending = io.BytesIO()
        self._records = RecordWriter(self._pending)
        self._size = 0
        with _translated(folder):
            folder.mkdir(parents=True, exist_ok=True)
            earlier = sorted(folder.glob("events.out.tfevents.*.hub"))
        self.is_first = not earlier
        # Readers go by name, so it must sort last even if another machine's clock ran ahead.
        last = int(earlier[-1].name.split(".")[3]) if earlier else 0
        stamp = max(int(time.time()), last + 1)
        self._path = folder / f"events.out.tfevents.{stamp:010d}.{os.urandom(4).hex()}.hub"
        self.add(wall_time=time.time(), file_version="brain.Event:2")

    def add(self, **fields: Any) -> None:
        self._records.write(self._event(**fields).SerializeToString())

    def flush(self) -> None:
        """Write what was added. After a failure it can be called again, and repeats nothing."""
        with _translated(self._path), self._path.open("ab") as file:
            file.truncate(self._size)
            file.write(self._pending.getvalue())
        self._size += self._pending.tell()
        self._pending.seek(0)
        self._pending.truncate()


@contextlib.contextmanager
def _translated(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"cannot write {path}: {error.strerror}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE):
            raise hub.RetryError(problem) from error
        raise hub.StopError(f"{problem}. Mend that, or choose another log_dir") from error
