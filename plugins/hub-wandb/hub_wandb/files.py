"""A script's artifacts and saved files, as hub's artifacts."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import hub


def log_artifact(
    run: hub.Run, given: Any, name: str | None, type: str | None, aliases: Iterable[str] | None
) -> None:
    """Call it before the SDK, which deletes its copies of the files once they are uploaded."""
    if isinstance(given, str | os.PathLike):
        if os.path.exists(given):  # Otherwise it is a URL, or the SDK will refuse it.
            run.log_artifact(given, name=name, kind=type or "file", aliases=aliases or ())
        return
    entries = given.manifest.entries
    references = {path: entry.ref for path, entry in entries.items() if entry.ref}
    with tempfile.TemporaryDirectory() as folder:
        for path, entry in entries.items():
            target = Path(os.path.normpath(Path(folder, path)))
            if entry.local_path and target.is_relative_to(folder):
                target.parent.mkdir(parents=True, exist_ok=True)
                _link(entry.local_path, target)
        metadata = {**given.metadata, **({"references": references} if references else {})}
        run.log_artifact(
            folder, name=given.name, kind=given.type, aliases=aliases or (), metadata=metadata
        )


def is_users(artifact: Any) -> bool:
    """False of those in which the SDK keeps tables and jobs, and of any that is logged already."""
    if isinstance(artifact, str | os.PathLike):
        return True
    is_sdks = artifact.type in ("run_table", "job") or artifact.type.startswith("wandb-")
    return not is_sdks and artifact.is_draft()


class SavedFiles:
    """The files that ``save`` was given. W&B uploads most again when they change."""

    def __init__(self) -> None:
        self._watched: dict[Path, str] = {}
        self._logged: dict[Path, tuple[int, int]] = {}

    def add(
        self, glob_str: Any, base_path: Any = None, policy: str = "live", glob: bool = True
    ) -> Iterator[tuple[Path, str]]:
        """Takes the arguments of ``save``. Gives the files to log now, each with its name."""
        pattern = Path(os.fsdecode(glob_str))
        base = Path(base_path or (pattern.parent.parent if pattern.is_absolute() else "."))
        found = {
            path: Path(os.path.relpath(path, base)).as_posix()
            for path in (_matches(pattern) if glob else [pattern.absolute()])
        }
        if policy != "now":
            self._watched |= found
        return self._changed({} if policy == "end" else found)

    def at_end(self) -> Iterator[tuple[Path, str]]:
        return self._changed(self._watched)

    def _changed(self, files: dict[Path, str]) -> Iterator[tuple[Path, str]]:
        for path, name in files.items():
            if path.is_file():
                version = path.stat().st_size, path.stat().st_mtime_ns
                if self._logged.get(path) != version:
                    self._logged[path] = version
                    yield path, name


def _matches(pattern: Path) -> list[Path]:
    return [Path(path).absolute() for path in sorted(glob.glob(str(pattern)))]


def _link(source: str, target: Path) -> None:
    try:
        os.link(os.path.realpath(source), target)
    except OSError:  # Another file system.
        shutil.copyfile(source, target)
