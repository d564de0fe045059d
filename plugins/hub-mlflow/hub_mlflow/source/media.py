"""Sorts a run's files into media, what hub recorded by itself, and artifacts."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import hub
from hub_mlflow import captured, translation
from hub_mlflow.source.files import Entry, Files
from hub_mlflow.tables import PART, TABLES_TAG
from hub_mlflow.tracker import CONFIG_FILE

_FOLDERS = ("images", "tables", "table_images", "text", "audio", "video", "html", "logs")
_STEPPED = re.compile(
    r"(?P<kind>text|audio|video|html)/(?P<key>.+)/(?P<step>-?\d{1,19})(-(?P<count>\d{1,9}))?"
    r"\.(?P<suffix>\w+)"
)
_SUFFIXES = {
    "text": ("txt",),
    "html": ("html",),
    "audio": ("wav", "flac", "mp3", "ogg"),
    "video": ("mp4", "webm", "gif"),
}
_LOG = re.compile(
    r"logs/(?P<kind>console|diff|requirements|traceback)-(?P<time>\d{8}-\d{6}\.\d{6})"
    r"(-\d+|-rank-(?P<rank>\d{1,9}))?\.\w+"
)
_HUBS_IMAGE = re.compile(r"\+[0-9a-f]{16}\.png\Z")
_ABOUT = ".metadata.json"


class RunFiles:
    """One reading of a run's files. Only the folders that may hold media are searched.

    ``image_keys`` has the key for each name that a chart may have, where the journal tells.
    """

    def __init__(
        self, files: Files, tags: Mapping[str, str], image_keys: Mapping[str, str] | None = None
    ) -> None:
        self._files, self._image_keys = files, image_keys
        self._tables = _listed_tables(tags)
        self.top = {entry.path: entry for entry in files.list()}
        searched = {*_FOLDERS, *(path.partition("/")[0] for path in self._tables)}
        self._searched = searched & self.top.keys()
        self._found = {
            e.path: e for top in sorted(self._searched) for e in files.walk(self.top[top])
        }
        self._rest = dict(self._found)
        """What has not turned out to be media."""

    def config(self) -> dict[str, Any]:
        """The whole config, which hub stores when params do not fit. Azure ML's has versions."""
        if CONFIG_FILE not in self.top:
            return {}
        versions = sorted((p for p in self.top if re.fullmatch(r"v\d{1,6}", p)), key=_natural)
        later = [e for p in versions for e in self._files.list(p) if e.path == f"{p}/{CONFIG_FILE}"]
        config = json.loads(self._files.read([self.top[CONFIG_FILE], *later][-1]))
        return config if isinstance(config, dict) else {}

    def items(self, last_step: int, *, by_hub: bool) -> Iterator[hub.SourceItem]:
        yield from self._images()
        yield from self._read_tables(last_step)
        yield from self._stepped()
        yield from self._logs()
        for path, entry in self.top.items():
            if path in self._searched:
                if rest := [e for p, e in self._rest.items() if p.partition("/")[0] == path]:
                    yield artifact(self._files, path, rest.copy)
            elif path != CONFIG_FILE and not self._describes_another(path):
                yield from self._artifacts(entry, by_hub=by_hub)

    def _describes_another(self, path: str) -> bool:
        other = path.removesuffix(_ABOUT)
        return other != path and other in self.top and other not in self._searched

    def _images(self) -> Iterator[hub.SourceMedia]:
        charts = [m for p in self._found if (m := translation.CHART_IMAGE.fullmatch(p))]
        shown: dict[tuple[str, int], str] = {}
        for chart in sorted(charts, key=lambda m: (int(m["time"]), _natural(m["key"]))):
            if translation.is_thumbnail(path := chart[0]):
                del self._rest[path]
            elif path.endswith(".png"):
                name, step = re.sub("[~#]", "/", chart["key"]), int(chart["step"])
                first, _, count = name.rpartition("/")
                if self._image_keys is not None:
                    key = self._image_keys.get(name, name)
                elif _HUBS_IMAGE.search(path) and count.isdecimal() and len(count) < 9:
                    before = first if count == "2" else f"{first}/{int(count) - 1}"
                    key = first if shown.get((before, step)) == first else name
                else:
                    key = name
                shown[name, step] = key
                yield self._media("image", key, step, int(chart["time"]) / 1000, path)

    def _read_tables(self, last_step: int) -> Iterator[hub.SourceMedia]:
        """hub's are in parts, which also stand put together. MLflow's have no step."""
        parts = [match for path in self._found if (match := PART.fullmatch(path))]
        for part in sorted(parts, key=lambda part: int(part["time"])):
            folder = posixpath.dirname(part[0])
            self._rest.pop(f"{folder}.json", None)
            file = self._rest.pop(part[0])
            load = partial(self._table, file, append=bool(part["appended"]))
            key, time = folder.removeprefix("tables/"), int(part["time"]) / 1e6
            yield hub.SourceMedia(
                "table", key, int(part["step"]), time, load, partial(self._length, file)
            )
        for path in self._tables:
            if entry := self._rest.pop(path, None):
                load = partial(self._table, entry, append=False)
                key, rows = path.removesuffix(".json"), partial(self._length, entry)
                yield hub.SourceMedia("table", key, last_step, 0, load, rows, grows=True)
        if parts or self._tables:
            self._rest = {p: e for p, e in self._rest.items() if not p.startswith("table_images/")}

    def _stepped(self) -> Iterator[hub.SourceItem]:
        found = [m for p in self._rest if (m := _STEPPED.fullmatch(p))]
        for each in sorted(found, key=lambda m: (int(m["step"]), int(m["count"] or 1))):
            kind, key, step = each["kind"], each["key"], int(each["step"])
            if each["suffix"] not in _SUFFIXES[kind]:
                continue
            if kind == "text":
                yield hub.Text(
                    time=0, step=step, key=key, value=self._text(self._rest.pop(each[0]))
                )
            else:
                yield self._media(kind, key, step, 0, each[0])

    def _logs(self) -> Iterator[hub.SourceItem]:
        for log in [match for path in self._rest if (match := _LOG.fullmatch(path))]:
            entry = self._rest.pop(log[0])
            moment = datetime.strptime(log["time"], "%Y%m%d-%H%M%S.%f").replace(tzinfo=UTC)
            time, rank = moment.timestamp(), int(log["rank"] or 0)
            if log["kind"] == "diff":
                yield hub.SourceDiff(time, partial(self._files.read, entry))
            elif log["kind"] == "console":
                yield from captured.from_console(self._text(entry), time)
            elif log["kind"] == "requirements":
                yield captured.from_requirements(self._text(entry), time)
            else:
                yield captured.from_traceback(self._text(entry), time, rank)

    def _artifacts(self, entry: Entry, *, by_hub: bool) -> Iterator[hub.SourceArtifact]:
        """hub keeps one under ``NAME`` or ``NAME/ALIAS``, with what it knows in a file beside."""
        name, siblings = entry.path, self.top
        versions = [entry]
        if by_hub and entry.is_dir:
            inner = {each.path: each for each in self._files.list(name)}
            described = [each for path, each in inner.items() if path + _ABOUT in inner]
            if described and 2 * len(described) == len(inner):
                versions, siblings = described, inner
        for version in versions:
            walk = partial(self._files.walk, version)
            about = siblings.get(version.path + _ABOUT)
            if about and (fields := _fields_in(self._files.read(about))):
                yield replace(artifact(self._files, name, walk, version.path), **fields)
                continue
            yield artifact(self._files, version.path, walk)
            if about:  # It is not hub's after all.
                yield artifact(self._files, about.path, [about].copy)

    def _media(self, kind: Any, key: str, step: int, time: float, path: str) -> hub.SourceMedia:
        entry = self._rest.pop(path)
        beside = None if kind == "html" else self._rest.pop(f"{path.rpartition('.')[0]}.txt", None)

        def load() -> hub.Media:
            caption = {"caption": self._text(beside)} if beside else {}
            return hub.Media(kind, self._files.read(entry), caption)

        return hub.SourceMedia(kind, key, step, time, load)

    def _table(self, entry: Entry, *, append: bool) -> hub.Media:
        table = json.loads(self._files.read(entry))
        rows = [[self._cell(cell) for cell in row] for row in table["data"]]
        return hub.Media("table", rows, {"columns": table["columns"], "append": append})

    def _length(self, table: Entry) -> int:
        return len(json.loads(self._files.read(table))["data"])

    def _cell(self, cell: Any) -> Any:
        is_image = isinstance(cell, dict) and cell.get("type") == "image"
        if not (is_image and (entry := self._found.get(str(cell.get("filepath"))))):
            return cell
        return hub.Media("image", self._files.read(entry), {"caption": cell.get("caption")})

    def _text(self, entry: Entry) -> str:
        return self._files.read(entry).decode(errors="replace")


def artifact(
    files: Files, name: str, find: Callable[[], Iterable[Entry]], top: str | None = None
) -> hub.SourceArtifact:
    """Of the files that ``find`` gives, which are at or below ``top``, or else ``name``."""
    root = name if top is None else top

    def fetch(into: Path) -> Path:
        target = into / (posixpath.basename(root) or "model")
        for entry in find():
            (path := target / entry.path[len(root) :].lstrip("/")).parent.mkdir(
                parents=True, exist_ok=True
            )
            files.copy(entry.path, path)
        if not target.exists():
            target.mkdir()
        return target

    def size() -> int | None:
        sizes = [entry.size for entry in find()]
        return None if None in sizes else sum(filter(None, sizes))

    return hub.SourceArtifact(name=name, time=0, fetch=fetch, size=size)


def _fields_in(about: bytes) -> dict[str, Any] | None:
    try:
        metadata = json.loads(about)
        kind, aliases = str(metadata.pop("kind")), list(map(str, metadata.pop("aliases")))
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return {"kind": kind, "aliases": aliases, "metadata": metadata}


def _listed_tables(tags: Mapping[str, str]) -> list[str]:
    """One in Parquet stays a file."""
    try:
        listed = json.loads(tags.get(TABLES_TAG, "[]"))
        return [e["path"] for e in listed if e["type"] == "table" and e["path"].endswith(".json")]
    except (ValueError, LookupError, TypeError, AttributeError):
        return []


def _natural(name: str) -> tuple[int, str]:
    """So that ``a/10`` follows ``a/9``."""
    return len(name), name
