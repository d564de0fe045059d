"""Reads an ``mlruns`` folder.

MLflow's own reader has to be switched on by a variable, adds folders, follows links, and fails a
whole experiment for one cut line.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import hub
from hub.plugins import read_within
from hub_mlflow.runs import KIND_TAG
from hub_mlflow.source import store
from hub_mlflow.source.store import Model, Point, StoredRun

T = TypeVar("T")

META = "meta.yaml"
META_BYTES = 2**16
PAGE_POINTS = 50_000
_LINE_BYTES = 2_000
_STATUSES = {"1": "RUNNING", "2": "SCHEDULED", "3": "FINISHED", "4": "FAILED", "5": "KILLED"}
_NO_RUNS = ("tags", "datasets", "traces", "models")


def is_file_store(folder: Path) -> bool:
    """The folder of a database's artifacts has the same name, and no such files."""
    experiments = (each for each in _folders(folder) if each.name.isalnum())
    metas = (path for each in islice(experiments, 1_000) if (path := each / META).is_file())
    return any(b"artifact_location:" in _start_of(path) for path in metas)


class FileStore:
    """A folder for each experiment, in which each run has one."""

    def __init__(self, root: Path) -> None:
        self.uri, self.folder = str(root), root
        self._models_in = cache(_models_in)

    def runs(self, wanted: hub.Wanted) -> Iterator[StoredRun | hub.Damage | hub.LeftOut]:
        for folder in self._experiments():
            name = _name_of(folder)
            if not store.is_wanted(name, wanted):
                continue
            for each in _folders(folder):
                if each.name in _NO_RUNS or not (_has(each, META) or _has(each, "metrics")):
                    continue  # A database may have put its runs' artifacts here too.
                try:
                    yield _run(each, name) or hub.LeftOut(store.DELETED_RUNS)
                except (OSError, hub.SourceError) as error:
                    yield hub.Damage(f"The run in {each} cannot be read: {error}")
            yield hub.LeftOut(store.TRACES, len(_folders(folder / "traces")))
            tags = [key for key, _ in _files(folder, "tags") if key != KIND_TAG]
            yield hub.LeftOut(store.EXPERIMENT_TAGS, len(tags))
        yield hub.LeftOut(store.DELETED_EXPERIMENTS, len(_folders(self.folder / ".trash")))
        yield hub.LeftOut(store.REGISTERED_MODELS, len(_folders(self.folder / "models")))

    def find(self, run_id: str) -> StoredRun | None:
        for folder in self._experiments() if run_id.isalnum() else ():
            if _has(folder / run_id, META):
                return _run(folder / run_id, _name_of(folder))
        return None

    def params(self, run: StoredRun) -> dict[str, str]:
        return _texts(run.native, "params")

    def points(self, run: StoredRun) -> Iterator[list[Point] | hub.Damage]:
        for key, entry in _files(run.native, "metrics"):
            if not entry.is_file(follow_symlinks=False):
                yield hub.Damage(f"The metric {key!r} is no plain file, and is left out.")
                continue
            page, bad = [], 0
            with open(entry.path, "rb") as file:
                while line := file.readline(_LINE_BYTES):
                    try:
                        page.append(_point(key, line))
                    except ValueError:
                        bad += bool(line.strip())
                    if len(page) == PAGE_POINTS:
                        yield page
                        page = []
            yield page
            if bad:
                yield hub.Damage(f"Lines of the metric {key!r} that are cut or damaged: {bad:,}.")

    def models(self, run: StoredRun) -> list[Model]:
        return self._models_in(run.native.parent).get(run.id, [])

    def call(self, request: partial[T]) -> T:
        return request()

    def _experiments(self) -> list[Path]:
        return [each for each in _folders(self.folder) if each.name not in ("models", ".trash")]


def _point(key: str, line: bytes) -> Point:
    """The earliest versions wrote no step, and seconds. Later ones may add a dataset."""
    if not line.endswith(b"\n"):
        raise ValueError
    time, value, *rest = line.split()
    stamp = int(time)
    return (
        stamp * (1000 if 1e9 < stamp < 1e10 else 1),
        int(rest[0]) if rest else 0,
        key,
        float(value),
    )


def _run(folder: Path, experiment: str) -> StoredRun | None:
    meta = _meta(folder)
    if not (id := meta.get("run_id") or meta.get("run_uuid")):
        raise hub.SourceError(f"its {META} is cut, or is not MLflow's")
    if meta.get("lifecycle_stage") == "deleted":
        return None
    start, end = (meta.get(name, "") for name in ("start_time", "end_time"))
    return StoredRun(
        id=id,
        experiment=experiment,
        name=meta.get("run_name") or meta.get("name"),
        status=_STATUSES.get(status := meta.get("status", ""), status),
        start=int(start[:19]) if start.isdecimal() else None,
        end=int(end[:19]) if end.isdecimal() else None,
        user=meta.get("user_id"),
        artifact_uri=meta.get("artifact_uri", ""),
        tags=_texts(folder, "tags"),
        datasets=len(_folders(folder / "inputs")),
        native=folder,
    )


def _name_of(experiment: Path) -> str:
    """Its runs are worth having even without it."""
    try:
        return _meta(experiment).get("name") or experiment.name
    except (OSError, hub.SourceError):
        return experiment.name


def _models_in(experiment: Path) -> dict[str, list[Model]]:
    by_run = defaultdict(list)
    for folder in _folders(experiment / "models"):
        try:
            meta = _meta(folder)
        except (OSError, hub.SourceError):
            continue  # Nothing else says whose it is.
        if meta.get("lifecycle_stage") != "deleted":
            name, uri = meta.get("name", "model"), meta.get("artifact_location", "")
            by_run[meta.get("source_run_id", "")].append(Model(folder.name, name, uri))
    return by_run


def _meta(folder: Path) -> dict[str, str]:
    """The plain fields, as text. Nothing is built from the file, so no alias or depth matters."""
    import yaml

    if not _has(folder, META):
        raise hub.SourceError(f"it has no {META}")
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    top, depth = [], 0
    try:
        for event in yaml.parse(_start_of(folder / META), loader):
            if depth == 1 and isinstance(event, yaml.ScalarEvent):
                top.append(event.value if event.style or event.value != "null" else "")
            elif depth == 1 and isinstance(event, yaml.NodeEvent):
                top.append("")
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
    except yaml.YAMLError:
        raise hub.SourceError(f"its {META} is no YAML") from None
    return dict(zip(top[::2], top[1::2], strict=False))


def _texts(run: Path, kind: str) -> dict[str, str]:
    return {
        key: read_within(run, f"{kind}/{key}").decode(errors="replace")
        for key, _ in _files(run, kind)
    }


def _files(top: Path, kind: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """A slash in a key makes a folder. No link is followed."""
    if (top / kind).is_symlink():
        raise hub.SourceError(f"{top / kind} is a link, which may lead out of the store")
    pending = [""] if (top / kind).is_dir() else []
    while pending:
        prefix = pending.pop()
        for entry in sorted(os.scandir(top / kind / prefix), key=lambda entry: entry.name):
            if entry.is_dir(follow_symlinks=False):
                pending.append(f"{prefix}{entry.name}/")
            elif entry.name != ".DS_Store" and not entry.name.startswith("._"):  # Left by macOS.
                yield prefix + entry.name, entry


def _folders(folder: Path) -> list[Path]:
    return sorted(Path(e.path) for e in os.scandir(folder) if e.is_dir()) if folder.is_dir() else []


def _has(folder: Path, name: str) -> bool:
    path = folder / name
    return not path.is_symlink() and (path.is_file() if name == META else path.is_dir())


def _start_of(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(META_BYTES)
