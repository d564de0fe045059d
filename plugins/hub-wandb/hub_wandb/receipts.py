"""Finds out what W&B holds of a run: offline from its files, online from the server."""

import glob
import os
import shlex
import time
from pathlib import Path
from typing import Any

import hub
from hub_wandb import account
from hub_wandb.failures import translated
from hub_wandb.marks import IN_ROW, IN_SUMMARY, Marks, rows_needed
from hub_wandb.run_file import RunFile
from hub_wandb.settings import Settings

FLUSH_SECONDS = 0.5
"""How often the SDK's service writes an offline file, idle or not. Its default is 15 s."""
FILE_PATIENCE = 10.0
POLL_SECONDS = 15.0
"""As often as the SDK uploads, once a run is under way."""
SERVER_PATIENCE = 8.0


class FileReceipts:
    """Each time a run is opened offline it gets one more file. Together they are the backend."""

    def __init__(self, settings: Settings) -> None:
        self.held = Marks()
        self.rows_at_open = 0
        self._settings = settings
        self._deadline: float | None = None

    def open(self, native: Any) -> str:
        """Read what earlier couriers left. Returns the link."""
        folder, id = account.data_folder(self._settings.dir), glob.escape(native.id)
        self._file = RunFile(Path(native.settings.sync_file))
        paths = sorted(set(folder.glob(f"offline-run-*/run-{id}.wandb")) - {self._file.path})
        paths = [path for path in paths if self._is_same_run(RunFile(path))]
        for file in map(RunFile, paths):
            if self._read(file):  # Any other writer may be alive.
                file.trim()
        return shlex.join(["wandb", "sync", *(str(p.parent) for p in (*paths, self._file.path))])

    def update(self, sent: Marks) -> None:
        before = str(self.held)
        self._read(self._file)
        if self.held.covers(sent) or str(self.held) != before:
            self._deadline = None
        elif self._deadline is None:
            self._deadline = time.monotonic() + FILE_PATIENCE
        elif time.monotonic() > self._deadline:
            raise hub.StopError(
                f"W&B's service has stopped writing {self._file.path}. See that the disk has room"
            )

    def settle(self, sent: Marks) -> None:
        self.update(sent)
        while not self.held.covers(sent):
            time.sleep(0.05)
            self.update(sent)

    def leave_open(self) -> None:
        """Take back the exit record, which offline the SDK always writes."""
        file = RunFile(self._file.path)
        end = file.end
        for data in file.new_records():
            if _parse(data).HasField("exit"):
                os.truncate(file.path, end)
                return
            end = file.end

    def _read(self, file: RunFile) -> bool:
        """Returns whether hub wrote any of it."""
        ours = False
        for data in file.new_records() if file.path.exists() else ():
            if IN_ROW.encode() in data:
                ours, record = True, _parse(data)
                # A row's mark is copied to the summary too, and written before the row.
                self._take(record.history.item, IN_ROW)
                self._take(record.summary.update, IN_SUMMARY)
        return ours

    def _take(self, items: Any, key: str) -> None:
        for item in items:
            if (item.key or "".join(item.nested_key)) == key:
                self.held.add(item.value_json or item.text)

    def _is_same_run(self, file: RunFile) -> bool:
        """An id is unique only within its project."""
        for record in map(_parse, file.new_records()):
            if record.HasField("run"):
                wanted = self._settings.entity or record.run.entity, self._settings.project
                return (record.run.entity, record.run.project) == wanted
        return False


class ServerReceipts:
    def __init__(self, settings: Settings) -> None:
        self.held = Marks()
        self.rows_at_open = 0
        self._api_key = settings.api_key
        self._api: Any = None
        self._early: list[tuple[int, str]] = []
        """Marks from a summary that has overtaken its rows, each with the count that it needs."""

    def open(self, native: Any) -> str:
        self._path = f"{native.entity}/{native.project}/{native.id}"
        self._asked_at, self._pause = time.monotonic(), 1.0
        if native.resumed:
            self.rows_at_open = self._ask()
            self._early.clear()  # Their rows went down with an earlier courier.
        return str(native.url)

    def update(self, sent: Marks) -> None:
        if not self.held.covers(sent) and time.monotonic() - self._asked_at > self._pause:
            self._ask()
            self._pause = min(self._pause * 2, POLL_SECONDS)

    def settle(self, sent: Marks) -> None:
        """``finish`` also returns when the SDK has given up on an upload."""
        deadline, pause = time.monotonic() + SERVER_PATIENCE, 0.0
        while not self.held.covers(sent):
            if time.monotonic() > deadline:
                raise hub.RetryError(f"W&B does not show all the data of {self._path} yet")
            time.sleep(pause)
            pause = 1.0
            self._ask()

    def _ask(self) -> int:
        """Returns how many rows the server has."""
        import wandb

        with translated():
            self._api = self._api or wandb.Api(api_key=self._api_key, timeout=20)
            self._api.flush()
            stored = self._api.run(self._path)
            summary, has = stored.summary_metrics, int(stored.historyLineCount or 0)
        for text in (summary.get(IN_ROW), summary.get(IN_SUMMARY)):
            if (rows := rows_needed(text)) is not None:
                self._early.append((rows, text))
        self.held.add(" ".join(text for rows, text in self._early if rows <= has))
        self._early = [(rows, text) for rows, text in self._early if rows > has]
        self._asked_at = time.monotonic()
        return has


def _parse(data: bytes) -> Any:
    from wandb.proto.wandb_internal_pb2 import Record

    return Record.FromString(data)
