"""A loopback stand-in for the W&B service, for the real SDK to talk to.

It answers the SDK's requests in the shapes that the SDK asks for, and keeps what it is sent. It is
no evidence of how the service itself behaves.
"""

import contextlib
import json
import re
import threading
from base64 import b64decode
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from hub_wandb.names import STEP

KEY = "0123456789abcdef" * 2 + "feedface"
ENTITY = "team"

_PROJECT = {"id": "p", "internalId": "p", "name": "p", "entity": {"name": ENTITY}}
_COMMITTED = {
    **dict.fromkeys(("description", "metadata", "updatedAt", "historyStep", "commitHash")),
    "__typename": "Artifact",
    "id": "a",
    "artifactSequence": {"__typename": "ArtifactSequence", "name": "n", "project": _PROJECT},
    "artifactType": {"name": "model"},
    "versionIndex": 0,
    "ttlDurationSeconds": -1,
    "ttlIsInherited": True,
    "tags": [],
    "aliases": [],
    "state": "COMMITTED",
    "size": 0,
    "digest": "d",
    "fileCount": 1,
    "createdAt": "2026-01-01T00:00:00",
}


@dataclass
class StoredRun:
    fields: dict = field(default_factory=dict)
    lines: list = field(default_factory=list)
    summary: str = "{}"
    exit_code: int | None = None
    rewinds: int = 0

    @property
    def rows(self):
        return [json.loads(line) for line in self.lines]

    @property
    def config(self):
        return {key: entry["value"] for key, entry in json.loads(self.fields["config"]).items()}

    def points(self, key):
        return [(row[STEP], row[key]) for row in self.rows if key in row]


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.files, self.artifacts = {}, {}, []
        self.alerts = []
        self.requests = 0
        self.trials = []
        """The configs that a sweep has still to hand out."""
        self.history_limit = None
        """Rows beyond this many are accepted and lost, as if they were still on their way."""
        self.loses_files = False
        self.lags = False
        """Queries do not show the summary yet."""
        self.fault = None
        """An HTTP status, with which a gateway answers the requests that contain `only`."""
        self.only = ""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def stream(self, id, body):
        run = self.runs[id]
        files = body.get("files", {})
        if history := files.get("wandb-history.jsonl"):
            run.lines[history["offset"] :] = history["content"]
            run.lines = run.lines[: self.history_limit]
        if summary := files.get("wandb-summary.json"):
            run.summary = summary["content"][-1]
        if body.get("complete"):
            run.exit_code = body["exitcode"]

    def answer(self, query, given):
        name = re.search(r"(?:query|mutation) (\w+)", query)[1]
        project = {"id": "p", "name": given.get("project"), "entity": {"id": "e", "name": ENTITY}}
        run = self.runs.get(given.get("name"))
        match name:
            case "UpsertBucket":
                run = self.runs.setdefault(given["name"], StoredRun())
                run.fields |= {key: value for key, value in given.items() if value is not None}
                bucket = self._bucket(run) | {"project": project}
                return {"upsertBucket": {"bucket": bucket, "inserted": not run.lines}}
            case "RunResumeStatus":
                if run:
                    run.exit_code = None
                return {"model": project | {"bucket": run and self._bucket(run)}}
            case "HubSetLabels":
                run = self.runs[given["id"]]
                run.fields |= {key: value for key, value in given.items() if key != "id"}
                return {"upsertBucket": {"bucket": self._bucket(run)}}
            case "HubStoredRun" | "HubRunLabels":
                return {"model": {"bucket": run and self._bucket(run)}}
            case "RewindRun":
                run = self.runs[given["runName"]]
                run.lines = run.lines[: int(given["metricValue"]) + 1]
                run.rewinds, run.exit_code = run.rewinds + 1, None
                return {"rewindRun": {"rewoundRun": self._bucket(run) | {"project": project}}}
            case "NotifyScriptableRunAlert":
                self.alerts.append(given)
                return {"notifyScriptableRunAlert": {"success": True}}
            case "UpsertSweep":
                sweep = {"name": "sweep", "project": project | {"name": "p"}}
                return {"upsertSweep": {"sweep": sweep, "configValidationWarnings": []}}
            case "CreateAgent":
                return {"createAgent": {"agent": {"id": "agent"}}}
            case "Heartbeat" | "AgentHeartbeat":
                trial = {"type": "run", "run_id": f"trial{len(self.trials)}"}
                commands = [trial | {"args": self.trials.pop()}] if self.trials else []
                heartbeat = {"agent": {"id": "agent"}, "commands": json.dumps(commands)}
                return {"agentHeartbeat": heartbeat}
            case "Run" | "RunStoppedStatus":
                return {"project": {"run": run and self._bucket(run)}}
            case "CreateRunFiles":
                files = [self._upload(given["run"], each) for each in given["files"]]
                return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
            case "Viewer" | "GetDefaultEntity" | "GetViewer":
                user = {"id": "u", "entity": ENTITY, "username": ENTITY, "email": None}
                return {"viewer": user | {"flags": "{}", "teams": {"edges": []}}}
            case "ServerFeaturesQuery":
                return {"serverInfo": {"features": []}}
            case "ArtifactType":
                return {"project": {"artifact": None}}
            case "CreateArtifact":
                self.artifacts.append(given["input"])
                draft = {"id": "a", "state": "PENDING", "artifactSequence": {}}
                return {"createArtifact": {"artifact": draft}}
            case "CreateArtifactManifest":
                file = self._upload("artifact", "manifest") | {"id": "f", "uploadHeaders": []}
                return {"createArtifactManifest": {"artifactManifest": {"id": "m", "file": file}}}
            case "CreateArtifactFiles":
                specs = given["input"]["artifactFiles"]
                files = [self._upload("artifact", each["name"]) for each in specs]
                edges = [
                    {"node": f | {"uploadHeaders": [], "artifact": {"id": "a"}}} for f in files
                ]
                return {"createArtifactFiles": {"files": {"edges": edges}}}
            case "CommitArtifact":
                self.artifacts[-1]["committed"] = True
                return {"commitArtifact": {"artifact": {"id": "a", "digest": "d"}}}
            case "ArtifactByID":
                return {"artifact": _COMMITTED}
        return None

    def _upload(self, folder, name):
        return {"name": name, "uploadUrl": f"{self.url}/upload/{folder}/{name}"}

    def _bucket(self, run):
        return {
            "id": run.fields["name"],
            "projectId": 1,
            "name": run.fields["name"],
            "displayName": run.fields.get("displayName"),
            "state": "running" if run.exit_code is None else "finished",
            "config": run.fields.get("config", "{}"),
            "tags": run.fields.get("tags", []),
            "summaryMetrics": "{}" if self.lags else run.summary,
            "historyLineCount": len(run.lines),
            "historyTail": json.dumps(run.lines[-1:]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
            "wandbConfig": '{"t": {}}',
            "stopped": False,
        }


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_PUT(self):
        data = self._body()
        if self._is_refused(data):
            return
        if not self.server.loses_files:
            self.server.files[unquote(self.path).removeprefix("/upload/")] = data
        self._reply(200, {})

    def do_POST(self):
        data = self._body()
        self.server.requests += 1
        if self._is_refused(data):
            return
        credentials = self.headers.get("Authorization", "").split()[-1:]
        if KEY not in "".join(b64decode(each).decode() for each in credentials):
            self._reply(401, {"errors": [{"message": "user is not logged in"}]})
        elif self.path.endswith("/file_stream"):
            self.server.stream(self.path.split("/")[-2], json.loads(data))
            self._reply(200, {})
        elif self.path == "/graphql":
            body = json.loads(data)
            answer = self.server.answer(body["query"], body.get("variables") or {})
            self._reply(200, {"data": answer} if answer else {"errors": [{"message": "unknown"}]})
        else:
            self._reply(404, {})

    def _is_refused(self, data):
        status = self.server.fault
        if refused := status and self.server.only.encode() in self.path.encode() + data:
            self._reply(status, {"detail": "from the gateway"})
        return refused

    def _body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def _reply(self, status, body):
        data = json.dumps(body).encode()
        with contextlib.suppress(ConnectionError):  # Tests kill clients.
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
