"""hub's events as the JSON of ClearML's API, which its offline sessions hold too."""

import html
import json
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import hub
from hub.plugins import Rows, cell_text, rename, spell

Json = dict[str, Any]

SINGLE_VALUE_STEP = -(2**31)
"""The iteration that marks a single value."""
_TRANSFORMERS_SUMMARY = {
    *("train/epoch", "train/total_flos", "train/train_loss", "train/train_runtime"),
    *("train/train_samples_per_second", "train/train_steps_per_second"),
}


def split(key: str) -> tuple[str, str]:
    """A chart's title, and a series in it. No two keys share both."""
    title, _, series = key.partition("/")
    return (title, series) if title and series and title != series else (key, key)


def join(title: str, series: str) -> str:
    return title if title == series else f"{title}/{series}"


def event(type: str, names: tuple[str, str], step: int, time: float, **fields: Any) -> Json:
    place = {"metric": names[0], "variant": names[1], "iter": step}
    return {"type": type, **place, "timestamp": round(time * 1000), **fields}


def scalar(names: tuple[str, str], value: float, step: int, time: float) -> Json:
    """ClearML cannot hold NaN or infinity, so such a value is marked in a chart of its own."""
    if not math.isfinite(value):
        names, value = ("non-finite values", f"{join(*names)} is {spell(value)}"), 1
    return event("training_stats_scalar", names, step, time, value=value)


def scalars(row: hub.Metrics, like: str | None) -> Iterator[Json]:
    for key, value in row.values.items():
        yield scalar(split(key), value, row.step, row.time)
        if like and key in _TRANSFORMERS_SUMMARY and math.isfinite(value):
            yield scalar(("Summary", split(key)[1]), value, SINGLE_VALUE_STEP, row.time)


def system(sample: hub.System, began: float) -> Iterator[Json]:
    """The server knows these two titles, and does not take their seconds for the task's step."""
    for key, value in sample.values.items():
        title = ":monitor:gpu" if key.startswith("gpu/") else ":monitor:machine"
        yield scalar((title, key), value, max(0, int(sample.time - began)), sample.time)


def log(text: str, level: str, time: float) -> Json:
    return {"type": "log", "level": level, "msg": text.rstrip("\n"), "timestamp": int(time * 1000)}


def params(values: Json, section: str) -> Json:
    items = {}
    for key, value in values.items():
        name = rename(key, key.strip())
        text = json.dumps(value) if isinstance(value, list | dict) else str(value)
        items[name] = {"section": section, "name": name, "value": "" if value is None else text}
        if value is not None:
            items[name]["type"] = type(value).__name__
    return {"hyperparams": {section: items}}


def table(about: hub.Table, rows: Rows) -> Json:
    """A plot replaces another at its step, so appended rows get a series of their own."""

    def show(cell: Any) -> Any:  # Plotly would take links and other tags in a cell for markup.
        if isinstance(cell, int | float):
            return spell(cell)
        return html.escape(cell_text(cell), quote=False)

    title, series = split(about.key)
    cells = [[show(row[at]) for row in rows.rows] for at in range(len(rows.columns))]
    data = {
        "type": "table",
        "header": {"values": [[show(name)] for name in rows.columns], "align": "left"},
        "cells": {"values": cells, "align": "left"},
    }
    return _plot(about, (title, f"{series} +{about.offset}" if about.append else series), data)


def histogram(about: hub.Histogram) -> Json:
    bins = list(pairwise(about.edges))
    centres, widths = [a / 2 + b / 2 for a, b in bins], [spell(b - a) for a, b in bins]
    data = {"type": "bar", "x": centres, "y": about.counts, "width": widths}
    return _plot(about, split(about.key), data)


def _plot(about: hub.Table | hub.Histogram, names: tuple[str, str], data: Json) -> Json:
    figure = {"data": [data], "layout": {"title": html.escape(about.key, quote=False)}}
    return event("plot", names, about.step, about.time, plot_str=json.dumps(figure))
