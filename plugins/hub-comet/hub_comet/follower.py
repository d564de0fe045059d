"""Gives hub what a script logs to one of the SDK's experiments."""

import json
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import hub
from hub.plugins import Mirror, MirroredRun, absolute, temporary_file
from hub_comet import private
from hub_comet.config import server_of

MIRROR = Mirror("comet")
followers: dict[Any, "Follower"] = {}
"""By experiment, until that ends."""

_OWN_FILES = ("source_code", "notebook", "git-patch", "conda-")
"""The types of upload that the SDK makes by itself."""
_MEDIA = {
    "visualization": ("image", ("", "png", "jpg", "jpeg", "gif")),
    "audio": ("audio", ("", "wav", "flac", "mp3", "ogg")),
    "video": ("video", ("mp4", "webm", "gif")),
}
"""Each type of upload, hub's kind for it, and the formats that this takes. Others are files."""


def store_of(experiment: Any) -> str | None:
    """The folder or the server, as ``hub_prepare`` names it. ``None`` if it stores nothing."""
    if not experiment.alive:
        return None
    if folder := vars(experiment).get("offline_directory"):
        return absolute(folder)
    return server_of(private.server_url(experiment), None)


class Follower:
    """Each method takes the arguments of the SDK's that it follows."""

    def __init__(self, experiment: Any, mirrored: MirroredRun, *, follows_trainer: bool) -> None:
        self._experiment, self._mirrored = experiment, mirrored
        self._follows_trainer, self._trainer_step = follows_trainer, -1
        self._params: dict[str, Any] = {}
        self._counts = Counter[str]()
        self._table: str | None = None
        self._status: hub.Status | None = None

    def set_step(self, step: Any = None, *_: Any, **__: Any) -> None:
        """A built-in would have left the experiment at the step of its last row."""
        now = self._mirrored.trainer_step if self._follows_trainer else None
        if now is not None and now != self._trainer_step:
            self._trainer_step = now
            if step is None:
                self._experiment.curr_step = now

    def metric(
        self,
        name: Any,
        value: Any,
        step: Any = None,
        epoch: Any = None,
        include_context: bool = True,
        framework: Any = None,
    ) -> None:
        key = self._key(name, include_context)
        if (step := self._step()) is None and self._mirrored.trainer_step is None:
            step = self._counts[key]  # Comet would draw these against time.
            self._counts[key] += 1
        if type(value) is float and step is not None:
            self._mirrored.log_floats({key: value}, step, time.time())
        else:
            self._mirrored.log({key: value}, step)

    def metrics(
        self, metrics: Mapping[Any, Any], prefix: str | None = None, *_: Any, **__: Any
    ) -> None:
        """A disabled experiment does not come to the single values."""
        for name, value in () if self._experiment.alive else metrics.items():
            self.metric(name if prefix is None else f"{prefix}_{name}", value)

    def param(
        self,
        name: Any,
        value: Any,
        step: Any = None,
        framework: Any = None,
        source: Any = None,
        include_context: bool = True,
    ) -> None:
        if name and framework != "comet":
            self._params[self._key(name, include_context).replace("|", "/")] = value

    def flush_params(self, *_: Any, **__: Any) -> None:
        """They come one at a time, and are one event."""
        params, self._params = self._params, {}
        if params:
            self._mirrored.log_params(params)

    def other(self, key: Any, value: Any) -> None:
        if key == "Name":
            self.rename(value)
        else:
            self._mirrored.log_params({f"other/{key}": value})

    def rename(self, name: Any) -> None:
        self._mirrored.describe(name=str(name))

    def retag(self, *_: Any, **__: Any) -> None:
        self._mirrored.describe(tags=sorted(self._experiment.tags))

    def html(self, html: str, clear: bool = False) -> None:
        self._mirrored.run.log_html("html", html, self._step())

    def notification(self, title: str, status: Any = None, additional_data: Any = None) -> None:
        text = "\n".join(f"{key}: {value}" for key, value in (additional_data or {}).items())
        self._mirrored.run.alert(title, f"{status or ''}\n{text}".strip(), "info")

    def table(
        self, filename: Any, tabular_data: Any = None, headers: Any = False, **_: Any
    ) -> None:
        """Before the SDK makes a file of it. A file that exists is uploaded in its place."""
        if tabular_data is None or Path(filename).expanduser().is_file():
            return
        columns = None
        if not hasattr(tabular_data, "columns"):
            tabular_data = [[r] if isinstance(r, str | int | float) else r for r in tabular_data]
            numbered = [f"column {n + 1}" for n in range(len(tabular_data[0]))]
            columns = numbered if isinstance(headers, bool) else headers
        self.set_step()
        key, self._table = filename.rpartition(".")[0] or filename, filename
        self._mirrored.run.log_table(key, tabular_data, self._step(), columns=columns)

    def message(self, message: Any) -> None:
        """Before it is queued, since the SDK's thread then moves or deletes its file."""
        kind, fields, file = private.contents(message)
        if kind != "file_upload" or file is None or fields["upload_type"].startswith(_OWN_FILES):
            return
        kind, query = fields["upload_type"], fields["additional_params"]
        name = str(query.get("figName") or query.get("fileName") or "image")
        extension, step = (query.get("extension") or "").lower(), query.get("step")
        if name == self._table:
            self._table = None
        elif kind == "text-sample":
            self._mirrored.run.log_text("text", _read(file).decode(errors="replace"), step)
        elif kind == "histogram3d":
            self._histogram(name, _read(file), step)
        elif kind in _MEDIA and extension in _MEDIA[kind][1]:
            media: Any = _MEDIA[kind][0]
            self._mirrored.log({name: hub.Media(media, _read(file))}, step)
        else:
            name = f"{name}.{extension}" if kind in _MEDIA and "." not in name else name
            self._file(name, file, query.get("groupingName"), fields)

    def error(self, message: str, has_crashed: bool = False) -> None:
        self._status = "failed" if has_crashed else self._status

    def finish(self, status: hub.Status | None = None) -> None:
        self.flush_params()
        self._mirrored.finish(status or self._status)

    def _histogram(self, name: str, data: bytes, step: int) -> None:
        from comet_ml import Histogram

        histogram = Histogram.from_json(json.loads(data), verbose=False)
        used = [index for index, _ in histogram.counts_compressed()]
        first, end = used[0], used[-1] + 1
        edges = [max(-1e21, min(edge, 1e21)) for edge in histogram.values[first : end + 1]]
        self._mirrored.run.log_histogram(name, histogram.counts[first:end], step, edges=edges)

    def _file(
        self, name: str, file: str | bytes, model: str | None, fields: dict[str, Any]
    ) -> None:
        with temporary_file(name, file) if isinstance(file, bytes) else nullcontext(file) as path:
            self._mirrored.run.log_artifact(
                path,
                name=f"{model}/{name}" if model else name,
                kind="model" if model else "file",
                metadata=fields["metadata"],
                copy=isinstance(file, bytes) or fields.get("clean", True),  # As the SDK is told.
            )

    def _key(self, name: Any, include_context: bool) -> str:
        context = self._experiment.context
        return f"{context}_{name}" if context and include_context else str(name)

    def _step(self) -> int | None:
        step = self._experiment.curr_step
        return None if step is None else int(step)


def _read(file: str | bytes) -> bytes:
    return file if isinstance(file, bytes) else Path(file).read_bytes()
