"""A small backend with a tracker and a source, and sources that each break the contract."""

import base64
import json
import os
from pathlib import Path

import msgspec

import hub


def append(path, *records):
    """The backend's SDK."""
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.writelines(f"{json.dumps(record)}\n" for record in records)


def rows(batch):
    return [{"step": row.step, "time": row.time, "values": row.values} for row in batch]


class Tracker:
    @hub.hookimpl
    def hub_prepare(self, options):
        folder = os.path.abspath(options["dir"])
        return hub.Prepared(destination=folder, settings={"dir": folder})

    @hub.hookimpl
    def hub_open(self, run, settings):
        self.path = Path(settings["dir"], f"{run.id}.ledger")
        append(self.path, {"name": run.name, "hub_id": run.id})

    @hub.hookimpl
    def hub_log_metrics(self, batch):
        append(self.path, *rows(batch))


class Source:
    @hub.hookimpl
    def hub_recognises(self, place):
        return any(Path(place).glob("*.ledger"))

    @hub.hookimpl
    def hub_list_runs(self, place):
        return map(self.run_at, Path(place).absolute().glob("*.ledger"))

    @hub.hookimpl
    def hub_read_run(self, run):
        return self.read(run.handle)

    @hub.hookimpl
    def hub_find_copy(self, run, settings):
        return hub.Copy(run=self.run_at(Path(settings["dir"], f"{run.id}.ledger")))

    def run_at(self, path):
        head = json.loads(path.read_text().partition("\n")[0])
        return hub.SourceRun(key=path.name, store=str(path), created=1e9, handle=path, **head)

    def read(self, path):
        *lines, rest = path.read_text().split("\n")
        for record in map(json.loads, lines):
            if "values" in record:
                yield hub.Metrics(**record)
            elif "params" in record:
                yield hub.Params(time=0, values=record["params"])
            elif "kind" in record:
                yield self.other(**record)
        if rest:
            yield hub.Damage("Its last line is cut.")

    def other(self, kind, key, step, value):
        if kind == "text":
            return hub.Text(time=0, key=key, step=step, value=value)
        if kind in ("image", "audio", "video", "artifact"):
            value = base64.b64decode(value)
        if kind == "artifact":
            fetch = lambda into: (into / key).write_bytes(value) and into / key  # noqa: E731
            return hub.SourceArtifact(name=key, time=0, fetch=fetch)
        return hub.SourceMedia(kind, key, step, 0, lambda: hub.Media(kind, value))


class LosesTimes(Source):
    def read(self, path):
        for item in super().read(path):
            yield msgspec.structs.replace(item, time=0) if type(item) is hub.Metrics else item


class LosesMedia(Source):
    def read(self, path):
        return [item for item in super().read(path) if getattr(item, "kind", "") != "audio"]


class LeavesNoTrace(Source):
    """Or so it thinks."""

    def read(self, path):
        os.utime(path.parent, (1, 1))
        return super().read(path)


class KeysBySize(Source):
    def run_at(self, path):
        return msgspec.structs.replace(super().run_at(path), key=str(path.stat().st_size))


class KeysByPath(Source):
    def run_at(self, path):
        return msgspec.structs.replace(super().run_at(path), key=str(path))


class HidesDamage(Source):
    def read(self, path):
        return [item for item in super().read(path) if type(item) is not hub.Damage]


class Greedy(Source):
    @hub.hookimpl
    def hub_recognises(self, place):
        return os.path.isdir(place)


class ComparesNothing(Source):
    @hub.hookimpl
    def hub_find_copy(self, run, settings):
        return msgspec.structs.replace(super().hub_find_copy(run, settings), kinds=())
