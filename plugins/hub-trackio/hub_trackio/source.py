"""Reads runs out of a Trackio folder, for ``hub import`` and ``hub verify``. It needs no SDK."""

import json
import shlex
import shutil
import sqlite3
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import hub
from hub.plugins import absolute, as_json, captured_item, read_within, source_item, within
from hub_trackio import forms
from hub_trackio.database import Project, Record, is_database, read_inbox
from hub_trackio.settings import Settings, file_stem

_FILES = {f"trackio.{kind}": kind for kind in ("image", "audio", "video", "html")}
_COMPARED = ("metrics", "params", "text", "table", "histogram", "artifact", "system")
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError)
_ARTIFACTS = """
    select a.name, a.type, v.manifest, v.metadata, v.size_bytes, l.created_at,
        (select json_group_array(alias) from artifact_aliases
            where artifact_version_id = v.id and alias != 'latest') aliases
    from run_artifact_links l join artifact_versions v on v.id = l.artifact_version_id
    join artifacts a on a.id = v.artifact_id where l.run_id = ? and l.direction = 'output'
    order by l.id
"""


class TrackioSource:
    """A place is Trackio's folder, or one project's database in it."""

    @hub.hookimpl
    def hub_recognises(self, place: str) -> bool:
        path = Path(place)
        fragments = path.glob("inbox/*/00000000.jsonl")
        return any(map(is_database, [path, *path.glob("*.db")])) or any(fragments)

    @hub.hookimpl
    def hub_list_runs(self, place: str) -> Iterator[hub.SourceRun | hub.Damage]:
        if not (path := Path(absolute(place))).exists():
            raise hub.SourceError(f"There is no {place}. Give Trackio's folder, or a .db in it.")
        folder = path if path.is_dir() else path.parent
        inbox = read_inbox(folder)
        names = {each.stem for each in path.glob("*.db")} | {*inbox} if path.is_dir() else None
        for name in sorted([path.stem] if names is None else names):
            if name.startswith("registry-"):
                continue
            project = Project(folder, name, inbox.get(name, []))
            try:
                runs = project.runs()
            except (sqlite3.Error, *_MALFORMED) as error:
                advice = ". `trackio show` upgrades it" if "run_id" in str(error) else ""
                yield hub.Damage(f"{folder / name}.db cannot be read: {error}{advice}")
                continue
            for id, first in runs.items():
                try:
                    yield _run(project, id, first)
                except (sqlite3.Error, *_MALFORMED) as error:
                    yield hub.Damage(f"the run {id} of {name} cannot be read: {error}")

    @hub.hookimpl
    def hub_read_run(self, run: hub.SourceRun) -> Iterator[Any]:
        if run.handle is None:
            return
        project, id, steps = run.handle
        yield from _config(project.config(id), run.created)
        readers: dict[str, Any] = {
            "metrics": partial(_row, project, steps()),
            "system_metrics": _system,
            "alerts": _alert,
        }
        for table, read in readers.items():
            for row in project.rows(table, id):
                try:
                    yield from read(row, forms.seconds(row["timestamp"]))
                except _MALFORMED as error:
                    yield hub.Damage(f"a row of {table} cannot be read: {error}")
        traces = project.rows("traces", id)
        for (key, step, stamp), group in groupby(traces, itemgetter("key", "step", "timestamp")):
            parts = ("messages", "metadata", "spans")
            table_ = forms.traces_table(
                {k: json.loads(row.get(k, "[]")) for k in parts} for row in group
            )
            yield source_item(key, table_, step, forms.seconds(stamp))
        yield from _console(project, id, run.name)
        yield from (_artifact(project, row) for row in project.select(_ARTIFACTS, id))

    @hub.hookimpl
    def hub_find_copy(self, run: hub.RunInfo, settings: Settings) -> hub.Copy | None:
        if settings.server_url:  # It gives out only a sample of a run's rows.
            unread = hub.SourceRun(key=run.id, store=settings.store, name=run.name, created=0)
            return hub.Copy(run=unread, kinds=())
        folder, name, id = Path(settings.store), file_stem(settings.project), settings.id or run.id
        project = Project(folder, name, read_inbox(folder).get(name, []))
        if (first := project.runs().get(id)) is None:
            return None
        return hub.Copy(
            run=_run(project, id, first, is_copy=True),
            kinds=(*_COMPARED, *_FILES.values()),
            key=lambda kind, key: forms.artifact_name(key) if kind == "artifact" else key,
            events=lambda event: [replace(event, time=forms.seconds(forms.stamp(event.time)))],
            params=lambda params: forms.logged_params(as_json(forms.stored_params(params))),
            shared=bool(settings.id),
        )


def _run(project: Project, id: str, first: Record, *, is_copy: bool = False) -> hub.SourceRun:
    config = project.config(id)
    created = min(map(forms.seconds, filter(None, [first["timestamp"], config.get("_Created")])))
    own = config.get(forms.OWN) or {}
    return hub.SourceRun(
        key=f"{id}@{first['timestamp']}",  # Trackio's own importers use a run's name as its id.
        store=str(project.folder),
        project=project.name,
        name=first["name"],
        created=created,
        group=config.get("_Group"),
        tags=own.get("tags", []),
        notes=own.get("notes"),
        command=shlex.split(config.get("_Command") or ""),
        hub_id=own.get("id"),
        # `_Created` is from before hub hears of a run, and a row is stamped up to a moment late.
        writers=[(f"{project.folder}/{id}", max(created, forms.seconds(first["timestamp"]) - 1.9))],
        handle=(project, id, partial(_Steps, are_true=is_copy or bool(own))),
    )


def _config(config: dict[str, Any], time: float) -> Iterator[hub.Event]:
    if params := forms.logged_params(config):
        yield hub.Params(values=params, time=time)
    if commit := (code := config.get("_Code") or {}).get("git_commit"):
        yield hub.Git(commit=commit, dirty=code.get("git_dirty"), time=time)
    if found := config.get("_Environment"):
        fields = {name: found[name] for name in ("python", "platform", "packages")}
        yield hub.Versions(**fields, time=time)


def _values(row: Record) -> Iterator[tuple[str, Any]]:
    """Flat, and with NaN and the infinities as numbers."""

    def flat(key: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict) and "_type" not in value:
            for name, inner in value.items():
                yield from flat(f"{key}/{name}", inner)
        elif isinstance(value, int | float) or value in ("NaN", "Infinity", "-Infinity"):
            yield key, float(value)
        elif value is not None:
            yield key, value

    stored = row["metrics"]
    for key, value in (stored if isinstance(stored, dict) else json.loads(stored)).items():
        yield from flat(forms.logged_key(key), value)


class _Steps:
    """transformers' built-in lets Trackio count its calls, and puts the step in the row."""

    def __init__(self, *, are_true: bool) -> None:
        self._are_true = are_true
        self._trainers: int | None = None

    def of(self, values: dict[str, Any], stored: int) -> int:
        given = None if self._are_true else values.get(forms.TRAINERS_STEP)
        if isinstance(given, float) and given.is_integer():
            self._trainers = int(given)
        elif any(isinstance(value, float) for value in values.values()):
            return stored  # TRL gives its numbers a step, and its tables none.
        return stored if self._trainers is None else self._trainers


def _row(project: Project, steps: _Steps, row: Record, time: float) -> Iterator[Any]:
    numbers, values = {}, dict(_values(row))
    step = steps.of(values, int(row["step"]))
    for key, value in values.items():
        kind = value.get("_type") if isinstance(value, dict) else None
        if isinstance(value, float):
            numbers[key] = value
        elif isinstance(value, str) or kind == "trackio.markdown":
            text = value["_value"] if kind else value
            yield captured_item(key, text, time) or source_item(key, text, step, time)
        elif kind == "trackio.histogram":
            bins = hub.Media("histogram", value["values"], {"edges": value["bins"]})
            yield source_item(key, bins, step, time)
        elif kind == "trackio.table":
            load = partial(_table, project, value)
            yield hub.SourceMedia("table", key, step, time, load, partial(len, value["_value"]))
        elif kind in _FILES:
            yield hub.SourceMedia(_FILES[kind], key, step, time, partial(_file, project, value))
        else:
            yield hub.LeftOut("3D objects" if kind == "trackio.object3d" else "lists")
    if numbers:
        yield hub.Metrics(values=numbers, step=step, time=time)


def _system(row: Record, time: float) -> Iterator[hub.System]:
    yield hub.System(values={k: v for k, v in _values(row) if isinstance(v, float)}, time=time)


def _alert(row: Record, time: float) -> Iterator[hub.Alert]:
    level = forms.hubs_level(row["level"])
    yield hub.Alert(
        title=row["title"], text=row["text"] or "", level=level, step=row["step"], time=time
    )


def _file(project: Project, stored: Record) -> hub.Media:
    kind: Any = _FILES[stored["_type"]]
    data = read_within(project.folder / "media", stored["file_path"].replace("\\", "/"))
    return hub.Media(kind, data, {} if kind == "html" else {"caption": stored.get("caption")})


def _table(project: Project, stored: Record) -> hub.Media:
    def loaded(cell: Any) -> Any:
        if isinstance(cell, list):
            return [*map(loaded, cell)]
        is_image = isinstance(cell, dict) and cell.get("_type") == "trackio.image"
        return _file(project, cell) if is_image else cell

    rows = ({key: loaded(cell) for key, cell in row.items()} for row in stored["_value"])
    return forms.table(rows, append=bool(stored.get("append")))


def _console(project: Project, id: str, name: str) -> Iterator[hub.Console | hub.Damage]:
    media = project.folder / "media"
    try:
        for path in sorted((media / project.name / name).glob(forms.console_file("*", id, "*"))):
            text = read_within(media, str(path)).decode(errors="replace")
            for line in text.split("\n")[:-1]:
                stamp, _, rest = line.partition(" ")
                yield hub.Console(stream="stdout", text=f"{rest}\n", time=forms.seconds(stamp))
    except (hub.SourceError, ValueError, OSError) as error:
        yield hub.Damage(f"the console cannot be read: {error}")


def _artifact(project: Project, row: Record) -> hub.SourceArtifact | hub.LeftOut:
    files = [each for each in json.loads(row["manifest"]) if "ref" not in each]

    def fetch(into: Path) -> Path:
        for file in files:
            blob = f"artifacts/{project.name}/blobs/sha256/{file['digest'][:2]}/{file['digest']}"
            (copy := within(into, f"files/{file['path']}")).parent.mkdir(
                parents=True, exist_ok=True
            )
            shutil.copyfile(within(project.folder, blob), copy)
        return into / "files"

    if not files:
        return hub.LeftOut("artifacts that only refer to files elsewhere")
    return hub.SourceArtifact(
        name=row["name"],
        kind=row["type"],
        time=forms.seconds(row["created_at"]),
        aliases=json.loads(row["aliases"]),
        metadata=json.loads(row["metadata"] or "{}"),
        fetch=fetch,
    )
