"""Knows the files that a script's own writer left while hub mirrored it."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from hub.capture.secrets import mask_text
from hub.errors import JournalError
from hub.hookspecs.source import SourceRun
from hub.journal.folder import HEADER, RunFolder

_HEAD_START = 2.0
"""Seconds by which a writer's file may have begun before hub learnt of the writer."""


class MirroredRuns:
    """Those below ``root`` that followed the SDK of one source."""

    def __init__(self, root: Path, source: str) -> None:
        self._root, self._source = root, source

    def id_of(self, run: SourceRun) -> str | None:
        """The hub run that saw it written. A file from any other time has data that hub lacks."""
        stores = {mask_text(folder) for folder, _ in run.writers}
        spans = sorted(
            span
            for store in stores
            for each in self._by_store.get(store, ())
            for span in _spans(each)
        )
        ids = [
            next((id for start, end, id in spans if start <= began <= end), None)
            for _, began in run.writers
        ]
        return ids[-1] if ids and all(ids) else None

    @cached_property
    def _by_store(self) -> dict[str, list[RunFolder]]:
        found = defaultdict(list)
        for path in self._root.glob(f"*/{HEADER}"):
            with contextlib.suppress(JournalError):
                for store in (folder := RunFolder(path.parent)).header.origins.get(
                    self._source, ()
                ):
                    found[store].append(folder)
        return found


def _spans(folder: RunFolder) -> Iterator[tuple[float, float, str]]:
    """From when hub followed a writer to the end of that attempt, with the run's id."""
    for began in folder.header.followed:
        ends = (attempt.outcome().time for attempt in folder.attempts())
        yield began - _HEAD_START, next((end for end in ends if end >= began), 0), folder.header.id
