"""Reads runs back from their folders."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hub import notices
from hub.errors import HubError, JournalError, RunNotFoundError
from hub.events import Event, Metrics, Params, Status
from hub.journal.codec import Damaged
from hub.journal.folder import HEADER, RunFolder
from hub.names import suggest
from hub.settings import load_settings

StrPath = str | os.PathLike[str]


class Point(NamedTuple):
    step: int
    value: float
    time: float


class RunRecord:
    """A run as its journal tells it. Each access reads anew, so a live run can be followed."""

    def __init__(self, path: Path | RunFolder) -> None:
        self._folder = path if isinstance(path, RunFolder) else RunFolder(path)
        self.dir = self._folder.path
        header = self._folder.header
        self.id = header.id
        self.project = header.project
        self.name = header.name
        self.group = header.group
        self.parent = header.parent
        self.tags = header.tags
        self.notes = header.notes
        self.created = header.created

    def __repr__(self) -> str:
        return f"<RunRecord {self.id!r} in {str(self.dir)!r}>"

    @property
    def status(self) -> Status:
        return self._folder.outcome()[1]

    @property
    def params(self) -> dict[str, Any]:
        """The latest value of each param. Nested configs are flattened with ``/``."""
        params: dict[str, Any] = {}
        for event in self.events():
            if isinstance(event, Params):
                params |= event.values
        return params

    @property
    def summary(self) -> dict[str, float]:
        """The latest value of each metric."""
        summary: dict[str, float] = {}
        for row in self.rows():
            summary |= row.values
        return summary

    def history(self, key: str, *, abandoned: bool = False) -> list[Point]:
        """One metric's points in the order logged, with the ``abandoned`` ones if asked."""
        rows = self.rows(abandoned=abandoned)
        return [Point(row.step, row.values[key], row.time) for row in rows if key in row.values]

    def rows(self, *, abandoned: bool = False) -> Iterator[Metrics]:
        """The numbers of each ``log`` call."""
        return (event for event in self.events(abandoned=abandoned) if type(event) is Metrics)

    def events(self, *, abandoned: bool = False) -> Iterator[Event]:
        """Everything in the journal, in order and in bounded memory."""
        for event, is_abandoned in self._folder.events():
            if type(event) is Damaged:
                self._once(
                    (event.segment, event.offset),
                    f"Passed over a damaged line, which ends at byte {event.offset} of"
                    f" {self._folder.journal / event.segment}.",
                )
            elif abandoned or not is_abandoned:
                yield event

    def to_pandas(self, *, abandoned: bool = False) -> Any:
        """A DataFrame with one row per point: ``step``, ``time``, ``key`` and ``value``."""
        try:
            import pandas as pd
        except ImportError:
            raise HubError("to_pandas needs pandas: pip install pandas.") from None
        points = (
            (row.step, row.time, key, value)
            for row in self.rows(abandoned=abandoned)
            for key, value in row.values.items()
        )
        frame = pd.DataFrame(points, columns=["step", "time", "key", "value"])
        return frame.assign(time=pd.to_datetime(frame["time"], unit="s", utc=True))

    @cached_property
    def _once(self) -> notices.Once:
        return notices.Once()


def list_runs(dir: StrPath | None = None) -> list[RunRecord]:
    """The runs in ``dir`` (default: ``HUB_DIR``), oldest first."""
    return [RunRecord(folder) for folder in list_folders(dir)]


def list_folders(dir: StrPath | None = None) -> list[RunFolder]:
    """The folders of ``list_runs``. Those whose header cannot be read are left out, and said."""
    folders = []
    for header in load_settings().root(dir).glob(f"*/{HEADER}"):
        folder = RunFolder(header.parent)
        try:
            folders.append((folder.header.created, folder))
        except JournalError as error:
            notices.warn(f"Left out a run. {error}")
    return [folder for _, folder in sorted(folders, key=lambda pair: pair[0])]


def read_run(id_or_path: StrPath, dir: StrPath | None = None) -> RunRecord:
    """The run with this id, path, name or unique id prefix."""
    root, wanted = load_settings().root(dir), os.fspath(id_or_path)
    folders = [RunFolder.of(root, wanted)] if isinstance(id_or_path, str) else []
    for folder in (*folders, RunFolder(Path(os.path.expanduser(wanted)).absolute())):
        if wanted and folder.exists():
            return RunRecord(folder)
    runs = list_runs(root)
    matches = [run for run in runs if run.name == wanted]
    matches = matches or [run for run in runs if wanted and run.id.startswith(wanted)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        ids = ", ".join(run.id for run in matches[:10])
        raise RunNotFoundError(f"{wanted!r} fits {len(matches)} runs: {ids}. Give a whole id.")
    hint = suggest(wanted, [name for run in runs for name in (run.id, run.name)])
    raise RunNotFoundError(
        f"No run {wanted!r} in {root}.{hint} `hub ls` lists the runs; HUB_DIR says where they are."
    )
