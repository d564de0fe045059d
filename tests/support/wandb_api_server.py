"""The stand-in for the W&B service, with the queries of the SDK's public API.

Their shapes are those that the SDK asks for. It is no evidence of how the service itself behaves.
"""

import io
import json
import re
from collections import defaultdict
from urllib.parse import quote, unquote

from wandb_server import _COMMITTED, ENTITY, Server, _Handler

CREATED = "2025-03-01T12:00:00"
PAGE = 2
"""Whatever a client asks for, a page of runs, files or lines is no longer."""
_STATES = {None: "running", 0: "finished", 255: "killed"}


class ApiServer(Server):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Downloads
        self.streams = defaultdict(list)
        """The lines of a run's other files, by its id and the file's name."""
        self.exported = 0
        """So many of each run's rows are in a Parquet file, and the others are live."""
        self.most_samples = 10_000
        self.asked = []
        """The name and the variables of each query."""

    def stream(self, id, body):
        super().stream(id, body)
        for name, chunk in body.get("files", {}).items():
            self.streams[id, name][chunk["offset"] : chunk["offset"] + len(chunk["content"])] = (
                chunk["content"]
            )

    def answer(self, query, given):
        name = re.search(r"(?:query|mutation) (\w+)", query)[1]
        self.asked.append((name, given))
        id = given.get("runName") or given.get("run") or given.get("name")
        if name == "Runs":
            return {"project": self._runs(given)}
        if name == "HubSampleCount":
            count = len(self.streams[id, "wandb-events.jsonl"])
            return {"model": {"bucket": {"eventsLineCount": count}}}
        if read := getattr(self, f"_{name}", None):
            return {"project": {"run": read(id, given) if id in self.runs else None}}
        return self._of_artifacts(name, given) or super().answer(query, given)

    def _runs(self, given):
        ids = [id for id, run in self.runs.items() if run.fields["project"] == given["project"]]
        nodes = [self._Run(id, given) for id in ids]
        nodes = [node for node in nodes if _matches(node, json.loads(given["filters"]))]
        page = _page(nodes, given.get("cursor"))
        return {"runCount": len(nodes), "runs": page} if ids else None

    def _Run(self, id, _):
        run = self.runs[id]
        fields = {"group": "groupName", "notes": "notes", "jobType": "jobType", "commit": "commit"}
        return self._bucket(run) | {
            **{name: run.fields.get(field) for name, field in fields.items()},
            "state": _STATES.get(run.exit_code, "failed"),
            "createdAt": run.fields.get("createdAt", CREATED),
            "heartbeatAt": CREATED,
            "historyKeys": {"lastStep": run.rows[-1]["_step"] if run.lines else -1},
        }

    _RunHistoryKeys = _Run

    def _RunParquetHistory(self, id, _):
        import pyarrow.parquet

        rows, urls = self.runs[id].rows, []
        if exported := rows[: self.exported]:
            keys = dict.fromkeys(key for row in exported for key in row)
            table = pyarrow.table({key: [row.get(key) for row in exported] for key in keys})
            pyarrow.parquet.write_table(table, file := io.BytesIO())
            self.files[f"export/{id}"] = file.getvalue()
            urls.append(self._url(f"export/{id}"))
        live = [{"_step": row["_step"]} for row in rows[self.exported :]]
        return {"parquetHistory": {"parquetUrls": urls, "liveData": live}}

    def _HistoryPage(self, id, given):
        steps = range(given["minStep"], given["maxStep"])
        lines = self.runs[id].lines[self.exported :]
        lines = [line for line in lines if json.loads(line)["_step"] in steps]
        return {"history": lines[: min(given["pageSize"], self.most_samples)]}

    def _RunFullHistory(self, id, given):
        events = self.streams[id, "wandb-events.jsonl"]
        return {"events": events[: min(given["samples"], self.most_samples)]}

    def _RunFiles(self, id, given):
        nodes = [
            {"name": path[len(id) + 1 :], "sizeBytes": len(data), "url": self._url(path)}
            | {"id": path, "updatedAt": CREATED}
            for path, data in self.files.items()
            if path.startswith(f"{id}/")
        ]
        return {"fileCount": len(nodes), "files": _page(nodes, given.get("fileCursor"))}

    def _RunConsoleLogPage(self, id, given):
        nodes = []
        for number, line in enumerate(self.streams[id, "output.log"]):
            level, time, text = re.fullmatch(r"(?s)(ERROR )?(\S+) (.*)", line).groups()
            node = {"level": "error" if level else "info", "label": "", "timestamp": time}
            nodes.append(node | {"number": number, "line": text})
        return {"logLineCount": len(nodes), "logLines": _page(nodes, given.get("after"))}

    def _RunOutputArtifacts(self, id, given):
        nodes = [
            self._artifact(n) for n, each in enumerate(self.artifacts) if each["runName"] == id
        ]
        return {"artifacts": {"totalCount": len(nodes)} | _page(nodes, given.get("cursor"))}

    def _of_artifacts(self, name, given):
        """An artifact's id is its number. They are uploaded one at a time."""
        match name:
            case "CreateArtifactManifest":
                file = self._upload("manifest", len(self.artifacts) - 1) | {"uploadHeaders": []}
                manifest = {"id": "m", "file": file | {"id": "f"}}
                return {"createArtifactManifest": {"artifactManifest": manifest}}
            case "FetchArtifactManifest":
                file = {"directUrl": self._url(f"manifest/{given['id']}")}
                return {"artifact": {"currentManifest": {"file": file}}}
            case "ClientIDMapping":
                ids = [each["clientID"] for each in self.artifacts]
                return {"clientIDMapping": {"serverID": str(ids.index(given["clientID"]))}}
        return None

    def _artifact(self, number):
        given = self.artifacts[number]
        sequence = _COMMITTED["artifactSequence"] | {"name": given["artifactCollectionName"]}
        aliases = [
            {"__typename": "ArtifactAlias", "id": "a", "artifactCollection": sequence} | each
            for each in given["aliases"]
        ]
        return _COMMITTED | {
            "id": str(number),
            "artifactSequence": sequence,
            "artifactType": {"name": given["artifactTypeName"]},
            "metadata": given.get("metadata"),
            "aliases": aliases,
        }

    def _url(self, path):
        return f"{self.url}/download/{quote(path)}"


class _Downloads(_Handler):
    def do_GET(self):
        path = unquote(self.path)
        if path.startswith(f"/artifactsV2/default/{ENTITY}/"):
            data = self._by_digest(path.split("/"))
        else:
            data = self.server.files.get(path.removeprefix("/download/"))
        self.send_response(404 if data is None else 200)
        self.send_header("Content-Length", str(len(data or b"")))
        self.end_headers()
        self.wfile.write(data or b"")

    def _by_digest(self, parts):
        from hashlib import md5

        return next((x for x in self.server.files.values() if md5(x).hexdigest() in parts), None)


def _page(nodes, cursor):
    start = int(cursor or 0)
    edges = [{"node": node, "cursor": str(n + 1)} for n, node in enumerate(nodes)]
    more = start + PAGE < len(nodes)
    info = {"__typename": "PageInfo", "endCursor": str(start + PAGE), "hasNextPage": more}
    return {"edges": edges[start : start + PAGE], "pageInfo": info}


def _matches(node, filters):
    def holds(field, given):
        if field in ("$and", "$or"):
            return (all if field == "$and" else any)(_matches(node, each) for each in given)
        ((operator, operand),) = given.items()
        value = node[field] or ""
        if operator == "$regex":
            return bool(re.search(operand, value))
        return {"$gte": value >= operand, "$lte": value <= operand}[operator]

    return all(holds(*item) for item in filters.items())
