"""What MLflow's params, tags, metrics and files are in hub's terms."""

import ast
import json
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import hub
from hub.plugins import mask

NAME_TAG = "mlflow.runName"
NOTES_TAG = "mlflow.note.content"
LONGEST_TEXT_BYTES = 50_000
"""A longer one is better kept as a file."""

_PLAIN_LITERAL = re.compile(r"True|False|None|-?\d[\d.e+-]{0,30}")
_MONITORED = re.compile(
    r"system/(.+/)?(cpu|system_memory|disk|network|gpu_\d+)_\w+_(percentage|megabytes|watts)"
)
CHART_IMAGE = re.compile(
    r"images/(?P<key>[^/]+?)[+%]step[+%](?P<step>-?\d+)"
    r"[+%]timestamp[+%](?P<time>\d+)[+%][^/]+"
)


class Row(NamedTuple):
    values: dict[str, float]
    step: int
    time: float


@dataclass
class Labels:
    """What a run's tags say. hub's own tags are bare words, so one with a value is a param."""

    name: str | None = None
    notes: str | None = None
    tags: list[str] = field(default_factory=list)
    params: dict[str, str] = field(default_factory=dict)


class Keyed(NamedTuple):
    """A value for ``Run.log``. Without a step, it belongs to the last one."""

    key: str
    value: hub.Media | str
    step: int | None = None


def from_tags(tags: Mapping[str, object]) -> Labels:
    texts = {key: str(value) for key, value in tags.items()}
    labels = Labels(texts.get(NAME_TAG), texts.get(NOTES_TAG))
    for key, text in texts.items():
        if key.startswith(("mlflow.", "hub.")):
            continue
        if text.lower() in ("true", ""):
            labels.tags.append(key)
        else:
            labels.params[f"tags/{key}"] = text
    return labels


def from_param(value: object) -> object:
    """MLflow has only text. A number, a flag or ``None`` that is spelt as Python does is one."""
    text = str(value)
    try:
        literal = ast.literal_eval(text) if _PLAIN_LITERAL.fullmatch(text) else text
    except (SyntaxError, ValueError):
        return text
    return literal if str(literal) == text else text


def is_system_metric(key: str) -> bool:
    """Whether MLflow's monitor has it. Its steps count samples, and hub takes its own."""
    return key.startswith("system/") and _MONITORED.fullmatch(key) is not None


def from_number(value: Any) -> float:
    """MLflow also takes an array of one number, and a number's text."""
    return float(value.item() if hasattr(value, "item") else value)


def from_metrics(metrics: Iterable[Any]) -> Iterator[Row]:
    """Neighbours of one step and time are a row. MLflow repeats a metric for each of its models."""
    row = None
    for metric in metrics:
        if is_system_metric(key := metric.key):
            continue
        value, place = from_number(metric.value), (metric.step or 0, metric.timestamp / 1000)
        if row is None or row[1:] != place or (key in row.values and row.values[key] != value):
            if row:
                yield row
            row = Row({}, *place)
        row.values[key] = value
    if row:
        yield row


def from_image(value: Any) -> hub.Media | None:
    """For ``mlflow.Image``."""
    kind = getattr(sys.modules.get("mlflow"), "Image", None)
    return hub.Media("image", value.to_pil()) if kind and isinstance(value, kind) else None


def from_table(data: Any, path: str) -> Keyed:
    """The arguments of ``log_table``, which appends, and leaves out the index."""
    import pandas as pd

    try:
        frame = pd.DataFrame(data)
    except ValueError:  # A dict of plain values is one row.
        frame = pd.DataFrame([data])
    return Keyed(_key(path), hub.Media("table", frame.reset_index(drop=True), {"append": True}))


def is_thumbnail(path: str) -> bool:
    return path.endswith("compressed.webp") and CHART_IMAGE.fullmatch(path) is not None


def from_file(file: Path, path: str) -> Keyed | None:
    """The image, page or text that has this ``path`` in a run. ``None`` if it is just a file."""
    suffix = file.suffix.lower()
    if suffix in (".png", ".jpg", ".jpeg", ".gif"):
        if chart := CHART_IMAGE.fullmatch(path):
            key = re.sub("[~#]", "/", chart["key"])
            return Keyed(key, hub.Media("image", file), int(chart["step"]))
        return Keyed(_key(path), hub.Media("image", file))
    if suffix == ".html":
        return Keyed(_key(path), hub.Media("html", file))
    if suffix in (".txt", ".md", ".log", "") and file.stat().st_size <= LONGEST_TEXT_BYTES:
        return Keyed(_key(path), file.read_text("utf-8", "replace"))
    return None


def from_dict(dictionary: Any, name: str) -> str:
    """What ``log_dict`` writes in a file of this name, with secrets masked."""
    import yaml

    plain = json.loads(json.dumps(dictionary, default=str, skipkeys=True))
    data = dictionary if (masked := mask(plain)) == plain else masked
    if name.endswith((".yml", ".yaml")):
        return str(yaml.dump(data, indent=2, default_flow_style=False))
    return json.dumps(data, indent=2, default=str)


def _key(path: str) -> str:
    return posixpath.splitext(posixpath.normpath(path))[0]
