"""Online, each message is a request that the server has answered before its hook returns.

The SDK's ``Experiment`` sends from a queue, and only logs what fails, so it cannot confirm.
"""

import contextlib
import io
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import hub
from hub.plugins import report_progress, to_json, warn
from hub_comet import private
from hub_comet.connection import Connection, code_of
from hub_comet.messages import Message, milliseconds
from hub_comet.pace import Pace
from hub_comet.settings import Settings, digest

_BATCH = 1_000
_WRITE = "api/rest/v2/write/experiment"
_DETAILS = "clientlib/rest/v2/write/experiment"
_UPLOADS = {"visualization": "visualizations/upload", "git-patch": "git-patch/upload"}


class Service:
    """One experiment on a server. ``state`` remembers its key, and whether hub created it."""

    def __init__(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> None:
        self._run, self._settings, self._state = run, settings, state
        self._connection = Connection(settings)
        self.key = settings.experiment_key(run)
        try:
            opened = self._find()
        except hub.RejectError as error:
            raise hub.StopError(f"{error}. Check the workspace, the project and the key") from None
        self.existed = state.get("created") != self.key
        self.link = (opened.get("focusUrl") or "") and opened["focusUrl"] + self.key
        self._ids = {"runId": opened["runId"], "projectId": opened.get("project_id")}
        self._output_offset: int = opened.get("lastOffset") or 0
        self._paces = {
            "metric_msg": Pace(settings.metrics_per_minute),
            "parameter_msg": Pace(10_000),
            "standard_output": Pace(12_000),
            "": Pace(8_000),
        }
        self._answered: set[str] = set()
        self._closed, self._beating = threading.Event(), threading.Lock()

    def keep_alive(self) -> None:
        """Comet shows an experiment as running for as long as it hears from it."""

        def beat(connection: Connection) -> None:
            pause = 10.0
            while True:
                with contextlib.suppress(hub.TrackerError, LookupError, TypeError):
                    with self._beating:
                        if self._closed.is_set():
                            return
                        answer = self._report(connection, alive=True)
                    pause = max(answer["is_alive_beat_duration_millis"] / 1000, 1)
                self._closed.wait(pause)

        threading.Thread(target=beat, args=[Connection(self._settings)], daemon=True).start()

    def tag(self, added: list[str], removed: list[str]) -> None:
        if added:
            self._post(f"{_WRITE}/tags", addedTags=added)
        if removed:
            with contextlib.suppress(hub.RejectError):  # It may never have had them.
                self._post(f"{_WRITE}/tags/delete", tags=removed)

    def send(self, messages: Sequence[Message]) -> None:
        """A hook that failed halfway comes again, and what was answered then is passed over."""
        for index, (kind, group) in enumerate(self._groups(messages)):
            if (mark := digest(index, [message.payload for message in group])) in self._answered:
                continue
            pace = self._paces.get(kind, self._paces[""])
            count = len(group[0].payload["output"].splitlines()) if "output" in kind else len(group)
            pace.wait_for(count)
            self._request(kind, group)
            pace.note(count)
            self._answered.add(mark)
            report_progress()
        self._answered.clear()

    def close(self, status: hub.Status, ended: float, error: str | None) -> None:
        with self._beating:  # A beat that came after the end would revive the experiment.
            self._closed.set()
        if status != "running" and not self._settings.borrowed:
            self._report(self._connection, alive=False)
            self._post(
                f"{_WRITE}/update-status", isAlive=False, error=error, hasCrashed=bool(error)
            )
            self._post(
                "clientlib/status-report/offline-metadata",
                apiKey=self._connection.api_key,
                runId=self._ids["runId"],
                startTimestamp=None if self.existed else milliseconds(self._run.created),
                endTimestamp=milliseconds(ended),
            )
        with contextlib.suppress(hub.TrackerError):
            path, query = "api/rest/v2/experiment/metadata", {"experimentKey": self.key}
            if (about := self._connection.request("GET", path, params=query) or {}).get("throttle"):
                warn(f"Comet has throttled {self.link}: {about.get('throttleMessage')}")

    def _find(self) -> dict[str, Any]:
        try:
            return self._open()
        except hub.TrackerError as error:
            if code_of(error) != private.NO_WRITE_ACCESS or self._settings.experiment:
                raise
        # Keys are unique in the whole service, and a stranger may have chosen the same id.
        self.key = digest(self.key, self._connection.api_key)
        return self._open()

    def _open(self) -> dict[str, Any]:
        settings = self._settings
        post: Callable[..., dict[str, Any]] = partial(
            self._post,
            apiKey=self._connection.api_key,
            libVersion=version("comet_ml"),
            local_timestamp=_now(),
        )
        if settings.mode != "get":
            place = {"projectName": settings.project, "teamName": settings.workspace}
            try:
                opened = post("clientlib/logger/add/run", offline=False, **place)
            except hub.TrackerError as error:
                is_ours = self._run.resumed or self._state.get("created") == self.key
                may_exist = is_ours or settings.mode != "create"
                if not (may_exist and code_of(error) == private.EXPERIMENT_EXISTS):
                    raise
            else:
                self._state["created"] = self.key
                return opened
        return post("clientlib/logger/get/run", previousExperiment=self.key)

    def _groups(self, messages: Sequence[Message]) -> Iterator[tuple[str, list[Message]]]:
        """Each is one request."""
        sizes = {
            "metric_msg": min(_BATCH, self._settings.metrics_per_minute),
            "parameter_msg": _BATCH,
        }
        for kind in dict.fromkeys(message.type for message in messages):
            same, size = [each for each in messages if each.type == kind], sizes.get(kind, 1)
            yield from ((kind, same[start : start + size]) for start in range(0, len(same), size))

    def _request(self, kind: str, group: list[Message]) -> None:
        payload, payloads = group[0].payload, [message.payload for message in group]
        match kind:
            case "metric_msg":
                values = [p["metric"] | _stamp(p) for p in payloads]
                self._post("clientlib/batch/logger/experiment/metric", packed=True, values=values)
            case "parameter_msg":
                values = [
                    {key.replace("param", "parameter"): v for key, v in p["param"].items()}
                    | _stamp(p)
                    for p in payloads
                ]
                self._post(
                    "clientlib/batch/logger/experiment/parameter", packed=True, values=values
                )
            case "standard_output":
                line = {"stderr": payload["stderr"], "output": payload["output"]}
                line |= {
                    "localTimestamp": payload["local_timestamp"],
                    "offset": self._output_offset,
                }
                self._post(f"{_DETAILS}/output", packed=True, outputLines=[line], runContext=None)
                self._output_offset += 1
            case "file_upload":
                self._upload(group[0])
            case "log_other":
                self._post(f"{_WRITE}/log-other", **payload)
            case "html":
                self._post(f"{_WRITE}/html", override=False, timestamp=_now(), **payload)
            case "graph":
                self._post(f"{_WRITE}/graph", **payload)
            case "git_metadata":
                self._post(f"{_WRITE}/git/metadata", **payload["git_metadata"])
            case "installed_packages":
                self._post(f"{_DETAILS}/system-details", installedPackages=payload[kind])
            case "notification":
                about = {"api_key": self._connection.api_key, "experiment_key": self.key}
                about |= {"experiment_name": self._run.name, "experiment_link": self.link}
                with contextlib.suppress(hub.StopError):  # Not every server has notifications.
                    self._connection.post("clientlib/notification/experiment", about | payload)

    def _upload(self, message: Message) -> None:
        from requests_toolbelt import MultipartEncoder, MultipartEncoderMonitor

        payload, file = message.payload, message.file
        assert file is not None
        query = {"experimentId": self.key, **self._ids, **(payload["additional_params"] or {})}
        with io.BytesIO(file) if isinstance(file, bytes) else open(file, "rb") as source:
            fields = {"metadata": to_json(payload["metadata"])} if payload["metadata"] else {}
            form = MultipartEncoder({"file": ("file", source), **fields})
            try:
                self._connection.request(
                    "POST",
                    f"clientlib/{_UPLOADS.get(payload['upload_type'], 'asset/upload')}",
                    params=query,
                    data=MultipartEncoderMonitor(form, lambda _: report_progress()),
                    headers={"Content-Type": form.content_type},
                )
            except hub.TrackerError as error:
                if code_of(error) not in private.UPLOADED_ALREADY:
                    raise

    def _report(self, connection: Connection, *, alive: bool) -> Any:
        body = {"apiKey": connection.api_key, "experimentKey": self.key, **self._ids}
        body |= {"is_alive": alive, "offline": False, "local_timestamp": _now()}
        return connection.post("clientlib/status-report/update", body)

    def _post(self, path: str, *, packed: bool = False, **body: Any) -> Any:
        return self._connection.post(path, {"experimentKey": self.key, **body}, packed=packed)


def _now() -> int:
    return milliseconds(time.time())


def _stamp(payload: dict[str, Any]) -> dict[str, Any]:
    return {"context": None, "timestamp": payload["local_timestamp"]}
