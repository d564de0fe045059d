"""W&B's values and files as hub's kinds."""

import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import hub
from hub_wandb import private

FileKind = Literal["image", "audio", "video"]

_SUFFIXES: dict[FileKind, tuple[str, ...]] = {
    "image": (".png", ".jpg", ".jpeg", ".gif"),
    "audio": (".wav", ".flac", ".mp3", ".ogg"),
    "video": (".mp4", ".webm", ".gif"),
}
_OTHER_IMAGES = ("BMP", "TIFF", "WEBP", "PPM", "PNG", "JPEG", "GIF")
"""For some other formats, Pillow would run a program."""
_LONGEST_LIST = 32
"""W&B makes a histogram of a longer array."""
PLAIN = frozenset({float, int, bool, str})
"""Types that ``Run.log`` takes as they are."""


def of_file(kind: FileKind, file: Path | bytes, suffix: str, caption: Any) -> hub.Media | None:
    """``None`` if hub's kind does not take the file's format."""
    if suffix.lower() in _SUFFIXES[kind]:
        return hub.Media(kind, file, {"caption": caption})
    if kind != "image":
        return None
    import PIL.Image

    with PIL.Image.open(
        io.BytesIO(file) if isinstance(file, bytes) else file, formats=_OTHER_IMAGES
    ) as image:
        return hub.Media(kind, image.copy(), {"caption": caption})


def of_table(
    columns: Sequence[Any], rows: Sequence[Sequence[Any]], *, append: bool = False
) -> hub.Media:
    return hub.Media("table", list(rows), {"columns": list(columns), "append": append})


def of_histogram(counts: Sequence[float], edges: Sequence[float]) -> hub.Media:
    return hub.Media("histogram", list(counts), {"edges": list(edges)})


def of_plotly(path: Path) -> hub.Media:
    """A ``.plotly.json`` file. It needs plotly."""
    figure = import_module("plotly.io").from_json(path.read_text("utf-8"), skip_invalid=True)
    return hub.Media("html", figure)


def to_media(value: Any) -> hub.Media | None:
    """One of the SDK's objects. ``None`` for any other value, and where hub has no such kind."""
    if not _is_sdks(value):
        return None
    import wandb
    from wandb.plot import CustomChart, Visualize

    if isinstance(value, CustomChart | Visualize):
        value = value.table
    if isinstance(value, wandb.Table):
        return of_table(value.columns, value.data)
    if isinstance(value, wandb.Histogram):
        return of_histogram(value.histogram, value.bins)
    if isinstance(value, wandb.Html):
        return hub.Media("html", value.html)
    path, caption = _file(value)
    if path and isinstance(value, wandb.Plotly):
        return of_plotly(path)
    kinds: dict[type, FileKind] = {wandb.Image: "image", wandb.Audio: "audio", wandb.Video: "video"}
    kind = next((kind for class_, kind in kinds.items() if isinstance(value, class_)), None)
    return of_file(kind, path, path.suffix, caption) if kind and path else None


def flattened(row: Mapping[Any, Any], *path: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value of nested dicts, with the keys that lead to it."""
    for key, value in row.items():
        if isinstance(value, dict):
            yield from flattened(value, *path, str(key))
        else:
            yield (*path, str(key)), value


def translated(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What ``Run.log`` is to get for a value. A ``Path`` is a file that only an artifact holds."""
    if value is None or type(value) in PLAIN:
        yield key, value
    elif hasattr(type(value), "tolist"):
        if (size := math.prod(getattr(value, "shape", ()))) == 1:
            yield key, value
        else:
            yield key, hub.Media("histogram", value) if size > _LONGEST_LIST else _as_text(value)
    elif _is_sdks(value):
        if kept := to_media(value) or _file(value)[0]:  # A model's graph, for one, has neither.
            yield key, kept
    elif isinstance(value, list | tuple) and any(map(_is_sdks, value)):
        for index, item in enumerate(value):
            yield from translated(f"{key}/{index}", item)
    elif isinstance(value, ModuleType) and value.__name__ == "matplotlib.pyplot":
        yield key, value.gcf()
    elif type(value).__module__.startswith("matplotlib."):
        yield key, getattr(value, "figure", value)
    elif isinstance(value, list | tuple | range | set | Path | bytes):
        yield key, _as_text(value)
    else:
        yield key, value


def _is_sdks(value: object) -> bool:
    return any(each.__module__.startswith("wandb.") for each in type(value).__mro__)


def _file(value: object) -> tuple[Path | None, str | None]:
    return private.media_file(value) if isinstance(value, private.media_base()) else (None, None)


def _as_text(value: Any) -> str:
    if isinstance(value, Path | bytes):
        return str(value) if isinstance(value, Path) else value.decode(errors="backslashreplace")
    items = value.tolist() if hasattr(value, "tolist") else list(value)
    return json.dumps(items, ensure_ascii=False, default=_json_form)


def _json_form(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
