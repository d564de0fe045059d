"""What a run records by itself, as MLflow's system metrics, tags and files."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import hub
from hub_mlflow.artifacts import ArtifactStore
from hub_mlflow.translation import is_system_metric

CONSOLE_FILE_BYTES = 64_000
_GIB, _MIB = 2**30 / 1e6, 2**20 / 1e6
"""In MLflow's megabytes."""
_FIGURES = {
    "cpu/percent": ("cpu_utilization_percentage", 1),
    "memory/used_gib": ("system_memory_usage_megabytes", _GIB),
    "memory/percent": ("system_memory_usage_percentage", 1),
    "disk/free_gib": ("disk_available_megabytes", _GIB),
    "disk/used_gib": ("disk_usage_megabytes", _GIB),
    "disk/percent": ("disk_usage_percentage", 1),
    "gpu/N/percent": ("gpu_N_utilization_percentage", 1),
    "gpu/N/memory_gib": ("gpu_N_memory_usage_megabytes", _GIB),
    "gpu/N/memory_percent": ("gpu_N_memory_usage_percentage", 1),
    "gpu/N/power_watts": ("gpu_N_power_usage_watts", 1),
}
_TOTALS = {
    "network/received_mib_per_s": "network_receive_megabytes",
    "network/sent_mib_per_s": "network_transmit_megabytes",
}
_FROM_FIGURES = {name: (figure, factor) for figure, (name, factor) in _FIGURES.items()}
_NAME = re.compile(r"system/(?P<node>.+/)?(?P<name>(gpu_(?P<gpu>\d+)_)?.+)", re.DOTALL)
_OWN_NAME = re.compile(r"(process|disk|gpu_\d+)_(\w+_(percent|gib|mib_per_s)|celsius)")
GIT_TAGS = {
    field: f"mlflow.source.git.{'repoURL' if field == 'remote' else field}"
    for field in ("commit", "branch", "remote", "dirty")
}
_KEY = re.compile(r"(?P<node>(rank|node)_\d+/)?(?P<figure>(gpu/(?P<gpu>\d+)/)?.*)", re.DOTALL)
_LONGEST_PAUSE_SECONDS = 120
"""Between two samples of one attempt."""


def system_metrics(
    system: hub.System, totals: dict[str, Any], node_id: str | None
) -> dict[str, float]:
    """Under MLflow's names. It has totals for hub's rates: ``totals`` has each, with its time."""
    metrics = {}
    for key, value in system.values.items():
        parts = _KEY.fullmatch(key)
        assert parts is not None
        figure, gpu = parts["figure"], parts["gpu"] or "N"
        if name := _TOTALS.get(figure):
            total, time = totals.get(key, (0, system.time))
            if 0 < (seconds := system.time - time) < _LONGEST_PAUSE_SECONDS:
                total += value * _MIB * seconds
            totals[key], value = (total, system.time), total
        else:
            general = figure.replace(f"/{gpu}/", "/N/")
            name, factor = _FIGURES.get(general, (figure.replace("/", "_"), 1))
            name, value = name.replace("_N_", f"_{gpu}_"), value * factor
        node = parts["node"] or (f"{node_id}/" if node_id else "")
        metrics[f"system/{node}{name}"] = round(value, 3)
    return metrics


def is_rate(key: str) -> bool:
    """Whether MLflow has a total in this figure's place."""
    return key.endswith(tuple(_TOTALS))


def from_system_metric(key: str, value: float) -> tuple[str, float] | None:
    """Under hub's name, if it is a figure of the machine's. Totals stay totals."""
    parts = _NAME.fullmatch(key)
    if not (parts and (is_system_metric(key) or _OWN_NAME.fullmatch(parts["name"]))):
        return None
    name, gpu = parts["name"], parts["gpu"]
    general = name.replace(f"_{gpu}_", "_N_")
    figure, factor = _FROM_FIGURES.get(general, (name.replace("_", "/", 2 if gpu else 1), 1))
    return (parts["node"] or "") + figure.replace("/N/", f"/{gpu}/"), round(value / factor, 5)


def git_tags(git: hub.Git) -> dict[str, str]:
    tags = {"commit": git.commit, "branch": git.branch, "remote": git.remote}
    tags["dirty"] = "true" if git.dirty else None
    return {GIT_TAGS[field]: value for field, value in tags.items() if value}


def from_git_tags(tags: Mapping[str, str]) -> hub.Git | None:
    commit, branch, remote, dirty = map(tags.get, GIT_TAGS.values())
    if not commit:
        return None
    is_dirty = str(dirty).lower() == "true"
    return hub.Git(time=0, commit=commit, branch=branch, remote=remote, dirty=is_dirty)


def requirements(versions: hub.Versions) -> bytes:
    lines = [f"# Python {versions.python} on {versions.platform}"]
    lines += [f"{name}=={version}" for name, version in versions.packages.items()]
    return "\n".join([*lines, ""]).encode()


def from_requirements(text: str, time: float) -> hub.Versions:
    first, *lines = text.split("\n")
    python, _, platform = first.removeprefix("# Python ").partition(" on ")
    packages = dict(line.partition("==")[::2] for line in lines if line)
    return hub.Versions(time=time, python=python, platform=platform, packages=packages)


def from_traceback(text: str, time: float, rank: int) -> hub.Traceback:
    """The exception follows the last frame."""
    last = re.split(r'(?m)^  File ".*\n(?:  .*\n)*', text)[-1]
    kind, _, message = last.strip().partition(": ")
    return hub.Traceback(time=time, type=kind, message=message, text=text, rank=rank)


def from_console(text: str, time: float) -> Iterator[hub.Console]:
    """Line by line, so that a file that has grown adds only its new ones. It has both streams."""
    for line in text.removesuffix("\n").split("\n"):
        yield hub.Console(time=time, stream="stdout", text=f"{line}\n")


def log_path(name: str, time: float, suffix: str) -> str:
    """Each attempt has its own, and a repeated upload the same."""
    return f"logs/{name}-{datetime.fromtimestamp(time, UTC):%Y%m%d-%H%M%S.%f}{suffix}"


class ConsoleFiles:
    """A store cannot append, so the console is in small files, and only the last is sent again."""

    def __init__(self, files: ArtifactStore) -> None:
        self._files = files
        self._path, self._text = "", b""

    def add(self, console: hub.Console) -> None:
        path, text = self._path, self._text + (new := console.text.encode())
        if not (path and self._files.overwrites) or len(text) > CONSOLE_FILE_BYTES:
            # The offset tells apart lines of one moment.
            path, text = log_path("console", console.time, f"-{console.offset:09}.log"), new
        self._files.put_files({path: text})
        self._path, self._text = path, text
