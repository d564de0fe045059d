"""The names of a run's event files. Readers take a folder's files in the order of their names."""

import hashlib
import os
import re
import time
from pathlib import Path

from hub.plugins import names_in, writing

_START = "events.out.tfevents."
_STAMP = re.compile(r"events\.out\.tfevents\.(\d{10})\.")


class FileNames:
    """Tells one run's files from the others in its folder, and names new ones."""

    def __init__(self, run_id: str, folder: Path, *, shared: bool) -> None:
        self._folder, self._shared = folder, shared
        self._mark = hashlib.sha256(run_id.encode()).hexdigest()[:8]
        writer = rf"{self._mark}\w*" if shared else r"\w+"
        self._own = re.compile(rf"{_STAMP.pattern}{writer}\.hub")

    def own(self) -> list[str]:
        return [name for name in self._all() if self._own.fullmatch(name)]

    def others(self) -> list[str]:
        return [name for name in self._all() if not self._own.fullmatch(name)]

    def new(self) -> str:
        """A name that sorts last, even if another machine's clock ran ahead."""
        stamp = max([int(time.time()), *(_stamp(name) + 1 for name in self._all())])
        return f"{_START}{stamp:010d}.{self._mark}_{os.urandom(4).hex()}.hub"

    def front(self, current: str) -> str:
        """A name that sorts before the run's other files, and after those of earlier runs."""
        if not self._shared:
            return f"{_START}0000000000.hparams.hub"
        return f"{_START}{_stamp(min([current, *self.own()])):010d}.{self._mark}.hub"

    def _all(self) -> list[str]:
        with writing(self._folder, "log_dir"):
            return [name for name in names_in(self._folder) if "tfevents" in name]


def _stamp(name: str) -> int:
    return int(match[1]) if (match := _STAMP.match(name)) else 0
