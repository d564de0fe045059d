"""The two places that take a run: Trackio's local folder, and a self-hosted server."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hub
from hub.plugins import http_error, writing
from hub_trackio import private

Entry = dict[str, Any]


class Folder:
    """Writes as the SDK does: to SQLite, or on a network file system to the inbox."""

    client = None

    def __init__(self, path: Path, project: str) -> None:
        self._path, self._project = path, project
        private.use_folder(path)
        # The inbox is read in the order of its writers' names, and the last config wins.
        writer = private.FragmentWriter(f"hub-{time.time_ns()}")
        self.is_inbox = private.storage_mode() == "jsonl"
        self._write = writer.write_local if self.is_inbox else private.import_records

    def send(self, call: str, entries: list[Entry]) -> None:
        self._write([*map(private.RECORDS[call], entries)])

    def ask(self, call: str, **arguments: Any) -> Any:
        """The server's calls are the storage's, under the same names."""
        return getattr(private.storage, call)(project=self._project, **arguments)

    def stored(self, id: str) -> tuple[str | None, dict[str, Any] | None]:
        """A run's name and config."""
        names = (each["name"] for each in self.ask("get_run_records") if each["id"] == id)
        return next(names, None), self.ask("get_run_config", run_id=id)

    def upload(self, file: Path, run: str, step: int | None) -> None:
        """It is in its place already."""

    @contextmanager
    def failures(self) -> Iterator[None]:
        with writing(self._path, "dir"):
            try:
                yield
            except (sqlite3.DatabaseError, OSError) as error:
                problem = f"cannot write to {self._path}: {error}"
                if any(each in str(error) for each in ("is locked", "database lock", "is full")):
                    raise hub.RetryError(problem) from error
                if isinstance(error, OSError):
                    raise
                raise hub.StopError(f"{problem}. Mend that, or choose another dir") from error


class Server:
    """``trackio show`` on another machine. The SDK stages files in a local folder for it."""

    is_inbox = False

    def __init__(self, url: str, token: str | None, project: str, staging: Path) -> None:
        self._project = project
        private.use_folder(staging)
        with self.failures():
            self.client = private.RemoteClient(url, write_token=token)

    def send(self, call: str, entries: list[Entry]) -> None:
        argument = {"bulk_alert": "alerts", "bulk_upload_media": "uploads"}.get(call, "logs")
        self.client.predict(api_name=call, hf_token=None, **{argument: private.serialized(entries)})

    def ask(self, call: str, **arguments: Any) -> Any:
        return self.client.predict(api_name=call, project=self._project, **arguments)

    def stored(self, id: str) -> tuple[str | None, dict[str, Any] | None]:
        summary = self.ask("get_run_summary", run_id=id)
        return summary["run"], summary["config"]

    def upload(self, file: Path, run: str, step: int | None) -> None:
        place = {"project": self._project, "run": run, "step": step, "relative_path": None}
        self.send("bulk_upload_media", [place | {"uploaded_file": private.as_upload(file)}])
        if step is not None:  # The console's file goes on growing.
            file.unlink()

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The SDK raises its HTTP library's errors as they are.
            if (response := getattr(error, "response", None)) is not None:
                status = 401 if "write_token is required" in str(error) else response.status_code
                raise http_error(
                    status,
                    str(error),
                    retry_after=response.headers.get("Retry-After"),
                    sign_in="Set TRACKIO_WRITE_TOKEN to the server's token",
                ) from error
            if private.is_transient(error):
                raise hub.RetryError(f"the server does not answer: {error}") from error
            raise
