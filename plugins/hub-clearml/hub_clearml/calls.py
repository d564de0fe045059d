"""The script's calls of ClearML, as calls of hub. Arguments have the SDK's names."""

import json
import os
import time
from pathlib import Path
from typing import Any

from hub.plugins import MirroredRun
from hub_clearml.translation import SINGLE_VALUE_STEP, join

_PLAIN_SECTIONS = ("Args", "General", "Transformers")
_MEDIA = {
    "image": (".png", ".jpg", ".jpeg", ".gif"),
    "audio": (".wav", ".flac", ".mp3", ".ogg"),
    "video": (".mp4", ".webm"),
    "html": (".html", ".htm"),
    "text": (".txt",),
}


class FollowedTask:
    """A task that is open in the script, and its run in hub."""

    def __init__(self, task: Any, run: MirroredRun) -> None:
        self.task, self.mirrored = task, run
        self._params: dict[str, Any] = {}

    def params_set(self, *, log: bool = True) -> None:
        """The SDK has many ways to set params, and they all end in the task's data."""
        values = {
            name if section in _PLAIN_SECTIONS else f"{section}/{name}": _value(item)
            for section, items in (self.task.data.hyperparams or {}).items()
            for name, item in items.items()
            if not name.startswith("_ignore_")  # The SDK's and the built-ins' own switches.
        }
        new = {k: v for k, v in values.items() if k not in self._params or self._params[k] != v}
        self._params = values
        if new and log:
            self.mirrored.log_params(new)

    def connect_configuration(self, configuration: Any, name: str | None = None, **_: Any) -> None:
        if isinstance(configuration, dict):
            self.mirrored.log_params({name: configuration} if name else configuration)

    def upload_artifact(self, name: str, artifact_object: Any, **more: Any) -> None:
        if isinstance(artifact_object, str | os.PathLike) and os.path.exists(artifact_object):
            self.mirrored.run.log_artifact(artifact_object, name=name, metadata=more["metadata"])

    def report_scalar(self, title: str, series: str, value: Any, iteration: int) -> None:
        if iteration == SINGLE_VALUE_STEP:
            self.mirrored.log({series: float(value)}, None)
        elif not title.startswith(":monitor:"):
            row = {join(title, series): float(value)}
            self.mirrored.log_floats(row, self._step(iteration), time.time())

    def report_image(self, title: str, series: str, iteration: int | None, **given: Any) -> None:
        for image in (given[name] for name in ("image", "matrix", "local_path")):
            if image is not None:
                self.mirrored.run.log_image(join(title, series), image, self._step(iteration))

    def report_table(self, title: str, series: str, iteration: int | None, **given: Any) -> None:
        rows, columns = given["table_plot"], None
        if given["csv"]:
            import pandas as pd  # The SDK has just read the file with it.

            rows = pd.read_csv(given["csv"])
        elif isinstance(rows, list | tuple):
            columns, *rows = rows or [[]]
        if rows is not None:
            key, step = join(title, series), self._step(iteration)
            self.mirrored.run.log_table(key, rows, step, columns=columns)

    def report_media(self, title: str, series: str, iteration: int | None, **given: Any) -> None:
        path, stream = given["local_path"], given["stream"]
        suffix = "." + str(given["file_extension"] or path).rpartition(".")[2].lower()
        kind = next((kind for kind, suffixes in _MEDIA.items() if suffix in suffixes), None)
        if kind is None or given["url"]:
            return
        data = Path(path).read_bytes() if path else getattr(stream, "getvalue", lambda: stream)()
        if kind in ("html", "text") and isinstance(data, bytes):
            data = data.decode(errors="replace")
        getattr(self.mirrored.run, f"log_{kind}")(join(title, series), data, self._step(iteration))

    def _step(self, iteration: int | None) -> int:
        """A task that is continued counts on from its last iteration."""
        return int(iteration or 0) + int(self.task.get_initial_iteration())


def _value(item: Any) -> Any:
    """The SDK keeps a param as text, with the name of its type."""
    if item.type == "str" or not item.value:
        return item.value if item.type == "str" else None
    try:
        return json.loads({"True": "true", "False": "false"}.get(item.value, item.value))
    except ValueError:
        return item.value
