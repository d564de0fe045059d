"""The values that W&B stores with a ``_type``, as hub's kinds."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import hub
from hub.plugins import read_within, source_item
from hub_wandb import texts, values

_FILES: dict[str, values.FileKind] = {
    "image-file": "image",
    "audio-file": "audio",
    "video-file": "video",
}
_LISTS = {"images/separated": "filenames", "audio": "audio", "videos": "videos", "html": "html"}
_MOST_BINS = 100_000
_MOST_ROWS = 10_000
"""In a table's file. Only its artifact has more."""


class Files(Protocol):
    """A run's files. A path that is given out is a regular file's, and good until the next call."""

    def has(self, name: str) -> bool: ...

    def path(self, name: str) -> Path: ...

    def in_artifact(self, artifact: str, name: str) -> Path:
        """``artifact`` is the start of a URL, such as ``wandb-client-artifact://ID``."""


def contents(path: Path) -> bytes:
    """Up to the limit for media."""
    return read_within(path.parent, path.name)


class MediaReader:
    """For one run. With ``checks``, a missing file is found without loading it."""

    def __init__(self, *, checks: bool) -> None:
        self.files: Files
        self._checks = checks
        self._tables: dict[str, tuple[int, float]] = {}
        self._texts: dict[str, tuple[str, str | None]] = {}
        self._lost: list[hub.LeftOut] = []
        """What a file turned out to lack as it was loaded."""

    def items(
        self, key: str, value: Mapping[str, Any], step: int, time: float, *, by_hub: bool
    ) -> Iterator[hub.SourceItem]:
        try:
            for each_key, each in _singles(key, value):
                yield from self._single(each_key, each, step, time, by_hub)
                while self._lost:
                    yield self._lost.pop()
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
            yield hub.Damage(f"The value of {key!r} at step {step} is not well-formed.")
        except hub.SourceError as error:
            yield hub.Damage(f"The value of {key!r} at step {step} cannot be read: {error}")

    def _single(
        self, key: str, value: Mapping[str, Any], step: int, time: float, by_hub: bool
    ) -> Iterator[hub.SourceItem]:
        type_, name = str(value["_type"]), str(value.get("path") or "")
        if type_ == "histogram":
            yield source_item(key, values.of_histogram(value["values"], _edges(value)), step, time)
            return
        found = name and self._loader(type_, key, name, value)
        if not found:
            yield hub.LeftOut(f"values of W&B's type {type_[:40]!r}")
            return
        kind, load = found
        if self._checks and not self.files.has(name):
            raise hub.SourceError(f"there is no file {name}")
        if type_ == "html-file" and by_hub and (text := self._text(key, name)) is not None:
            yield hub.Text(key=key, value=text, step=step, time=time)
            return
        # hub's tracker has written a very long table in pieces, which the journal has as one.
        if not (kind == "table" and self._checks and self._tables.get(key) == (step, time)):
            yield hub.SourceMedia(kind, key, step, time, load, partial(self._rows, name))
        if kind == "table":
            self._tables[key] = step, time
        if overlays := len(value.get("masks") or ()) + len(value.get("boxes") or ()):
            yield hub.LeftOut("masks and boxes of images", overlays)

    def _loader(
        self, type_: str, key: str, name: str, value: Mapping[str, Any]
    ) -> tuple[str, Callable[[], hub.Media]] | None:
        path = partial(self.files.path, name)
        if (kind := _FILES.get(type_)) and not name.endswith(".svg"):
            return kind, lambda: _of_file(kind, path(), value.get("caption"))
        if type_ == "html-file":
            return "html", lambda: hub.Media("html", contents(path()))
        if type_ == "plotly-file" and find_spec("plotly"):
            return "html", lambda: values.of_plotly(path())
        if type_ in ("table-file", "incremental-table-file"):
            goes_on = bool(value.get("increment_num")) or key not in self._tables
            return "table", partial(self._table, value, type_ != "table-file" and goes_on)
        return None

    def _text(self, key: str, name: str) -> str | None:
        if self._texts.get(key, ("",))[0] != name:  # A text that is repeated shares its file.
            page = contents(self.files.path(name)).decode(errors="replace")
            self._texts[key] = name, texts.from_page(page)
        return self._texts[key][1]

    def _rows(self, name: str) -> int | None:
        count = len(json.loads(contents(self.files.path(name)))["data"])
        return count if count < _MOST_ROWS else None

    def _table(self, value: Mapping[str, Any], append: bool) -> hub.Media:
        """The run's own file has the first 10,000 rows, and only the word "Image" for an image."""
        table = json.loads(contents(self.files.path(value["path"])))
        rows = table["data"]
        images = sum(row.count("Image") for row in rows)
        # An increment's ``nrows`` counts the earlier ones' too.
        is_cut = len(rows) < value.get("nrows", 0) and (not append or len(rows) >= _MOST_ROWS)
        if is_cut or images:
            try:
                rows = self._whole_rows(str(value.get("artifact_path")))
            except hub.SourceError:
                if is_cut:
                    self._lost.append(hub.LeftOut("ends of long tables whose artifact is gone"))
                if images:
                    self._lost.append(
                        hub.LeftOut("images in tables whose artifact is gone", images)
                    )
        return values.of_table(table["columns"], rows, append=append)

    def _whole_rows(self, url: str) -> list[list[Any]]:
        scheme, _, rest = url.partition("://")
        id, _, name = rest.partition("/")
        path = partial(self.files.in_artifact, f"{scheme}://{id}")

        def cell(given: Any) -> Any:
            if not (isinstance(given, dict) and "_type" in given):
                return given
            if given["_type"] == "image-file" and (file := given.get("path")):
                return _of_file("image", path(file), given.get("caption"), Path(file).suffix)
            self._lost.append(hub.LeftOut("cells of tables that hold other media than images"))
            return None

        return [list(map(cell, row)) for row in json.loads(contents(path(name)))["data"]]


def _singles(key: str, value: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """Each item of a list of media gets a key of its own, as in the mirror."""
    if (field := _LISTS.get(str(value["_type"]))) not in value:
        return [(key, value)]
    overlays = {name: value.get(f"all_{name}") or () for name in ("masks", "boxes")}
    extras = {"caption": value.get("captions") or (), **overlays}
    singles: list[tuple[str, Mapping[str, Any]]] = []
    for index, each in enumerate(value[str(field)]):
        own = {name: given[index] for name, given in extras.items() if index < len(given)}
        given = {"_type": "image-file", "path": each} if isinstance(each, str) else each
        singles.append((f"{key}/{index}", own | given))
    return singles


def _of_file(kind: values.FileKind, path: Path, caption: Any, suffix: str = "") -> hub.Media:
    data = contents(path)
    if media := values.of_file(kind, data, suffix or path.suffix, caption or None):
        return media
    raise hub.SourceError(f"hub takes no {kind} in the format {path.suffix}")


def _edges(histogram: Mapping[str, Any]) -> list[float]:
    if len(histogram["values"]) > _MOST_BINS:
        raise hub.SourceError(f"it has over {_MOST_BINS:,} bins")
    if packed := histogram.get("packedBins"):
        return [packed["min"] + packed["size"] * n for n in range(len(histogram["values"]) + 1)]
    return list(histogram["bins"])
