"""Finds out what W&B has stored of an offline run, from its files."""

import os
import shlex
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import hub
from hub_wandb.positions import ROW_KEY, SUMMARY_KEY, Positions
from hub_wandb.private import Record
from hub_wandb.run_file import RunFile, files_of
from hub_wandb.settings import Settings

FLUSH_SECONDS = 0.5
"""How often the SDK's service writes an offline file, idle or not. Its default is 15 s."""
PATIENCE = 10.0


class OfflineFiles:
    """Each time a run is opened offline it gets one more file. Together they are the backend."""

    def __init__(self, settings: Settings) -> None:
        self.stored = Positions()
        self.rows_at_open = 0
        self._settings = settings
        self._deadline: float | None = None

    def has_run(self) -> bool:
        return bool(files_of(self._settings))

    def open(self, native: Any) -> str:
        """Read what earlier couriers left. Returns the link."""
        self._file = RunFile(Path(native.settings.sync_file))
        earlier = [path for path in files_of(self._settings) if path != self._file.path]
        for file in map(RunFile, earlier):
            if self._read(file):  # Any other writer may be alive.
                file.trim()
        folders = (str(path.parent) for path in (*earlier, self._file.path))
        return shlex.join(["wandb", "sync", *folders])

    def confirmed(self, sent: Positions, segments: Iterable[str]) -> dict[str, int]:
        """What ``hub_flush`` returns."""
        self._update(sent)
        return {segment: self.stored.offset(segment) for segment in segments}

    def wait_for(self, sent: Positions) -> None:
        """Once the run is finished."""
        self._update(sent)
        while not self.stored.covers(sent):
            time.sleep(0.05)
            self._update(sent)

    def _update(self, sent: Positions) -> None:
        moved = self._read(self._file)
        self.stored.fill_in(sent)
        if moved or self.stored.covers(sent):
            self._deadline = None
        elif self._deadline is None:
            self._deadline = time.monotonic() + PATIENCE
        elif time.monotonic() > self._deadline:
            raise hub.StopError(
                f"W&B's service has stopped writing {self._file.path}. See that the disk has room"
            )

    def _read(self, file: RunFile) -> bool:
        """Returns whether hub wrote any of what is new."""
        ours = False
        for data in file.new_records() if file.path.exists() else ():
            if ROW_KEY.encode() in data:
                ours = True
                # A row's key is copied to the summary too, but before the row is written.
                for text in Record(data).values(row_key=ROW_KEY, summary_key=SUMMARY_KEY):
                    self.stored.read(text)
        return ours


def take_back_exit(path: str) -> None:
    """Leave a run open. Offline, the SDK always writes an exit record."""
    file = RunFile(Path(path))
    end = file.end
    for record in map(Record, file.new_records()):
        if record.is_exit:
            os.truncate(file.path, end)
            return
        end = file.end
