"""hub's events as Comet's messages, in the form that they have in its offline archives."""

import io
import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise, repeat, takewhile
from operator import mul
from pathlib import Path
from typing import Any, NamedTuple

import hub
from hub.plugins import (
    cell_text,
    files_in,
    mask_text,
    read_table,
    rename,
    table_html,
    to_json,
)
from hub_comet.settings import digest

_KEY_LENGTH, _VALUE_LENGTH = 100, 1_000
_SYSTEM = {
    r"cpu/percent": ("cpu.percent.avg", 1),
    r"memory/percent": ("ram.percent.used", 1),
    r"memory/used_gib": ("ram.used", 2**30),
    r"disk/percent": ("disk.root.percent.used", 1),
    r"disk/used_gib": ("disk.root.used", 2**30),
    r"disk/read_mib_per_s": ("disk.read_bps", 2**20),
    r"disk/written_mib_per_s": ("disk.write_bps", 2**20),
    r"network/received_mib_per_s": ("network.receive_bps", 2**20),
    r"network/sent_mib_per_s": ("network.send_bps", 2**20),
    r"gpu/(\d+)/percent": (r"gpu.\1.gpu_utilization", 1),
    r"gpu/(\d+)/memory_gib": (r"gpu.\1.used_memory", 2**30),
    r"gpu/(\d+)/power_watts": (r"gpu.\1.power_usage", 1_000),
    r"gpu/(\d+)/celsius": (r"gpu.\1.temperature", 1),
}
"""The names and units that Comet's System Metrics tab looks for."""
_BINS = {"start": 1e-12, "stop": 1e20, "step": 1.1, "offset": 0}
"""Every histogram of Comet's has the same bins, each a tenth wider than the one before."""


class Message(NamedTuple):
    type: str
    payload: dict[str, Any]
    file: Path | bytes | None = None


def milliseconds(time: float) -> int:
    return round(time * 1000)


def name_of(key: str) -> str:
    """The SDK would cut a long name, and so join curves whose names begin alike."""
    return rename(key, re.sub(r"[\x00-\x1f]", "_", key), _KEY_LENGTH)


def for_experiment(message: Message, key: str) -> Message:
    """A run may go to two experiments, and ids are unique in the whole service."""
    query = message.payload.get("additional_params") or {}
    for name in query.keys() & {"assetId", "imageId"}:
        query[name] = digest(query[name], key)
    return message


def other(key: str, value: object) -> Message:
    return Message("log_other", {"key": name_of(key), "value": _cut(str(value))})


def metrics(batch: Sequence[hub.Metrics]) -> Iterator[Message]:
    for row in batch:
        epoch = row.values.get("train/epoch", row.values.get("epoch", math.nan))
        for key, value in row.values.items():
            yield _metric(key, value, row.time, row.step, epoch if math.isfinite(epoch) else None)


def system(sample: hub.System) -> Iterator[Message]:
    for key, value in sample.values.items():
        known = (
            (m.expand(to), by) for p, (to, by) in _SYSTEM.items() if (m := re.fullmatch(p, key))
        )
        name, factor = next(known, (key.replace("/", "."), 1))
        yield _metric(f"sys.{name}", value * factor, sample.time)


def params(event: hub.Params) -> Iterator[Message]:
    for key, value in event.values.items():
        value = to_json(value) if isinstance(value, list | dict) else value
        if isinstance(value, str) and len(value) > _VALUE_LENGTH:
            yield asset(event, f"params/{name_of(key)}.txt", value.encode())
            value = _cut(value)
        param = {"paramName": name_of(key), "paramValue": value, "step": None, "source": "manual"}
        yield Message("parameter_msg", {"param": param, **_when(event.time)})


def asset(
    event: hub.Event,
    name: str,
    file: Path | bytes,
    kind: str = "asset",
    metadata: Mapping[str, Any] | None = None,
    **more: str,
) -> Message:
    """Its id comes from the event, so that the server can tell an upload that is repeated."""
    id = digest(event.segment.partition("+")[0], event.offset, event.time, name)
    extension = (file if isinstance(file, Path) else Path(name)).suffix[1:]
    query = {"step": getattr(event, "step", None), "context": None, "overwrite": False, **more}
    if kind == "visualization":
        query |= {"imageId": id, "figName": name}
    else:
        query |= {"assetId": id, "fileName": name, "extension": extension or None}
        query |= {} if kind == "asset" else {"type": kind}
    known = {key: value for key, value in (metadata or {}).items() if value is not None}
    payload = {"upload_type": kind, "additional_params": query, "metadata": known}
    return Message("file_upload", payload | _when(event.time), file)


def media(event: hub.Image | hub.Audio | hub.Video, path: Path, kind: str) -> Message:
    return asset(event, name_of(event.key), path, kind, {"caption": event.caption})


def text(event: hub.Event, value: str, **metadata: str) -> Message:
    """Comet's texts have no names."""
    return asset(event, "auto-generated-in-the-backend", value.encode(), "text-sample", metadata)


def table(event: hub.Table, path: Path) -> Iterator[Message]:
    import csv

    table, buffer = read_table(path), io.StringIO()
    csv.writer(buffer).writerows([table.columns, *(map(cell_text, row) for row in table.rows)])
    name, metadata = name_of(event.key), {"append": event.append, "time": event.time}
    yield asset(event, f"{name}.csv", buffer.getvalue().encode(), "dataframe", metadata)
    if table.has_images():
        yield asset(event, f"{name}.html", table_html(table).encode(), "asset", metadata)


def page(event: hub.Html, path: Path) -> Message:
    """An experiment has one page, so each of hub's gets a frame on it."""
    import html

    markup = html.escape(path.read_text("utf-8", "replace"))
    frame = f'<iframe sandbox="allow-scripts" width="100%" height="500" srcdoc="{markup}"></iframe>'
    return Message("html", {"html": f"<h3>{html.escape(event.key)}, step {event.step}</h3>{frame}"})


def histogram(event: hub.Histogram) -> Message:
    """Each count goes to the bin that holds the middle of its own."""
    widening = accumulate(repeat(_BINS["step"]), mul, initial=_BINS["start"])
    above = list(takewhile(lambda edge: edge <= _BINS["stop"], widening))
    edges, counts = [*(-edge for edge in reversed(above)), 0, *above], Counter[int]()
    for (low, high), count in zip(pairwise(event.edges), event.counts, strict=True):
        counts[bisect_right(edges, min(max(low / 2 + high / 2, event.min), event.max))] += count
    data = {"version": 2, "index_values": sorted((+counts).items()), "values": None, **_BINS}
    return asset(event, name_of(event.key), to_json(data).encode(), "histogram3d")


def artifact(event: hub.Artifact, path: Path) -> Iterator[Message]:
    """A model is one that Comet's registry can take. Anything else is an asset."""
    metadata = event.metadata | {"aliases": event.aliases or None}
    for file in files_in(path):
        within = file.relative_to(path).as_posix() if file != path else None
        if event.kind == "model":
            group = name_of(event.name)
            yield asset(
                event, within or file.name, file, "model-element", metadata, groupingName=group
            )
        else:
            name = f"{event.name}/{within}" if within else event.name
            yield asset(event, name, file, "asset", metadata)


def alert(event: hub.Alert) -> Iterator[Message]:
    """Comet does not keep a notification, so it is a text too."""
    yield text(event, f"{event.title}\n{event.text}".strip(), key="alert", level=event.level)
    more = {"text": event.text} if event.text else {}
    yield Message(
        "notification", {"title": event.title, "status": event.level, "additional_data": more}
    )


def console(event: hub.Console) -> Message:
    payload = {"output": event.text, "stderr": event.stream == "stderr", **_when(event.time)}
    return Message("standard_output", payload)


def git(event: hub.Git) -> Iterator[Message]:
    known = {"parent": event.commit, "branch": event.branch, "origin": event.remote}
    yield Message("git_metadata", {"git_metadata": {"user": None, "root": None, **known}})
    if event.dirty is not None:
        yield other("git/dirty", event.dirty)


def diff(event: hub.Diff, path: Path) -> Message:
    import zipfile

    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("git_diff.patch"), path.read_bytes(), zipfile.ZIP_DEFLATED)
    payload = {"upload_type": "git-patch", "additional_params": None, "metadata": None}
    return Message("file_upload", payload | _when(event.time), buffer.getvalue())


def versions(event: hub.Versions) -> Iterator[Message]:
    packages = [f"{name}=={version}" for name, version in event.packages.items()]
    yield Message("installed_packages", {"installed_packages": packages})
    yield from (other("python", event.python), other("platform", event.platform))


def arguments(start: hub.events.Start) -> Iterator[Message]:
    """The command line as params, named as the SDK names them."""
    words, name = start.command[2:], None
    values: dict[str, Any] = {}
    for word in words:
        if "=" in word:
            key, _, value = word.partition("=")
            values[key.lstrip("-")] = value
        elif word.startswith("-") and not re.match(r"-[\d.]", word):
            values[name := word.lstrip("-")] = True
        elif name:
            values[name], name = word, None
        else:
            values = {f"run_arg_{index}": word for index, word in enumerate(words)}
            break
    values.pop("", None)
    return params(hub.Params(time=start.time, values=values))


def script(start: hub.events.Start) -> Iterator[Message]:
    """What the Code tab shows."""
    name = next((word for word in start.command if word.endswith(".py")), None)
    if name and (path := Path(start.cwd, name)).is_file():
        code = mask_text(path.read_text("utf-8", "replace")).encode()
        yield asset(start, name, code, "source_code", {"source_code_type": "experiment_creation"})


def _metric(
    key: str, value: float, time: float, step: int | None = None, epoch: float | None = None
) -> Message:
    metric = {"metricName": name_of(key), "metricValue": value, "step": step, "epoch": epoch}
    return Message("metric_msg", {"metric": metric, **_when(time)})


def _when(time: float) -> dict[str, int]:
    return {"local_timestamp": milliseconds(time)}


def _cut(value: str) -> str:
    return value if len(value) <= _VALUE_LENGTH else value[: _VALUE_LENGTH - 3] + "..."
