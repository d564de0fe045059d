"""``StoredTask``: what a task on a server and an offline session have in common."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import hub
from hub_clearml.settings import Settings, long_enough
from hub_clearml.translation import Json


class StoredTask(ABC):
    """One task. Whatever a method was given is stored by the time that it returns."""

    id: str
    link: str

    @abstractmethod
    def open(self) -> None:
        """Create the task if need be, bring its labels up to date, and mark it as running."""

    @abstractmethod
    def apply_edits(self) -> None:
        """Give the task what ``hub rename`` and ``hub tag`` have changed. It need not be open."""

    @abstractmethod
    def add(self, events: list[Json]) -> None:
        """Store scalars, plots, samples or lines of the console, all of one type."""

    @abstractmethod
    def edit(self, fields: Json) -> None:
        """Merge these into the task's own fields."""

    @abstractmethod
    def upload(self, file: Path, key: str, *, is_output: bool = False) -> str:
        """Store a file, and return its URL. Artifacts and models are outputs."""

    @abstractmethod
    def close(self, status: hub.Status | None) -> None:
        """``None`` leaves the status as it is."""

    def add_artifact(self, about: hub.Artifact, name: str, file: Json) -> None:
        """``file`` has the ``type``, ``uri``, ``hash`` and ``content_size`` of the upload."""
        shown = about.metadata | ({"aliases": ", ".join(about.aliases)} if about.aliases else {})
        item = {"key": name, "mode": "output", "timestamp": int(about.time), **file}
        item["display_data"] = [[key, str(value)] for key, value in shown.items()]
        self.edit({"execution": {"artifacts": [item]}})

    def keep_checkpoints(self, count: int) -> None:  # noqa: B027
        """Remove the older ones of those that this object has stored, if the store can."""


def identity(run_id: str, settings: Settings) -> dict[str, str]:
    """The runtime properties by which a task is found. Unlike tags, a clone does not get them."""
    return {"hub_run_id": run_id, "hub_project": settings.project}


def labels(task: Json, run: hub.RunInfo, settings: Settings) -> Json:
    """The fields that bring a task up to date. What was changed only in ClearML stays."""
    runtime = task.get("runtime") or {}
    old = json.loads(runtime.get("hub_labels", "{}"))
    new: Json = {
        "name": long_enough(settings.name or run.name, "run"),
        "comment": run.notes or "",
        "tags": [*map(_tag, run.tags)] + [f"group: {run.group}"] * bool(run.group),
    }
    fields = {key: value for key, value in new.items() if value != old.get(key)}
    if "tags" in fields:
        fields["tags"] = sorted({*task.get("tags", ())} - {*old.get("tags", ())} | {*new["tags"]})
    marks = identity(run.id, settings) | {"hub_labels": json.dumps(new)}
    return fields | {"runtime": runtime | marks}


def edited(task: Json, edits: hub.Edits) -> Json:
    tags = {*task.get("tags", ()), *map(_tag, edits.added)} - {*map(_tag, edits.removed)}
    return {"tags": sorted(tags)} | ({"name": long_enough(edits.name, "run")} if edits.name else {})


def merged(old: Any, new: Any) -> Any:
    """Mappings are merged by their keys, and lists of artifacts by theirs."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: merged(old.get(key), value) for key, value in new.items()}
    if old and isinstance(new, list) and new and isinstance(new[0], dict):
        return list({item["key"]: item for item in (*old, *new)}.values())
    return new


def _tag(tag: str) -> str:
    return tag.replace("__$", "$")  # The server refuses its prefix for operators.
