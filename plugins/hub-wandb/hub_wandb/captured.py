"""What a run records by itself, in the places where the SDK keeps its own record of it."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hub
from hub_wandb import account, private
from hub_wandb.settings import Settings

SYSTEM_KEYS = {
    "memory/percent": ("memory_percent", 1),
    "process/memory_gib": ("proc.memory.rssMB", 1024),
    "gpu/percent": ("gpu.gpu", 1),
    "gpu/memory_percent": ("gpu.memoryAllocated", 1),
    "gpu/memory_gib": ("gpu.memoryAllocatedBytes", 2**30),
    "gpu/power_watts": ("gpu.powerWatts", 1),
    "gpu/celsius": ("gpu.temp", 1),
}
"""Figures that W&B has a chart for, each with its name there and the factor to its unit."""
_STDERR_KEPT = 20_000


def unasked(settings: Settings) -> list[str]:
    """The parts that the SDK would have recorded, had the script opened the run."""

    def value(name: str, default: bool = False) -> str:
        legacy = account.setting(name[1:]) if name.startswith("x_") else None
        return str(settings.sdk.get(name, account.setting(name) or legacy or default)).lower()

    def is_on(name: str, *, default: bool = False) -> bool:
        return value(name, default) in ("true", "t", "yes", "y", "on", "1")

    console, machine = value("console") != "off", not is_on("x_disable_machine_info")
    git = machine and not is_on("disable_git")
    parts = {
        "system": machine and not is_on("x_disable_stats"),
        "console": console,
        "traceback": console,
        "git": git,
        "versions": is_on("x_save_requirements", default=True),
    }
    return [part for part, recorded in parts.items() if recorded]


def gets_console(run: hub.RunInfo, settings: Settings) -> bool:
    """Whether hub sends this attempt's console to W&B."""
    choice = run.start.capture.get("console", True)
    if isinstance(choice, bool):
        return choice and "console" in unasked(settings)
    return "all" in choice or "wandb" in choice


class Writer:
    """Writes each part, unless the SDK of the ``current`` run has recorded it by itself."""

    def __init__(self, current: Callable[[], Any], state: dict[str, Any]) -> None:
        self._current = current
        self._recorded = private.records_by_itself(current().settings)
        self._watched: list[list[float]] = state.setdefault("watched", [])
        """The stretches of time that the SDK's monitor has covered, here or in earlier couriers."""
        if "system" in self._recorded:
            self._watched.append([time.time(), time.time()])
        self._stderr = ""

    def system(self, system: hub.System) -> None:
        if "system" in self._recorded:
            self._watched[-1][1] = time.time()
        if not any(start <= system.time <= end for start, end in self._watched):
            values = dict(_system_item(key, value) for key, value in system.values.items())
            private.log_system(self._current(), values, system.time)

    def console(self, console: hub.Console) -> None:
        if "console" not in self._recorded:
            self._current().write_logs(console.text)
        if console.stream == "stderr":
            self._stderr = (self._stderr + console.text)[-_STDERR_KEPT:]

    def traceback(self, traceback: hub.Traceback) -> None:
        if traceback.text.strip()[-200:] not in self._stderr:  # Python may have printed it.
            self._current().write_logs(traceback.text)

    def git(self, git: hub.Git) -> None:
        if (native := self._current()).settings.git_commit != git.commit:
            private.log_git(native, git.commit, git.remote)

    def diff(self, path: Path) -> None:
        if "diff" not in self._recorded:
            self._save("diff.patch", path.read_bytes())

    def versions(self, versions: hub.Versions) -> None:
        if "versions" not in self._recorded:
            lines = (f"{name}=={version}\n" for name, version in versions.packages.items())
            self._save("requirements.txt", "".join(lines).encode())

    def _save(self, name: str, data: bytes) -> None:
        native = self._current()
        Path(native.dir, name).write_bytes(data)
        native.save(Path(native.dir, name), base_path=native.dir, policy="now", glob=False)


def _system_item(key: str, value: float) -> tuple[str, float]:
    index = re.match(r"gpu(/\d+)/", key)
    name, factor = SYSTEM_KEYS.get(key.replace(index[1], "", 1) if index else key, (key, 1))
    if index and name != key:
        name = name.replace("gpu", f"gpu{index[1]}", 1)
    return name.replace("/", "."), value * factor
