"""What ClearML keeps as files: debug samples, artifacts and models."""

import hashlib
import tempfile
from pathlib import Path

import hub
from hub.plugins import file_name, temporary_file, write_zip
from hub_clearml import translation
from hub_clearml.task import StoredTask

Sample = hub.Text | hub.Image | hub.Audio | hub.Video | hub.Html | hub.Table


def add_sample(task: StoredTask, about: Sample, file: Path, label: str = "") -> None:
    """The UI shows a debug sample by its suffix. ``label`` goes after the series' name."""
    title, series = translation.split(about.key)
    key = _key(task, f"metrics/{file_name(about.key)}/{about.step}", file)
    place = {"key": key, "url": task.upload(file, key)}
    names = title, series + label
    task.add([translation.event("training_debug_image", names, about.step, about.time, **place)])
    if caption := getattr(about, "caption", None) if not label else None:
        add_text(task, about, caption, label=" (caption)")


def add_text(
    task: StoredTask, about: Sample, text: str, suffix: str = ".txt", label: str = ""
) -> None:
    with temporary_file(f"text{suffix}", text.encode()) as file:
        add_sample(task, about, file, label)


def add_artifact(task: StoredTask, about: hub.Artifact, path: Path, run_dir: str) -> None:
    """A folder becomes a zip file, which ``get_local_copy`` unpacks."""
    name = next((each for each in about.aliases if each.startswith("checkpoint-")), about.name)
    if not path.is_dir():
        return _add_file(task, about, name, path, "custom")
    # Not in the system's temporary folder, which is often too small for a model.
    with tempfile.TemporaryDirectory(dir=run_dir) as scratch:
        with (archive := Path(scratch, f"{file_name(name)}.zip")).open("wb") as file:
            write_zip(path, file)
        return _add_file(task, about, name, archive, "archive")


def _add_file(task: StoredTask, about: hub.Artifact, name: str, file: Path, type: str) -> None:
    digest = _digest(file)
    uri = task.upload(
        file, _key(task, f"artifacts/{file_name(name)}", file, digest), is_output=True
    )
    stored = {"type": type, "uri": uri, "hash": digest, "content_size": file.stat().st_size}
    task.add_artifact(about, name, stored)


def _key(task: StoredTask, folder: str, file: Path, digest: str | None = None) -> str:
    """A repeat replaces itself, and nothing else. The import puts its new id after the dot."""
    name = file_name(file.stem) + (f".{file_name(file.suffix[1:])}" if file.suffix else "")
    return f"hub.{task.id}/{folder}/{(digest or _digest(file))[:16]}/{name}"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
