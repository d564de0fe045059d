"""The names of a run's event files. Readers take a folder's files in the order of their names."""

import hashlib
import os
import re
import time
from pathlib import Path

from hub.plugins import LogFolder, names_in, writing

WRITER = "hub, run "
"""With the run's id, what a file's first record calls its writer."""
_START = "events.out.tfevents."
_STAMP = re.compile(r"events\.out\.tfevents\.(\d{10})\.")


class Settings(LogFolder):
    yields: bool = False
    """The script's own writer is open in the folder, and its file stays the last."""


class FileNames:
    """Tells one run's files from the others in its folder, and names new ones.

    TensorBoard's Python loader, unlike its default one, follows only the last file as it grows.
    """

    def __init__(self, run_id: str, folder: Path, settings: Settings) -> None:
        self._folder, self._shared, self._yields = folder, settings.shared, settings.yields
        self._mark = hashlib.sha256(run_id.encode()).hexdigest()[:8]
        writer = rf"-?{self._mark}\w*" if self._shared else r"\w+"
        self._own = re.compile(rf"{_STAMP.pattern}{writer}\.hub")

    def own(self) -> list[str]:
        return [name for name in self._all() if self._own.fullmatch(name)]

    def others(self) -> list[str]:
        return [name for name in self._all() if not self._own.fullmatch(name)]

    def new(self) -> str:
        """A name that sorts after the run's others, even if another machine's clock ran ahead."""
        own = self.own()
        end = f"{self._mark}_{len(own):05d}{os.urandom(4).hex()}.hub"
        # A dash sorts before the name of the script's host.
        name = f"{_START}{max(map(_stamp, self.others()), default=0):010d}.-{end}"
        if self._yields and name > max(own, default=""):
            return name
        stamp = max([int(time.time()), *(_stamp(name) + 1 for name in self._all())])
        return f"{_START}{stamp:010d}.{end}"

    def is_overtaken(self, name: str) -> bool:
        """Whether a later writer's file, such as a native one's, keeps this from being followed."""
        return not self._yields and max(self.others(), default="") > name

    def front(self, current: str) -> str:
        """A name that sorts before the run's other files, and after those of earlier runs."""
        if not self._shared:
            return f"{_START}0000000000.hparams.hub"
        first = min([current, *self.own()])
        return re.sub(r"_\w+\.hub$", ".hub", first)

    def _all(self) -> list[str]:
        with writing(self._folder, "log_dir"):
            return [name for name in names_in(self._folder) if "tfevents" in name]


def _stamp(name: str) -> int:
    return int(match[1]) if (match := _STAMP.match(name)) else 0
