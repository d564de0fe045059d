"""Waits for the parts of a checkpoint that other ranks write."""

import time
import zipfile
from pathlib import Path

from hub import notices

WAIT_SECONDS = 60.0


class RankFiles:
    """Watches for the last file that each rank saves with ``torch.save``.

    A collective call would be simpler, but would hang where only rank 0 has an adapter.
    """

    def __init__(self) -> None:
        self._elsewhere: set[int] = set()
        """Ranks that have not written to this disk."""
        self._seen: dict[int, tuple[Path, int] | None] = {}

    def wait(self, folder: Path, name: str, ranks: int) -> None:
        """``name`` has ``{}`` for the rank."""
        deadline = time.monotonic() + WAIT_SECONDS
        late = []
        for rank in range(1, ranks):
            path = folder / name.format(rank)
            while not (done := self._is_written(rank, path)):
                if rank in self._elsewhere or time.monotonic() > deadline:
                    break
                time.sleep(0.05)
            if done:
                self._elsewhere.discard(rank)
            elif rank not in self._elsewhere:
                late.append(rank)
        if late:
            self._elsewhere.update(late)
            notices.warn(
                f"After {WAIT_SECONDS:g} s, {folder} lacks the files of {len(late)} ranks, and so"
                " will its upload. Save checkpoints to a folder that all machines share."
            )

    def _is_written(self, rank: int, path: Path) -> bool:
        """A zip file's index comes last. A folder that is used again holds the last save's."""
        try:
            version = path, path.stat().st_mtime_ns
        except OSError:
            return False
        if version == self._seen.get(rank) or not zipfile.is_zipfile(path):
            return False
        self._seen[rank] = version
        return True
