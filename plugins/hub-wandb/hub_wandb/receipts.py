"""Finds out what W&B holds of a run: offline from its files, online from the server."""

import glob
import shlex
import time
from typing import Any

import hub
from hub_wandb import account
from hub_wandb.failures import translated
from hub_wandb.marks import IN_ROW, IN_SUMMARY, Marks
from hub_wandb.run_file import RunFile
from hub_wandb.settings import Settings

FLUSH_SECONDS = 0.02
"""How often the SDK's service writes an offline file. Its default is 15 s."""
FILE_PATIENCE = 10.0
POLL_SECONDS = 15.0
"""As often as the SDK uploads."""
SERVER_PATIENCE = 8.0


class FileReceipts:
    """Each time a run is opened offline it gets one more file. Together they are the backend."""

    def __init__(self, settings: Settings) -> None:
        self.held = Marks()
        self._settings = settings
        self._files: list[RunFile] = []

    def open(self, native: Any) -> str:
        """Read what earlier couriers left. Returns the link."""
        folder, id = account.data_folder(self._settings.dir), glob.escape(native.id)
        paths = sorted(folder.glob(f"offline-run-*/run-{id}.wandb"))
        self._files = [RunFile(path) for path in paths if self._is_same_run(RunFile(path))]
        self._read()
        self._files = [RunFile(folder / native.settings.sync_file)]
        folders = {str(path.parent) for path in paths} | {native.settings.sync_dir}
        return shlex.join(["wandb", "sync", *sorted(folders)])

    def update(self, sent: Marks) -> None:
        deadline = time.monotonic() + FILE_PATIENCE
        while not self.held.covers(sent):
            if time.monotonic() > deadline:
                raise hub.StopError(
                    f"W&B's service has stopped writing {self._files[0].path}. See that the disk"
                    " has room"
                )
            time.sleep(FLUSH_SECONDS / 4)
            self._read()

    def settle(self, sent: Marks) -> None:
        self.update(sent)

    def _read(self) -> None:
        for file in self._files:
            for data in file.new_records() if file.path.exists() else ():
                if IN_ROW.encode() in data:
                    record = _parse(data)
                    for item in (*record.history.item, *record.summary.update):
                        if (item.key or "".join(item.nested_key)) in (IN_ROW, IN_SUMMARY):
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
        self._api_key = settings.api_key
        self._api: Any = None

    def open(self, native: Any) -> str:
        self._path = f"{native.entity}/{native.project}/{native.id}"
        self._asked_at = time.monotonic()
        self._api = None
        if native.resumed:
            self._ask()
        return str(native.url)

    def update(self, sent: Marks) -> None:
        if not self.held.covers(sent) and time.monotonic() - self._asked_at > POLL_SECONDS:
            self._ask()

    def settle(self, sent: Marks) -> None:
        """``finish`` also returns when the SDK has given up on an upload."""
        deadline, pause = time.monotonic() + SERVER_PATIENCE, 0.0
        while not self.held.covers(sent):
            if time.monotonic() > deadline:
                raise hub.RetryError(f"W&B does not show all the data of {self._path} yet")
            time.sleep(pause)
            pause = 1.0
            self._ask()

    def _ask(self) -> None:
        import wandb

        with translated():
            self._api = self._api or wandb.Api(api_key=self._api_key, timeout=20)
            self._api.flush()
            stored = self._api.run(self._path)
            summary = stored.summary_metrics
            # A summary can overtake a long history, and must not vouch for rows still on the way.
            if stored.lastHistoryStep >= summary.get("_step", -1):
                self.held.add_from(summary)
        self._asked_at = time.monotonic()


def _parse(data: bytes) -> Any:
    from wandb.proto.wandb_internal_pb2 import Record

    return Record.FromString(data)
