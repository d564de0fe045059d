"""hub's media as the SDK's objects, each with its kind of chart, and the reverse."""

import io
import json
import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import swanlab

import hub
from hub.plugins import read_table, read_wav, table_html, to_json
from hub_swanlab import private

Charted = tuple[str, Any]

_BINS = 512
_KINDS: dict[str, Any] = dict.fromkeys(("png", "jpg", "jpeg"), "image") | {"wav": "audio"}
_KINDS |= dict.fromkeys(("gif", "mp4", "webm"), "video")


def of_text(text: hub.Text) -> Charted:
    return "TEXT", swanlab.Text(text.value)


def of_image(image: hub.Image, path: Path) -> Charted:
    if path.suffix == ".gif":
        return of_video(image, path)
    fields = {"file_type": path.suffix[1:], "caption": image.caption}
    return "IMAGE", private.encoded(swanlab.Image, path.read_bytes(), **fields)


def of_audio(audio: hub.Audio, path: Path) -> Charted:
    wav = read_wav(path)
    fields = {"sample_rate": wav.sample_rate, "caption": audio.caption}
    return "AUDIO", private.encoded(swanlab.Audio, wav.data, **fields)


def of_video(video: hub.Video | hub.Image, path: Path) -> Charted:
    try:
        return "VIDEO", swanlab.Video(path, caption=video.caption)
    except ValueError as error:
        raise hub.RejectError(f"the video cannot be read: {error}") from error


def of_page(page: str) -> Charted:
    return "HTML", swanlab.Html(io.StringIO(page))  # A string might be taken for a path.


def of_table(path: Path) -> Charted:
    table = read_table(path)
    if table.has_images():
        return of_page(table_html(table))
    # What `swanlab.echarts.Table` writes, without pyecharts' markers for JavaScript in a cell.
    chart = {
        "_swanLab": "table",
        "colDefs": [{"field": column} for column in table.columns],
        "rowData": [dict(zip(table.columns, row, strict=True)) for row in table.rows],
    }
    return "ECHARTS", swanlab.ECharts(SimpleNamespace(dump_options=lambda: to_json(chart)))


def of_histogram(histogram: hub.Histogram) -> Charted:
    width = math.ceil(len(histogram.counts) / _BINS)
    starts = range(0, len(histogram.counts), width)
    counts = [sum(histogram.counts[start : start + width]) for start in starts]
    edges = [*(histogram.edges[start] for start in starts), histogram.edges[-1]]
    return "HISTOGRAM", swanlab.Histogram(np_histogram=(counts, edges))


def from_sdk(value: Any) -> hub.Media | str | tuple[bytes, str] | None:
    """A text is a string, and what hub has no kind for is a file's contents with their suffix."""
    if isinstance(value, swanlab.Histogram):
        return hub.Media("histogram", value.values, {"edges": value.bins}) if value.values else None
    if type(value).__module__.startswith(("pyecharts.", "swanlab.")) and hasattr(value, "options"):
        value = swanlab.ECharts(value)
    if (file := private.as_file(value)) is None:
        return None
    data, suffix, caption = file
    if suffix in _KINDS:
        return hub.Media(_KINDS[suffix], data, {"caption": caption or None})
    if suffix in ("txt", "html"):
        return data.decode() if suffix == "txt" else hub.Media("html", data)
    if isinstance(value, swanlab.ECharts) and b'"_swanLab": "table"' in data:
        chart = json.loads(data)
        columns = [column["field"] for column in chart["colDefs"]]
        rows = [[row.get(str(column)) for column in columns] for row in chart["rowData"]]
        return hub.Media("table", rows, {"columns": columns})
    return data, suffix
