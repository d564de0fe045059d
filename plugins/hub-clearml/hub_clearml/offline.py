"""A task as an offline session, which ``Task.import_offline_session`` sends to a server.

The SDK's own writer cannot continue a session, keep an event's time or say what is on the disk.
"""

import hashlib
import json
import mmap
import shutil
from pathlib import Path

import hub
from hub.plugins import append_durably, atomic_write, file_name, write_zip, writing
from hub_clearml.settings import Settings
from hub_clearml.task import StoredTask, edited, identity, labels, merged
from hub_clearml.translation import Json

_STATUSES = {"finished": "completed", "failed": "failed", "killed": "stopped"}
_TASK, _OWN = "task.json", "hub.json"
"""An SDK that has the session open overwrites the first, so hub's fields are in the second too."""
_OPTION = "CLEARML_CACHE_DIR"


class OfflineTask(StoredTask):
    """One session for all attempts of a run."""

    def __init__(self, run: hub.RunInfo, settings: Settings) -> None:
        digest = hashlib.sha256(json.dumps(identity(run.id, settings)).encode()).hexdigest()
        self.id = settings.task_id or f"offline-{digest[:32]}"
        self._folder = Path(settings.store, file_name(self.id))
        self._run, self._settings, self.link = run, settings, str(self._folder)

    def open(self) -> None:
        run, settings, folder = self._run, self._settings, self._folder
        if settings.task_id:
            if not (folder / _TASK).exists():
                raise hub.StopError(f"there is no offline session {folder}. Check task_id")
            return
        with writing(folder, _OPTION):
            folder.mkdir(parents=True, exist_ok=True)
            for path in folder.glob("*.jsonl"):
                _cut_torn_line(path)
            task = _read(folder / _TASK) or {
                "id": self.id,
                "type": "training",
                "project_name": settings.project,
                "system_tags": ["development"],
                "execution": {"artifacts": []},
                "output": {},
                "offline_folder": folder.as_posix(),
            }
            _write(folder / _TASK, task := task | labels(task, run, settings))
        self.edit({"runtime": task["runtime"], "status": "in_progress"})

    def apply_edits(self) -> None:
        with writing(self._folder, _OPTION):
            if task := _read(self._folder / _TASK):
                _write(self._folder / _TASK, task | edited(task, self._run.edits))
                if task.get("status") != "in_progress":
                    self.close(None)

    def add(self, events: list[Json]) -> None:
        name = "log.jsonl" if events[0]["type"] == "log" else "metrics.jsonl"
        line = json.dumps([event | {"task": self.id} for event in events])
        with writing(self._folder, _OPTION), open(self._folder / name, "ab", buffering=0) as file:
            append_durably(file, f"{line}\n".encode())

    def edit(self, fields: Json) -> None:
        with writing(self._folder, _OPTION):
            _write(self._folder / _OWN, merged(_read(self._folder / _OWN), fields))
            if "offline_output_models" not in _read(self._folder / _TASK):  # Only an SDK writes it.
                restore_fields(self._folder)

    def upload(self, file: Path, key: str, *, is_output: bool = False) -> str:
        target = self._folder / "data" / key
        with writing(target, _OPTION):
            target.parent.mkdir(parents=True, exist_ok=True)
            with file.open("rb") as source, atomic_write(target) as copy:
                shutil.copyfileobj(source, copy)
        return target.as_posix()

    def close(self, status: hub.Status | None) -> None:
        if status:
            self.edit({"status": _STATUSES[status]})
        with writing(self._folder, _OPTION):
            restore_fields(self._folder)
            with atomic_write(Path(f"{self._folder}.zip")) as file:
                write_zip(self._folder, file)


def restore_fields(folder: Path) -> None:
    if own := _read(folder / _OWN):
        _write(folder / _TASK, merged(_read(folder / _TASK), own))


def _read(path: Path) -> Json:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise hub.RetryError(f"{path} is being written, or is damaged") from error


def _write(path: Path, data: Json) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(data).encode())


def _cut_torn_line(path: Path) -> None:
    """After a kill in mid-write, the next line would be glued to it, and lost to the import."""
    with path.open("r+b") as file:
        if size := path.stat().st_size:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view:
                end = view.rfind(b"\n") + 1
            if end < size:
                file.truncate(end)
