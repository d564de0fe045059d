"""A stand-in for Comet's server, and offline archives as the real SDK uploads them to that."""

import contextlib
import csv
import gzip
import html
import io
import json
import os
import re
import tempfile
import threading
import zipfile
from dataclasses import dataclass, field
from email.parser import BytesParser
from email.policy import HTTP
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

from stored_runs import StoredRun

API_KEY = "comet-test-key-0123456789"
PARITY_ENV = {
    "COMET_AUTO_LOG_CO2": "false",
    "COMET_AUTO_LOG_ENV_DETAILS": "false",
    "COMET_DISABLE_AUTO_LOGGING": "1",
    "COMET_ERROR_TRACKING_ENABLE": "false",
    "COMET_INTERNAL_REPORTING": "false",
    "COMET_START_ONLINE": "false",
}
BEAT = {"is_alive_beat_duration_millis": 1000, "gpu_monitor_interval_millis": 60_000}


@dataclass
class Asset:
    type: str
    name: str
    step: int | None
    data: bytes
    metadata: dict
    group: str | None


@dataclass
class Experiment:
    project: str | None
    workspace: str | None
    metrics: list = field(default_factory=list)
    params: dict = field(default_factory=dict)
    others: dict = field(default_factory=dict)
    tags: set = field(default_factory=set)
    assets: dict = field(default_factory=dict)
    output: list = field(default_factory=list)
    notifications: list = field(default_factory=list)
    html: str = ""
    graph: str | None = None
    git: dict | None = None
    packages: list | None = None
    times: tuple = (None, None)
    alive: bool = False
    crashed: bool = False
    error: str | None = None

    def points(self, name):
        return [
            (m["step"], float(m["metricValue"])) for m in self.metrics if m["metricName"] == name
        ]

    def series(self):
        found = {}
        for each in self.metrics:
            found.setdefault(each["metricName"], []).append(
                (each["step"], float(each["metricValue"]))
            )
        return found

    def files(self, type, name=None):
        found = (a for a in self.assets.values() if a.type == type and name in (None, a.name))
        return sorted(found, key=lambda asset: asset.step or 0)

    def texts(self, key):
        found = (a for a in self.files("text-sample") if a.metadata.get("key") == key)
        return [(asset.step, asset.data.decode()) for asset in found]

    def pages(self, key):
        found = re.findall(r'<h3>(.*?), step (\d+)</h3><iframe [^>]*?srcdoc="([^"]*)"', self.html)
        return [(int(step), html.unescape(page)) for name, step, page in found if name == key]


class RefusalError(Exception):
    """Its arguments are a status, the answer, and headers."""


def refusal(code, message):
    return RefusalError(400, {"sdk_error_code": code, "msg": message}, {})


class Server(ThreadingHTTPServer):
    """Keeps what the SDK's requests say. `fault(path, body)` may raise a `RefusalError`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"COMET_URL_OVERRIDE": f"{self.url}/clientlib/", "COMET_API_KEY": API_KEY}
        self.experiments, self.paths, self.throttle = {}, [], None
        self.fault = lambda path, body: None
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def only(self):
        (experiment,) = self.experiments.values()
        return experiment

    def answer(self, path, body):
        self.paths.append(path)
        self.fault(path, body)
        key = body.get("experimentKey") or body.get("experimentId") or body.get("experiment_key")
        match path:
            case "clientlib/isAlive/ver":
                return {"version": "4.40.0"}
            case "clientlib/health/ping" | "clientlib/asset/3d-limits":
                return {}
            case "clientlib/logger/add/run":
                if key in self.experiments and not body.get("getOrCreateEnabled"):
                    raise refusal(90999, "The experiment exists")
                self.experiments.setdefault(key, Experiment(body["projectName"], body["teamName"]))
            case "clientlib/logger/get/run":
                if (key := body["previousExperiment"]) not in self.experiments:
                    raise refusal(90210, "No write access")
            case "api/rest/v2/experiment/metadata":
                return {"throttle": bool(self.throttle), "throttleMessage": self.throttle}
            case _:
                return self._store(path, self.experiments.get(key), body) or {}
        offset = len(self.experiments[key].output)
        return {
            "runId": "run",
            "project_id": "id",
            "focusUrl": f"{self.url}/",
            "lastOffset": offset,
        }

    def _store(self, path, experiment, body):
        match path:
            case "clientlib/batch/logger/experiment/metric":
                experiment.metrics += body["values"]
            case "clientlib/batch/logger/experiment/parameter":
                experiment.params |= {
                    v["parameterName"]: v["parameterValue"] for v in body["values"]
                }
            case "clientlib/asset/upload" | "clientlib/visualizations/upload":
                id = body.get("assetId") or body["imageId"]
                if any(id in each.assets for each in self.experiments.values()):
                    raise refusal(7000005, "The asset exists")
                experiment.assets[id] = Asset(
                    body.get("type", "image" if "imageId" in body else "asset"),
                    body.get("fileName") or body.get("figName"),
                    int(body["step"]) if "step" in body else None,
                    body["file"],
                    json.loads(body.get("metadata", "{}")),
                    body.get("groupingName"),
                )
            case "clientlib/git-patch/upload":
                patch = zipfile.ZipFile(io.BytesIO(body["file"])).read("git_diff.patch")
                experiment.assets["patch"] = Asset("git-patch", "", None, patch, {}, None)
            case "clientlib/status-report/update":
                experiment.alive = body["is_alive"]
                return BEAT
            case "clientlib/status-report/offline-metadata":
                start = body["startTimestamp"] or experiment.times[0]
                experiment.times = start, body["endTimestamp"]
            case "clientlib/rest/v2/write/experiment/output":
                experiment.output += [(e["stderr"], e["output"]) for e in body["outputLines"]]
            case "clientlib/rest/v2/write/experiment/system-details":
                experiment.packages = body.get("installedPackages", experiment.packages)
            case "clientlib/notification/experiment":
                experiment.notifications.append(
                    (body["title"], body["status"], body["additional_data"])
                )
            case "clientlib/tags/add-tags-to-experiment" | "api/rest/v2/write/experiment/tags":
                experiment.tags |= {*body["addedTags"]}
            case "api/rest/v2/write/experiment/tags/delete":
                experiment.tags -= {*body["tags"]}
            case "api/rest/v2/write/experiment/log-other":
                experiment.others[body["key"]] = body["value"]
            case "api/rest/v2/write/experiment/html":
                experiment.html += body["html"]
            case "api/rest/v2/write/experiment/graph":
                experiment.graph = body["graph"]
            case "api/rest/v2/write/experiment/git/metadata":
                experiment.git = {key: body[key] for key in ("parent", "branch", "origin")}
            case "api/rest/v2/write/experiment/update-status":
                experiment.error, experiment.crashed = body["error"], body["hasCrashed"]
            case "api/rest/v2/write/experiment/file-path":
                pass
            case _:
                raise RefusalError(404, {"msg": f"No {path}"}, {})
        return None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        url, data = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        body, kind = dict(parse_qsl(url.query)), self.headers["Content-Type"] or ""
        if kind.startswith("multipart/"):
            form = BytesParser(policy=HTTP).parsebytes(
                f"Content-Type: {kind}\r\n\r\n".encode() + data
            )
            for part in form.iter_parts():
                body[part.get_param("name", header="Content-Disposition")] = part.get_payload(
                    decode=True
                )
        elif data:
            body |= json.loads(gzip.decompress(data) if self.headers["Content-Encoding"] else data)
        try:
            if self.headers["Authorization"] != API_KEY:
                raise refusal(90212, f"Unknown key {self.headers['Authorization']}")
            with self.server.lock:
                status, answer, headers = 200, self.server.answer(url.path[1:], body), {}
        except RefusalError as error:
            status, answer, headers = error.args
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


def uploaded(folder=".cometml-runs"):
    """By key, the experiments that `comet upload` makes of a folder's archives."""
    return _upload(tuple(sorted(Path(folder).resolve().glob("*.zip"))))


@cache
def _upload(archives):
    with Server() as server, mock.patch.dict(os.environ, PARITY_ENV | server.env):
        from comet_ml.offline import OfflineSender

        for name in ("COMET_PROJECT_NAME", "COMET_WORKSPACE"):  # These would win over an archive's.
            os.environ.pop(name, None)
        for path in archives:
            with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(path) as archive:
                archive.extractall(folder)
                sender = OfflineSender(API_KEY, folder, wait_for_finish_sleep_interval=0.01)
                with _without_complaints():
                    sender.send()
                    sender.close()
    return server.experiments


@contextlib.contextmanager
def _without_complaints():
    """The SDK only logs a message that its schema refuses, or that it fails to send."""
    from comet_ml import offline
    from comet_ml.connection import connection_upload

    with (
        mock.patch.object(offline, "LOGGER") as sent,
        mock.patch.object(connection_upload, "LOGGER") as files,
    ):
        yield
    assert [*sent.warning.mock_calls, *sent.error.mock_calls, *files.error.mock_calls] == []


def rows(asset):
    return list(csv.DictReader(io.StringIO(asset.data.decode(), newline="")))


def stored_runs(folder):
    for experiment in uploaded(Path(folder, ".cometml-runs")).values():
        run = StoredRun(experiment.project or "general", experiment.others.get("Name"))
        # The built-in puts the arguments and the model's config under names of their own.
        for key, value in experiment.params.items():
            if not key.startswith("curr_"):
                run.params[re.sub(r"^(args|config)\|", "", key).replace("|", "/")] = value
        run.params["graph"] = experiment.graph
        for key, points in experiment.series().items():
            if key != "process duration" and not key.startswith("sys."):
                run.series["scalar", key] = points
        for asset in experiment.assets.values():
            if asset.name.endswith(".csv"):
                run.series["table", asset.name].append((asset.step, len(rows(asset))))
            elif asset.type in ("image", "text-sample"):
                run.series[asset.type.removesuffix("-sample"), asset.name].append(
                    (asset.step, None)
                )
        yield run
