"""Reads a run from a server, with all of its rows."""

import base64
import contextlib
import itertools
import math
import shutil
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import hub
from hub.plugins import within
from hub_wandb.failures import translated
from hub_wandb.settings import Settings
from hub_wandb.source import parts, private
from hub_wandb.source.history import History
from hub_wandb.source.params import ConfigReader
from hub_wandb.source.records import Changes, Sample
from hub_wandb.source.server import signed_in

ROWS_AT_ONCE = 1_000
_SPELLED = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
"""The server may give these as text."""
_LARGEST_MEDIA = 200 * 2**20


def find_run(api: Any, settings: Settings) -> Any:
    """``None`` if there is no such run."""
    from wandb.apis.public.runs import RunNotFoundError
    from wandb.errors import CommError

    try:
        return api.run(f"{settings.entity or api.default_entity}/{settings.project}/{settings.id}")
    except CommError as error:
        if isinstance(error.exc, RunNotFoundError):
            return None
        raise


def seconds(moment: str | None) -> float:
    """The server's times are in UTC, and not all of them say so."""
    time = datetime.fromisoformat(moment) if moment else None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else 0


def read_run(settings: Settings, hubs_column: str | None) -> Iterator[hub.SourceItem]:
    """``hubs_column`` is as for ``History``."""
    with signed_in(settings) as (api, folder):
        if (run := find_run(api, settings)) is None:
            raise hub.SourceError("the server no longer has it")
        files, history = ServerFiles(api, run, folder / "downloads"), History(hubs_column)
        history.media.files, history.time = files, (start := seconds(run.created_at))
        config: Changes = [((key,), value) for key, value in run.config.items()]
        yield from ConfigReader().changed(config, start)
        yield from _rows(run, history, counts=hubs_column is None)
        yield from _artifacts(files)
        if hubs_column is not None:
            return
        if run.state != "running":  # Its summary may be ahead of its rows.
            yield from history.summary(_with_numbers(run.summary_metrics))
        yield from _described(run, files, start)
        yield from _or_damage("system metrics", _system(api, run))
        yield from _or_damage("console", _console(run))


class ServerFiles:
    """Downloads a run's files, and keeps only the latest."""

    def __init__(self, api: Any, run: Any, folder: Path) -> None:
        self._api, self._run, self._folder = api, run, folder

    @cached_property
    def listed(self) -> dict[str, Any]:
        return {file.name: file for file in self._run.files(per_page=1_000)}

    @cached_property
    def artifacts(self) -> list[Any]:
        return sorted(self._run.logged_artifacts(), key=lambda each: seconds(each.created_at))

    def has(self, name: str) -> bool:
        """A file that was announced and never uploaded is listed, without a size."""
        return name in self.listed and self.listed[name].size > 0

    def path(self, name: str) -> Path:
        if not self.has(name):
            raise hub.SourceError(f"the server has no file {name}")
        if not parts.is_saved(name) and self.listed[name].size > _LARGEST_MEDIA:
            raise hub.SourceError(f"{name} is larger than {_LARGEST_MEDIA >> 20} MiB")
        with self._download(name) as path:
            self.listed[name].download(str(self._folder), replace=True).close()
        return path

    def in_artifact(self, artifact: str, name: str) -> Path:
        scheme, _, id = artifact.partition("://")
        if scheme == "wandb-artifact":
            wanted: str | None = base64.b64encode(bytes.fromhex(id)).decode()
        else:
            wanted = private.server_id(self._api, id)
        found = next((each for each in self.artifacts if each.id == wanted), None)
        if not (get := found and self.entries(found).get(name)):
            raise hub.SourceError(f"no artifact of the run has {name}")
        return get()

    def entries(self, artifact: Any) -> Mapping[str, Callable[[], Path] | None]:
        """``Artifact.download`` would follow references, to any file or server."""
        return {
            name: None if entry.ref else partial(self._entry, artifact, name)
            for name, entry in artifact.manifest.entries.items()
        }

    def _entry(self, artifact: Any, name: str) -> Path:
        with self._download(name) as path:
            artifact.get_entry(name).download(str(self._folder), skip_cache=True)
        return path

    @contextlib.contextmanager
    def _download(self, name: str) -> Iterator[Path]:
        shutil.rmtree(self._folder, ignore_errors=True)
        (path := within(self._folder, name)).parent.mkdir(parents=True, exist_ok=True)
        with translated():
            yield path


def _rows(run: Any, history: History, *, counts: bool) -> Iterator[hub.SourceItem]:
    for axis in private.stored_axes(run.rawconfig):
        history.axes.define(axis.name, axis.step_metric)
    due, read = run.history_line_count or 0, 0
    # A page is a range of steps, and a script may count those in tokens.
    spacing = ((run.history_keys or {}).get("lastStep", 0) + 1) // max(due, 1)
    page = min(ROWS_AT_ONCE * max(spacing, 1), 2**31 - 1)
    # With keys, the SDK would give only the rows that have them all. Its cache never expires.
    for row in run.scan_history(page_size=page, use_cache=False):
        read += 1
        yield from history.row(_with_numbers(row))
    if counts and read < due:
        yield hub.Damage(f"The server has given only {read:,} of the run's {due:,} rows.")


def _with_numbers(tree: Mapping[str, Any]) -> dict[str, Any]:
    def number(value: Any) -> Any:
        if isinstance(value, dict) and not value.get("_type"):
            return _with_numbers(value)
        return _SPELLED.get(value, value) if isinstance(value, str) else value

    return {key: number(value) for key, value in tree.items()}


def _artifacts(files: ServerFiles) -> Iterator[hub.SourceItem]:
    artifacts = parts.Artifacts()
    for each in files.artifacts:
        given = each.name.rpartition(":")[0], each.type, each.aliases, each.metadata
        yield from artifacts.items(*given, seconds(each.created_at), partial(files.entries, each))


def _described(run: Any, files: ServerFiles, start: float) -> Iterator[hub.SourceItem]:
    metadata = parts.stored_metadata(files)
    git = given if isinstance(given := metadata.get("git"), dict) else {}
    if commit := run.commit or git.get("commit"):
        yield parts.git(commit, git.get("remote"), files, start)
    yield from parts.described(files, metadata, start)
    for name, file in files.listed.items():
        if parts.is_saved(name) and files.has(name):
            yield parts.saved(files, name, file.size, seconds(file.updated_at))
    charts = (run.rawconfig.get("_wandb") or {}).get("visualize") or ()
    lost = {"job types": bool(run.job_type), "layouts of custom charts": len(charts)}
    lost["command lines"] = bool(parts.command(metadata))
    yield from (hub.LeftOut(what, int(count)) for what, count in lost.items() if count)


def _system(api: Any, run: Any) -> Iterator[hub.SourceItem]:
    """The API has no scan for these. They are taken only if it gives them all."""
    if not (count := private.sample_count(api, run.entity, run.project, run.id)):
        return
    rows = run.history(samples=count, stream="system", pandas=False)
    if len(rows) < count:
        yield hub.LeftOut("samples of system metrics, of which the server gives only some", count)
        return
    for row in rows:
        values = {k.removeprefix("system."): v for k, v in row.items() if not k.startswith("_")}
        given = {key: value for key, value in values.items() if value is not None}
        yield from parts.system(Sample(row.get("_timestamp") or 0, given))


def _console(run: Any) -> Iterator[hub.SourceItem]:
    lines = run.console_logs()
    if run.state == "running":  # Its last line may be unfinished.
        lines = (line for line, _ in itertools.pairwise(lines))
    for line in lines:
        yield hub.Console(
            time=line.timestamp.timestamp() if line.timestamp else 0,
            stream="stderr" if line.level == "error" else "stdout",
            text=line.content.removesuffix("\n") + "\n",
        )


def _or_damage(what: str, items: Iterator[hub.SourceItem]) -> Iterator[hub.SourceItem]:
    """An older server lacks some queries. A failure that may pass fails the run, to try again."""
    try:
        with translated():
            yield from items
    except hub.StopError as error:
        yield hub.Damage(f"The server does not give the run's {what}: {error}")
