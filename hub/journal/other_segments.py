"""Keeps a run's other segments open, so that they too outlive the deletion of its folder."""

import contextlib
import io
import shutil
from pathlib import Path

from hub.journal import disk

MOST_OPEN = 64
"""The descriptors are the training process's."""


class OtherSegments:
    """Those of earlier attempts and of workers that have ended. A live writer saves its own."""

    def __init__(self) -> None:
        self._files: dict[Path, io.FileIO] = {}
        self._listed_at = 0

    def may_be_more(self, journal: Path) -> bool:
        with contextlib.suppress(OSError):
            return len(self._files) < MOST_OPEN and journal.stat().st_mtime_ns != self._listed_at
        return False

    def open_new(self, own: Path) -> None:
        with contextlib.suppress(OSError):
            self._listed_at = own.parent.stat().st_mtime_ns
            new = sorted(set(own.parent.glob("*.jsonl")) - {own, *self._files}, reverse=True)
            for path in new[: MOST_OPEN - len(self._files)]:
                if not path.is_symlink():
                    self._files[path] = io.FileIO(path)

    def restore(self) -> None:
        for path, file in self._files.items():
            if not path.exists():
                # Its writer may be alive, and faster.
                with (
                    contextlib.suppress(FileExistsError),
                    disk.atomic_write(path, durable=False, overwrite=False) as copy,
                ):
                    file.seek(0)
                    shutil.copyfileobj(file, copy)
        self.close()

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()
