"""Offline, each courier leaves one archive for ``comet upload``."""

import shlex
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hub
from hub.plugins import append_durably, atomic_write, to_json, warn, write_zip, writing
from hub_comet.messages import Message, milliseconds
from hub_comet.settings import Settings, digest

_OPTION = "offline_directory"


class Archive:
    """Gathers messages and files in a hidden draft, and zips that at the end.

    Nothing is confirmed before then, so a killed courier's successor starts the draft afresh.
    """

    def __init__(
        self, run: hub.RunInfo, settings: Settings, folder: Path, state: dict[str, Any]
    ) -> None:
        self._run, self._settings, self._folder = run, settings, folder
        self.key = settings.experiment_key(run)
        self.existed = settings.mode == "get"
        self._creates = settings.mode == "create" and not (run.resumed or "experiment" in state)
        self._draft = folder / f".{self.key}-{digest(run.dir)[:8]}"
        self._messages = self._draft / "messages.json"
        self._tags: list[str] = []
        # A script's own archive creates its experiment, and would be refused after hub's.
        self._separator, start = (
            "_" if settings.borrowed else "-",
            shlex.quote(str(folder / self.key)),
        )
        patterns = ("[.-]*zip", "_*.zip") if settings.borrowed else ("*.zip",)
        self.link = " ".join(["comet upload", *(start + each for each in patterns)])
        with writing(folder, _OPTION):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            shutil.rmtree(self._draft, ignore_errors=True)
            self._draft.mkdir(0o700)
            self._messages.touch()

    def tag(self, added: list[str], removed: list[str]) -> None:
        self._tags = added
        if removed:
            warn(
                f"A Comet archive cannot remove a tag. After the upload, remove {removed} in Comet."
            )

    def send(self, messages: Sequence[Message]) -> None:
        lines = []
        with writing(self._folder, _OPTION):
            for kind, payload, file in messages:
                if file is not None:
                    path = self._draft / digest(payload)
                    if isinstance(file, bytes):
                        path.write_bytes(file)
                    else:
                        shutil.copyfile(file, path)
                    payload = payload | {"file_path": path.name, "clean": True}
                if kind != "notification":  # It would come days late.
                    lines.append(to_json({"type": kind, "payload": payload}) + "\n")
            with open(self._messages, "ab", buffering=0) as log:
                append_durably(log, "".join(lines).encode())

    def close(self, status: hub.Status, ended: float, error: str | None) -> None:
        settings = self._settings
        otherwise = "get" if self.existed else "get_or_create"
        experiment = {
            "offline_id": self.key,
            "project_name": settings.project,
            "workspace": settings.workspace,
            "start_time": milliseconds(self._run.created),
            "stop_time": milliseconds(ended),
            "tags": self._tags,
            "resume_strategy": "create" if self._creates else otherwise,
            "customer_error_reported": error is not None,
            "customer_error_message": error,
        }
        # Names sort by time, and so a later attempt's params and status are uploaded last.
        path = self._folder / f"{self.key}{self._separator}{time.time_ns()}.zip"
        with writing(self._folder, _OPTION):
            if self._messages.stat().st_size or self._tags:
                (self._draft / "experiment.json").write_text(to_json(experiment), "utf-8")
                with atomic_write(path, draft=f"{self._draft.name}.tmp") as file:
                    write_zip(self._draft, file)
        shutil.rmtree(self._draft, ignore_errors=True)
