"""Which folders of event files are one run. It goes by the first records of each file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event

import hub
from hub.plugins import LogFile, LogRun, LogTree, file_name
from hub_tensorboard.event_reader import UNREADABLE
from hub_tensorboard.file_names import WRITER
from hub_tensorboard.record_reader import read_records
from hub_tensorboard.run_files import Part, RunFiles, is_hubs
from hub_tensorboard.translation import hparams_in

PROJECTOR = "projector_config.pbtxt"
_HPARAMS_CALL = [f"_hparams_/{x}" for x in ("experiment", "session_start_info", "session_end_info")]
_MOST_RESULTS = 1_000
_MOST_LOOKED_AT = 2**20


class Folders:
    """The runs of a tree."""

    def __init__(self, tree: LogTree) -> None:
        self._tree = tree
        self._runs: dict[tuple[Path, str | None], LogRun] = {}
        self._owners: dict[Path, tuple[LogRun, str]] = {}
        """For a folder that a script's writer was opened in, its run and its keys' prefix."""
        self._params: dict[int, dict[str, Any]] = {}

    def runs(self) -> Iterator[hub.SourceRun | hub.Damage]:
        yield from self._tree.damage
        for folder, files in self._tree.folders.items():
            try:
                self._place(folder, files)
            except OSError as error:
                yield hub.Damage(f"{folder} cannot be read: {error.strerror or error}.")
        runs = []
        for run in self._runs.values():
            if any(file.identity for file in run.files):
                runs.append(run)
            elif any(file.size for file in run.files):
                yield hub.Damage(f"{run.folder} has no event that can be read.")
        yield from self._tree.describe(runs)

    def _place(self, folder: Path, found: list[LogFile]) -> None:
        writers = [(file, identify(file)) for file in found if file.path.name != PROJECTOR]
        if id := _sole_hub_run(folder, writers):  # Any other writer in it was its native one.
            self._adopt(folder, self._run(folder, id), "", [file for file, _ in writers])
        else:
            for file, hub_id in writers:
                if hub_id:
                    _add(self._run(folder, hub_id), Part(file))
            if others := [file for file, id in writers if not id]:
                self._place_others(folder, others)
        if owner := self._owners.get(folder):
            owner[0].handle.projectors += [file for file in found if file.path.name == PROJECTOR]

    def _place_others(self, folder: Path, files: list[LogFile]) -> None:
        above = [each for each in folder.parents if each in self._owners]
        values = _first_values(files) if above else []
        for ancestor in above:
            run, prefix = self._owners[ancestor]
            relative = "/".join(folder.parts[len(ancestor.parts) :])
            if name := _name_in_add_scalars(relative, values):
                _add(run, *(Part(file, prefix, f"/{name}") for file in files))
                return
        if above and _is_add_hparams(values):
            self._place_results(folder, files, values, *self._owners[above[0]])
        elif self._tree.is_split(folder):
            run, prefix = self._owners.get(folder.parent) or (self._run(folder.parent), "")
            self._adopt(folder, run, f"{prefix}{folder.name}/", files)
        elif values or not above or sum(file.size for file in files) > 2**10:
            self._adopt(folder, self._run(folder), "", files)
        # Otherwise it has no data yet, and may turn out to be any of these.

    def _place_results(
        self, folder: Path, files: list[LogFile], values: list[Any], run: LogRun, prefix: str
    ) -> None:
        """As in the mirror, results for other values than the run has had are a nested run."""
        params, known = hparams_in(values[1]) or {}, self._params.setdefault(id(run), {})
        if values[3:] and any(known.get(key, new) != new for key, new in params.items()):
            self._run(folder).parent = run
            run, prefix = self._run(folder), ""
        else:
            known |= params
        _add(run, *(Part(file, prefix, results=True) for file in files))

    def _adopt(self, folder: Path, run: LogRun, prefix: str, files: list[LogFile]) -> None:
        self._owners[folder] = run, prefix
        _add(run, *(Part(file, prefix) for file in files))

    def _run(self, folder: Path, hub_id: str | None = None) -> LogRun:
        run = LogRun(folder=folder, hub_id=hub_id, handle=RunFiles())
        return self._runs.setdefault((folder, hub_id), run)


def identify(file: LogFile) -> str | None:
    """Fill in when the file began, and its identity. Returns the run's id if hub wrote it."""
    for payload, event in _first_events(file, 2**8):
        file.began, file.identity = (
            event.wall_time,
            file.path.name.encode(errors="replace") + payload,
        )
        writer: str = event.source_metadata.writer
        return writer.removeprefix(WRITER) if writer.startswith(WRITER) else None
    return None


def _sole_hub_run(folder: Path, writers: list[tuple[LogFile, str | None]]) -> str | None:
    """The run that a folder such as ``NAME@ID`` was made for. Older files do not name theirs."""
    named = folder.name.rpartition("@")[2]
    if ids := [id for _, id in writers if id]:
        return next((id for id in ids if file_name(id) == named), None)
    return named if any(is_hubs(file) for file, _ in writers) else None


def _add(run: LogRun, *parts: Part) -> None:
    run.handle.parts += parts
    run.files += [part.file for part in parts]


def _first_events(file: LogFile, chunk: int) -> Iterator[tuple[bytes, Any]]:
    for batch in read_records(file, chunk):
        for payload in () if isinstance(batch, hub.Damage) else batch:
            try:
                yield payload, Event.FromString(payload)
            except UNREADABLE:
                continue


def _first_values(files: list[LogFile]) -> list[Any]:
    """The first values of a folder's summaries, up to one whose tag has come before."""
    values: dict[str, Any] = {}
    for file in files:
        size = 0
        for payload, event in _first_events(file, 2**12):
            for value in event.summary.value:
                if value.tag in values or len(values) > _MOST_RESULTS:
                    return [*values.values(), value]
                values[value.tag] = value
            if (size := size + len(payload)) > _MOST_LOOKED_AT:
                break
    return list(values.values())


def _name_in_add_scalars(relative: str, values: list[Any]) -> str | None:
    """Such a folder has one tag. torch calls it ``TAG_NAME``, and tensorboardX ``TAG/NAME``."""
    if not values or not all(v.HasField("simple_value") and v.tag == values[0].tag for v in values):
        return None
    start = re.sub(r"\W", "_", values[0].tag) + "_"
    return relative[len(start) :] if re.sub(r"\W", "_", relative).startswith(start) else None


def _is_add_hparams(values: list[Any]) -> bool:
    tags = [value.tag for value in values]
    try:
        once = tags[:3] == _HPARAMS_CALL and len(set(tags)) == len(tags)
        return once and hparams_in(values[1]) is not None
    except UNREADABLE:
        return False
