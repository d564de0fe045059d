"""Reading ClearML's offline sessions back, and a stand-in for its servers on loopback.

The stand-in follows the source of clearml-server 2.3, in what hub and the SDK ask of it.
"""

import base64
import contextlib
import email
import email.policy
import io
import json
import re
import threading
import time
import uuid
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from stored_runs import StoredRun, flat

PARITY_ENV = {
    "CLEARML_OFFLINE_MODE": "1",
    "CLEARML_CACHE_DIR": "clearml_cache",
    "CLEARML_TASK": "sdks",
}
SINGLE_VALUE_STEP = -(2**31)


def keep_local():
    """For a script that calls `Task.init`, which would ask ClearML's update server."""
    from clearml.utilities.check_updates import CheckPackageUpdates

    CheckPackageUpdates._package_version_checked = True


@dataclass
class Task:
    """A task's fields and events, and a function from a URL to its file's contents."""

    fields: dict
    events: list
    read: object

    def of_type(self, type):
        for event in self.events:
            if event["type"] == type:
                title, series = event["metric"], event["variant"]
                yield title if title == series else f"{title}/{series}", event

    def scalars(self, part="value"):
        points = defaultdict(list)
        for key, event in self.of_type("training_stats_scalar"):
            points[key].append((event["iter"], event[part]))
        return dict(points)

    def samples(self, key):
        found = self.of_type("training_debug_image")
        return [(event["iter"], self.read(event["url"])) for its, event in found if its == key]

    def plots(self, key):
        return [
            (event["iter"], json.loads(event["plot_str"])["data"][0])
            for its, event in self.of_type("plot")
            if its.partition(" +")[0] == key
        ]

    def params(self):
        sections = self.fields.get("hyperparams", {}).values()
        return {name: item["value"] for items in sections for name, item in items.items()}

    def artifacts(self):
        return {each["key"]: each for each in self.fields["execution"].get("artifacts", ())}

    def unzip(self, url):
        with zipfile.ZipFile(io.BytesIO(self.read(url))) as archive:
            return {name: archive.read(name) for name in archive.namelist() if name[-1] != "/"}

    def console(self):
        return "\n".join(event["msg"] for event in self.events if event["type"] == "log")


def sessions(folder):
    """The tasks that were stored under `folder` in offline mode."""
    for path in sorted(Path(folder, PARITY_ENV["CLEARML_CACHE_DIR"]).glob("offline/*/task.json")):
        lines = [
            line for each in path.parent.glob("*.jsonl") for line in each.read_text().splitlines()
        ]
        events = [event for line in lines for event in json.loads(line)]
        yield Task(json.loads(path.read_text()), events, lambda url: Path(folder, url).read_bytes())


def stored_runs(folder):
    """As a server would hold them after the import: with one value for a key and step."""
    for task in sessions(folder):
        run = StoredRun(task.fields["project_name"], task.fields["name"])
        for key, points in task.scalars().items():
            if points[0][0] == SINGLE_VALUE_STEP:
                run.summary[key] = points[-1][1]
            elif not key.startswith(":monitor:"):
                run.series["scalar", key] = list(dict(points).items())
        for key, event in task.of_type("training_debug_image"):
            kind = "text" if event["key"].endswith(".txt") else "image"
            run.series[kind, key].append((event["iter"], None))
        for key, _ in task.of_type("plot"):
            tables = [(step, len(data["cells"]["values"][0])) for step, data in task.plots(key)]
            run.series["table", key] = tables
        # The SDK takes the options of any command that is defined, such as uvicorn's on import.
        task.fields.get("hyperparams", {}).pop("Args", None)
        run.params = flat({k: v or None for k, v in task.params().items() if k[0] != "_"})
        urls = [each["uri"] for each in task.artifacts().values()]
        models = task.fields.get("offline_output_models", ())
        for url in urls + [each["weights"]["weights_filename"] for each in models]:
            run.files += task.unzip(url) if url.endswith(".zip") else [url]
        yield run


class Refused(Exception):
    """Takes an HTTP status and a message."""


class Server(ThreadingHTTPServer):
    """The API server and the file server, at one address."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            **{f"CLEARML_{part}_HOST": self.url for part in ("API", "WEB", "FILES")},
            "CLEARML_API_ACCESS_KEY": "key",
            "CLEARML_API_SECRET_KEY": "s3cr3t",
        }
        self.tables, self.files, self.tokens = defaultdict(dict), {}, set()
        self.events, self.lock, self.status = defaultdict(dict), threading.Lock(), None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    @contextlib.contextmanager
    def answering(self, status):
        self.status = status
        try:
            yield
        finally:
            self.status = None

    def tasks(self):
        def read(url):
            return self.files[unquote(urlsplit(url).path).lstrip("/")]

        tasks = self.tables["tasks"].items()
        return [Task(fields, list(self.events[id].values()), read) for id, fields in tasks]

    def answer(self, action, body, authorization):
        if self.status:
            raise Refused(self.status, "Refused")
        if action == "auth.login":
            return self._login(authorization)
        if authorization.removeprefix("Bearer ") not in self.tokens:
            raise Refused(401, "Unauthorized (invalid token)")
        if action == "events.add_batch":
            return self._add_events([json.loads(line) for line in body.splitlines()])
        service, _, verb = action.partition(".")
        table, given = self.tables[service], json.loads(body or "{}")
        if verb == "create":
            if len(given["name"].strip()) < 3:
                raise Refused(400, "Validation error (name is too short)")
            id = uuid.uuid4().hex
            empty = {"status": "created", "execution": {}, "output": {}, "system_tags": []}
            table[id] = (empty if service == "tasks" else {}) | given | {"id": id}
            return {"id": id}
        if verb.startswith("get_all"):
            return {service: [_only(e, given) for e in table.values() if _matches(e, given)]}
        if service not in ("tasks", "models", "projects"):
            return {}
        if (found := table.get(given.pop(service[:-1]))) is None:
            raise Refused(400, f"Invalid {service[:-1]} id")
        return self._change(service, verb, found, given)

    def _change(self, service, verb, found, given):
        force = given.pop("force", False)
        if verb == "get_by_id":
            return {service[:-1]: found}
        if verb == "delete":
            del self.tables[service][found["id"]]
            outputs = self.tables["tasks"][found["task"]]["models"]["output"]
            outputs[:] = [each for each in outputs if each["model"] != found["id"]]
        elif verb == "edit":
            if service == "tasks" and not force and found["status"] != "created":
                raise Refused(400, "Invalid task status")
            for key, value in given.items():
                is_document = key in ("script", "execution", "models")
                found[key] = found.get(key, {}) | value if is_document else value
        elif verb == "add_or_update_artifacts":
            found["execution"].setdefault("artifacts", []).extend(given["artifacts"])
        elif verb in ("started", "completed", "failed", "stopped"):
            found["status"] = "in_progress" if verb == "started" else verb
        return {"updated": 1}

    def _login(self, authorization):
        basic = f"Basic {base64.b64encode(b'key:s3cr3t').decode()}"
        if authorization != basic and authorization.removeprefix("Bearer ") not in self.tokens:
            raise Refused(401, "Unauthorized (invalid credentials)")
        claims = {"api_version": "2.23", "exp": int(time.time()) + 86400, "id": uuid.uuid4().hex}
        parts = (json.dumps(each).encode() for each in ({"alg": "HS256"}, claims, "signature"))
        token = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
        self.tokens.add(token)
        return {"token": token}

    def _add_events(self, events):
        errors = defaultdict(int)
        for event in events:
            if self.tables["tasks"].get(event["task"], {}).get("status") in (None, "published"):
                errors[f"Invalid task id {event['task']}"] += 1
            elif not abs(event.get("value", 0)) < 3.4e38:  # The index holds float32.
                errors["Error when indexing events batch"] += 1
            else:
                id = [event.get(each) for each in ("type", "iter", "metric", "variant", "key")]
                id = uuid.uuid4() if event["type"] == "log" else tuple(id)
                self.events[event["task"]][id] = event
        if not (added := len(events) - sum(errors.values())):
            raise Refused(400, f"Events not added: {dict(errors)}")
        return {"added": added, "errors": len(events) - added, "errors_info": errors}


def _matches(found, query):
    for key, value in query.items():
        if key == "name" and not re.search(value, found["name"]):
            return False
        if key in ("id", "task") and found.get(key) not in value:
            return False
        if key.startswith("runtime.") and found.get("runtime", {}).get(key[8:]) != value:
            return False
    return True


def _only(found, query):
    names = {"id", *(name.partition(".")[0] for name in query.get("only_fields") or found)}
    return {name: value for name, value in found.items() if name in names}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server, status, message, data = self.server, 200, "OK", {}
        action = urlsplit(self.path).path.rpartition("/")[2]
        with server.lock:
            try:
                if (type := self.headers.get("Content-Type", "")).startswith("multipart"):
                    self._store(f"Content-Type: {type}\r\n\r\n".encode() + body)
                else:
                    data = server.answer(action, body, self.headers.get("Authorization", ""))
            except Refused as refusal:
                status, message = refusal.args
            meta = {"id": "1", "trx": "1", "result_code": status, "result_subcode": 0}
            meta |= {"result_msg": message, "error_stack": ""}
            meta["endpoint"] = {
                "name": action,
                "requested_version": "2.23",
                "actual_version": "1.0",
            }
            answer = json.dumps({"meta": meta, "data": data}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # Tests kill couriers.
            self.wfile.write(answer)

    do_GET = do_POST

    def _store(self, message):
        for part in email.message_from_bytes(message, policy=email.policy.HTTP).iter_parts():
            self.server.files[part.get_filename().lstrip("/")] = part.get_payload(decode=True)

    def log_message(self, *arguments):
        pass
