"""Reading SwanLab's run folders back without hub's plugin, and a stand-in for its server."""

import contextlib
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml
from stored_runs import StoredRun, flat

PARITY_ENV = {"SWANLAB_MODE": "offline"}
STATUSES = {"FINISHED": "finished", "CRASHED": "failed", "ABORTED": "killed"}
KINDS = {"echarts": "table", "html": "text"}


class Run:
    """All folders of one run, oldest first."""

    def __init__(self):
        self.records = []
        """Each with its folder."""

    def of(self, kind):
        return [getattr(record, kind) for _, record in self.records if record.HasField(kind)]

    @property
    def folders(self):
        return [*dict.fromkeys(folder for folder, _ in self.records)]

    @property
    def status(self):
        last = self.records[-1][1]
        return STATUSES[_name(last.finish, "state")] if last.HasField("finish") else "running"

    @property
    def config(self):
        """The server keeps only the last."""
        found = yaml.safe_load(self.file("config.yaml"))
        return {key: entry["value"] for key, entry in found.items()}

    @property
    def console(self):
        return "".join(f"{each.line}\n" for each in self.of("log"))

    def scalars(self, *, system=False):
        found = defaultdict(list)
        for each in self.of("scalar"):
            if each.key.startswith("__swanlab__.") == system:
                found[each.key].append((each.step, each.value.number))
        return dict(found)

    def media(self):
        """For each kind and key, the steps with the files' contents."""
        found = defaultdict(list)
        for folder, record in self.records:
            for item in record.media.value.items:
                (path,) = folder.glob(f"media/*/{item.filename}")
                point = record.media.step, path.read_bytes()
                found[_name(record.media, "type").lower(), record.media.key].append(point)
        return found

    def file(self, name):
        return (self.folders[-1] / "files" / name).read_text()

    def saved(self):
        """The files that `swanlab sync` would upload, by their names there."""
        own = (each for each in self.of("save") if _name(each, "type") == "CUSTOM")
        return {each.name: Path(each.source_path).read_bytes() for each in own}


def runs(folder="."):
    """By their ids."""
    from swanlab.proto.swanlab.record.v1.record_pb2 import Record
    from swanlab.sdk.internal.core_python.store import DataStoreReader

    found = defaultdict(Run)
    for path in sorted(Path(folder).rglob("run-*/run-*.swanlab"), key=lambda p: p.parent.name):
        if path.stat().st_size:
            with contextlib.closing(DataStoreReader()) as reader:
                reader.open(path)
                records = [(path.parent, Record.FromString(data)) for data in reader]
            found[records[0][1].start.id].records += records
    return dict(found)


def stored_runs(folder):
    for run in runs(folder).values():
        start = run.of("start")[-1]
        made_up = re.fullmatch(r"[a-z]+-[a-z]+-\d+|[a-z]+-\d+", start.name)
        # The default project is the working folder's name, which is not the same on both sides.
        place = "." if start.project == Path(folder).name else start.project
        stored = StoredRun(place, None if made_up else start.name, run.status)
        # The SDK turns None into an empty dict, but only at the top.
        stored.params = flat({key: None if v == {} else v for key, v in run.config.items()})
        if count := stored.params.pop("model_num_parameters", None):
            stored.params["model/num_parameters"] = count
        stored.params.pop("FRAMEWORK", None)  # The built-in's logo.
        stored.tags, stored.files = dict.fromkeys(start.tags, True), [*run.saved()]
        stored.series |= {("scalar", key): points for key, points in run.scalars().items()}
        for (kind, key), points in run.media().items():
            for step, data in points:
                rows = len(json.loads(data)["rowData"]) if kind == "echarts" else None
                stored.series[KINDS.get(kind, kind), key].append((step, rows))
        yield stored


def _name(message, field):
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return values[getattr(message, field)].name.rpartition("_")[2]


class Server(ThreadingHTTPServer):
    """Answers the SDK's calls for one run, as its source expects them answered."""

    KEY = "key-of-the-stand-in"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.projects, self.openings, self.states = [], [], []
        self.metrics, self.profile, self.uploads = defaultdict(list), {}, {}
        self.fault = lambda path, body: None
        """Gives the status with which a request fails, if any."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def points(self, key, kind="scalar"):
        return [(each["index"], each["data"]) for each in self.metrics[kind] if each["key"] == key]

    def answer(self, path, body, key):
        created = {"createdAt": "2026-01-01T00:00:00.000Z"}
        match path.removeprefix("/api/").split("/"):
            case ["login", _]:
                session = {"sid": "s", "expiredAt": "2099-01-01T00:00:00.000Z"}
                return 200 if key == self.KEY else 401, session | {"userInfo": {"username": "me"}}
            case ["projects", _]:
                self.projects.append(body)
            case ["project", user, name]:
                project = {"cuid": "p", "name": name, "version": 1, "path": f"/{user}/{name}"}
                project |= {"group": {"username": user}, "_count": {"experiments": 0}}
                return 200 if self.projects else 404, project
            case ["project", _, _, "experiment"]:
                self.openings.append(body)
                return 200 if self.openings[1:] else 201, body | created
            case ["house", "metrics", "summaries", *_]:
                last = {each["key"]: each["index"] for each in self.metrics["scalar"]}
                return 200, {"scalar": [{"key": key, "step": at} for key, at in last.items()]}
            case ["house", "metrics"]:
                self.metrics[body["type"]] += body["metrics"]
            case ["resources", *_]:
                return 200, {"urls": [f"{self.url}/api/bucket/{each}" for each in body["paths"]]}
            case [*_, "files", "prepare"]:
                return 200, {"urls": [f"{self.url}/api/bucket/{f['path']}" for f in body["files"]]}
            case ["bucket", *name]:
                self.uploads["/".join(name)] = body
            case [*_, "profile"]:
                self.profile |= body
            case [*_, "state"]:
                self.states.append(STATUSES[body["state"]])
        return 200, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(body) if body and "/bucket/" not in path else body
        if status := self.server.fault(path, body):
            answer = {"code": status, "message": "a fault of the test's"}
        else:
            status, answer = self.server.answer(path, body, self.headers.get("authorization"))
        self.send_response(status)
        self.send_header("Content-Length", str(len(data := json.dumps(answer).encode())))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass
