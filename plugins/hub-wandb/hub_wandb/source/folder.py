"""The files that belong to one ``.wandb`` file."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import hub
from hub.plugins import within
from hub_wandb.source import parts, private
from hub_wandb.source.records import Entry, LoggedArtifact


class Folder:
    """A run's folder. No path or link that is found there leads out of it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.artifacts: dict[str, LoggedArtifact] = {}
        """By their client ids."""

    def has(self, name: str) -> bool:
        with contextlib.suppress(hub.SourceError):
            return bool(self.path(name))
        return False

    def path(self, name: str) -> Path:
        if not os.path.isfile(path := within(self._folder, f"files/{name}")):
            raise hub.SourceError(f"there is no file {name} in {self._folder / 'files'}")
        return path

    def in_artifact(self, artifact: str, name: str) -> Path:
        found = self.artifacts.get(artifact.rpartition("/")[2])
        if not (entry := found and found.entries and found.entries.get(name)):
            raise hub.SourceError(f"no artifact of the run has {name}")
        return self.content(name, entry)

    def content(self, name: str, entry: Entry) -> Path:
        """The SDK copies an artifact's files to folders of its own. Only the digest finds them."""
        candidates = []
        with contextlib.suppress(ValueError):
            candidates += private.kept_copies(entry)
        with contextlib.suppress(hub.SourceError):
            candidates.append(within(self._folder, entry.local_path))
        for path in candidates:
            is_file = os.path.isfile(path) and not path.is_symlink()
            if is_file and private.has_digest(path, entry.digest):
                return path
        raise hub.SourceError(
            f"{name} is neither in the run's folder nor among the SDK's copies. Import it from the"
            " server, or set WANDB_DATA_DIR and WANDB_CACHE_DIR as they were for the run"
        )

    def saved(self, time: float) -> Iterator[tuple[str, hub.SourceItem]]:
        """Each with its name. ``wandb.save`` makes links, which may lead anywhere."""
        top = self._folder / "files"
        for folder, folders, files in () if top.is_symlink() else os.walk(top):
            links = [name for name in folders if Path(folder, name).is_symlink()]
            for each in sorted(files + links):
                if not parts.is_saved(name := Path(folder, each).relative_to(top).as_posix()):
                    continue
                if self.has(name):
                    yield name, parts.saved(self, name, self.path(name).stat().st_size, time)
                else:
                    yield name, hub.LeftOut("saved files that are links out of the run's folder")
