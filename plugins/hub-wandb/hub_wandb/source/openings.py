"""Finds the ``.wandb`` files that are one run, and describes it without reading its data."""

import contextlib
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import hub
from hub_wandb import account, names
from hub_wandb.follower import status_of
from hub_wandb.positions import ROW_KEY
from hub_wandb.run_file import RunFile
from hub_wandb.settings import store
from hub_wandb.source import parts, private, records
from hub_wandb.source.folder import Folder

SILENCE = 300.0
"""Seconds. A run without an exit code that has been silent for longer counts as killed."""
_DESCRIBING = ("run", "exit", "environment")
_TIMED = ("history", "stats", "output_raw")


class Opening:
    """One file: a run from ``wandb.init`` to its end."""

    def __init__(self, path: Path) -> None:
        self.path, self.stat = path, path.stat()
        self.description = records.Description(id=path.stem.removeprefix("run-"))
        self.is_described = self.is_hubs = False
        self.hub_id: str | None = None
        self.exit_code: int | None = None
        self.metadata: dict[str, Any] = parts.stored_metadata(Folder(path.parent))
        self.first_row = 0.0
        self.count = 0
        self._latest: list[bytes] = []
        for data in RunFile(path).whole_records():
            if isinstance(data, bytes):
                self.count += 1
                self._latest = [*self._latest[-20:], data]
                with contextlib.suppress(ValueError):  # Reading the run reports it.
                    self._take(data)

    def status(self) -> hub.Status:
        if status := status_of(self.exit_code):
            return status
        # The file's own time would make a run that was just copied look alive.
        heard = max(map(_time_of, self._latest), default=0) or self.description.start
        return "running" if min(heard, self.stat.st_mtime) > time.time() - SILENCE else "killed"

    def store(self) -> str:
        """The file does not name the server that has the run, so it is taken to be the user's."""
        offline = self.description.offline or self.path.parent.name.startswith("offline-")
        is_synced = self.path.with_name(f"{self.path.name}.synced").exists()
        above = self.path.parent.parent
        root = above.parent if above.name in ("wandb", ".wandb") else above
        return store(offline=offline and not is_synced, dir=str(root), base_url=account.base_url())

    def _take(self, data: bytes) -> None:
        self.is_hubs = self.is_hubs or ROW_KEY.encode() in data
        kinds = _DESCRIBING if self.first_row else (*_DESCRIBING, "history")
        match private.read_record(data, None if names.HUB_ID.encode() in data else kinds):
            case records.Description() as description:
                self.description, self.is_described = description, True
            case records.Exit(code):
                self.exit_code = code
            case records.Metadata(values):
                self.metadata |= values
            case records.Row():
                self.first_row = self.first_row or _time_of(data)
            case records.SummaryChange(values):
                self.hub_id = dict(values).get((names.HUB_ID,), self.hub_id)


def hub_id(id: str, stored: object, *, is_hubs: bool) -> str | None:
    """A mirrored run has W&B's id too. One that a person chose may be an unrelated run's."""
    if isinstance(stored, str):
        return stored
    return id if is_hubs or re.fullmatch(r"(?![a-z]+\d*\Z)[a-z0-9]{8}", id) else None


def runs_in(paths: Iterable[Path]) -> Iterator[list[Opening] | hub.Damage]:
    """For each run its openings, oldest first."""
    by_id: dict[str, list[Opening]] = defaultdict(list)
    for path in paths:
        try:
            opening = Opening(path)
        except OSError as error:
            yield hub.Damage(f"{path} cannot be read: {error.strerror}.")
        else:
            by_id[opening.description.id].append(opening)
    for openings in by_id.values():
        if any(each.count for each in openings):
            yield from _split(openings)
        else:
            yield hub.Damage(f"{openings[0].path} has no whole record.")


def describe(openings: list[Opening], handle: object) -> hub.SourceRun:
    given = [each.description for each in openings]
    first, last = given[0], openings[-1]

    def latest(field: str) -> Any:
        return next(filter(None, (getattr(each, field) for each in reversed(given))), None)

    stored = next(filter(None, (each.hub_id for each in openings)), None)
    sizes = [(each.stat.st_size, each.stat.st_mtime_ns) for each in openings]
    return hub.SourceRun(
        key=f"{first.entity}/{first.project}/{first.id}",
        store=last.store(),
        name=latest("name") or first.id,
        created=min(filter(None, (first.start, openings[0].first_row)), default=0),
        project=latest("project"),
        status=last.status(),
        group=latest("group"),
        tags=[names.restored(tag) for tag in latest("tags") or ()],
        notes=latest("notes"),
        command=parts.command(last.metadata),
        version=f"{sizes} {last.status()} {last.store()}",
        hub_id=hub_id(first.id, stored, is_hubs=any(each.is_hubs for each in openings)),
        handle=handle,
    )


def _split(openings: list[Opening]) -> list[list[Opening]]:
    """An id is unique only within a project. Of a folder and its copies, the longest counts."""
    by_size = sorted(openings, key=lambda each: each.stat.st_size)
    distinct = {(each.description.start or each.path.parent.name): each for each in by_size}
    runs: list[list[Opening]] = []
    for opening in sorted(
        distinct.values(), key=lambda o: (not o.is_described, o.description.start)
    ):
        if run := next((run for run in runs if _belongs(opening, run[0].description)), None):
            # One whose start is lost cannot say what the run is, or how it ended last.
            run.insert(len(run) if opening.is_described else max(len(run) - 1, 1), opening)
        else:
            runs.append([opening])
    return runs


def _belongs(opening: Opening, first: records.Description) -> bool:
    own = opening.description
    same_entity = own.entity == first.entity or not (own.entity and first.entity)
    return not opening.is_described or (own.project == first.project and same_entity)


def _time_of(data: bytes) -> float:
    try:
        content = private.read_record(data, _TIMED)
    except ValueError:
        return 0
    if isinstance(content, records.Row):
        time = dict(content.values).get(("_timestamp",))
        return time if isinstance(time, int | float) and 0 < time < 1e11 else 0
    return content.time if isinstance(content, records.Sample | records.Output) else 0
