"""The checkpoints of one training: where they lie, which stay, and which is the latest.

    log_dir/checkpoints/RUN/checkpoint-STEP.pt
    log_dir/checkpoints/latest                    the path of the newest, from here

With a folder for each training, a fresh start deletes nothing of an earlier one.
"""

import re
import shutil
from itertools import count
from pathlib import Path
from typing import Any

from hub.plugins import file_name, is_url, names_in, write_whole
from hub_torch import checkpoint_file
from hub_torch.checkpoint_file import DRAFT, Checkpoint
from hub_torch.errors import CheckpointError
from hub_torch.ranks import Ranks

_FOLDER = "checkpoints"
_LATEST = "latest"


def find_latest(folder: Path) -> Path | None:
    """The newest checkpoint of a ``log_dir``, or of any folder below it that holds some."""
    for pointer in (folder / _FOLDER / _LATEST, folder / _LATEST):
        if _exists(pointer) and not pointer.is_dir():
            return pointer.parent / pointer.read_bytes().decode(errors="replace").strip()
    steps = {
        int(match[1]): folder / name
        for name in names_in(folder)
        if (match := re.fullmatch(r"checkpoint-([0-9]+)\.pt", name))
    }
    return steps[max(steps)] if steps else None


def locate(path: Path) -> Path:
    found = path if path.is_file() else find_latest(path)
    if found is None:
        raise CheckpointError(
            f"There is no checkpoint at {path}. Give a checkpoint's file or a training's log_dir;"
            " resume_from='latest' starts afresh if there is none yet."
        )
    return found


class Checkpoints:
    """Methods are collective. Rank 0 alone touches the disk."""

    def __init__(self, log_dir: Path, most: int | None, ranks: Ranks) -> None:
        self._root = log_dir / _FOLDER
        self._most = most
        self._ranks = ranks
        self._run = self._name = ""
        self._steps: list[int] = []
        self._source: Path | None = None

    def resume(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.state["checkpoints"]
        self._run, self._name, self._steps = state["run"], Path(state["name"]).name, state["steps"]
        self._source = checkpoint.path

    def prepare(self, run: str, best_step: int | None) -> None:
        """Make the folder now: an unwritable one should not cost an epoch."""
        self._run, self._name = self._ranks.on_first(lambda: (run, self._prepare(run, best_step)))

    def save(self, step: int, state: dict[str, Any], best_step: int | None) -> Path:
        path, steps = self._path(step), [*self._steps, step]
        recent = steps[-self._most :] if self._most else steps
        self._steps = [each for each in steps if each in recent or each == best_step]

        def write() -> None:
            # It lists the surplus too, so that a resume deletes what a kill has left.
            own = {"run": self._run, "name": self._name, "steps": steps}
            checkpoint_file.write(path, state | {"checkpoints": own})
            with write_whole(self._root / _LATEST, draft=DRAFT) as pointer:
                pointer.write(f"{self._name}/{path.name}\n".encode())
            for surplus in {*steps} - {*self._steps}:
                self._path(surplus).unlink(missing_ok=True)

        self._ranks.on_first(write)
        return path

    def find(self, step: int | None) -> Path | None:
        """The checkpoint of a step, if it is there."""
        if step is None or step not in self._steps:
            return None
        places = [self._path(step)]
        if self._source:  # Nothing may have been saved since the resume.
            places.append(self._source.with_name(_file(step)))
        return self._ranks.on_first(lambda: next(filter(_exists, places), None))

    def _path(self, step: int) -> Path:
        return self._root / self._name / _file(step)

    def _prepare(self, run: str, best_step: int | None) -> str:
        # A checkpoint that starts another run leaves its own run's folder alone. And one run,
        # opened by the user, may hold several trainings.
        names = (file_name(f"{run}-{number}" if number > 1 else run) for number in count(1))
        try:
            if run != self._run or not self._name:
                self._name = next(name for name in names if not _exists(self._root / name))
            _make_folder(self._root / self._name)
            if self._source and best_step is not None:
                _bring(self._source.with_name(_file(best_step)), self._path(best_step))
        except OSError as error:
            raise CheckpointError(
                f"Cannot keep checkpoints in {self._root}: {error.strerror or error}."
                " Choose another log_dir, or pass save_checkpoint=False."
            ) from error
        return self._name


def _file(step: int) -> str:
    return f"checkpoint-{step}.pt"


def _bring(source: Path, target: Path) -> None:
    """The best checkpoint follows a training that is resumed into another folder."""
    if _exists(source) and not _exists(target):
        with source.open("rb") as original, write_whole(target, draft=DRAFT) as file:
            shutil.copyfileobj(original, file)


def _make_folder(folder: Path) -> None:
    if is_url(folder):  # An object store has a folder only while it holds something.
        with write_whole(folder / ".keep"):
            pass
    else:
        folder.mkdir(parents=True, exist_ok=True)


def _exists(path: Path) -> bool:
    """A store's outage must raise, or ``resume_from="latest"`` would start afresh."""
    return path.name in names_in(path.parent)
