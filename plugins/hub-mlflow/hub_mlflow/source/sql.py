"""Reads MLflow's tables with plain queries.

MLflow's own store adds the tables that it misses, and refuses any schema but its own. The columns
that are read here have hardly changed since its first version with a database.
"""

import contextlib
import math
import os
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

import hub
from hub_mlflow.runs import KIND_TAG
from hub_mlflow.source import store
from hub_mlflow.source.store import Model, Point, StoredRun

T = TypeVar("T")

PAGE_POINTS = 50_000
_NEEDED = {
    "experiments": {"experiment_id", "name", "lifecycle_stage"},
    "runs": {"run_uuid", "experiment_id", "name", "status", "start_time", "end_time"}
    | {"user_id", "artifact_uri", "lifecycle_stage"},
    "tags": {"run_uuid", "key", "value"},
    "params": {"run_uuid", "key", "value"},
    "metrics": {"run_uuid", "key", "value", "timestamp"},
}
_OPTIONAL = {
    "inputs": {"source_type", "destination_id"},
    "logged_models": {"model_id", "name", "artifact_location", "source_run_id", "lifecycle_stage"},
    "experiment_tags": {"experiment_id", "key"},
    "trace_info": {"experiment_id"},
    "registered_models": {"name"},
}


class SqlStore:
    """A database. ``file`` is SQLite's, and any other is at ``uri``."""

    def __init__(self, uri: str, file: Path | None = None) -> None:
        self.uri, self.folder = uri, file.parent if file else None
        self._name = file or uri
        self._engine = _sqlite_engine(file) if file else _server_engine(uri)
        weakref.finalize(self, self._engine.dispose)
        self._tables = self._inspect()

    def runs(self, wanted: hub.Wanted) -> Iterator[StoredRun | hub.LeftOut]:
        runs, experiments = self._tables["runs"], self._tables["experiments"].c
        earliest, latest = store.start_times(wanted)
        times = [runs.c.start_time >= earliest] if earliest is not None else []
        times += [runs.c.start_time <= latest] if latest is not None else []
        query = sa.select(experiments.experiment_id, experiments.name, experiments.lifecycle_stage)
        for id, name, stage in self._all(query):
            if not store.is_wanted(name, wanted):
                continue
            if stage == "deleted":
                yield hub.LeftOut(store.DELETED_EXPERIMENTS)
                continue
            chosen = [runs.c.experiment_id == id, *times]
            yield from self._runs(*chosen)
            deleted = self._count(runs, runs.c.lifecycle_stage == "deleted", *chosen)
            yield hub.LeftOut(store.DELETED_RUNS, deleted)
            if (traces := self._tables.get("trace_info")) is not None:
                yield hub.LeftOut(store.TRACES, self._count(traces, traces.c.experiment_id == id))
            if (tags := self._tables.get("experiment_tags")) is not None:
                own = tags.c.experiment_id == id, tags.c.key != KIND_TAG
                yield hub.LeftOut(store.EXPERIMENT_TAGS, self._count(tags, *own))
        if (registry := self._tables.get("registered_models")) is not None:
            yield hub.LeftOut(store.REGISTERED_MODELS, self._count(registry))

    def find(self, run_id: str) -> StoredRun | None:
        return next(self._runs(self._tables["runs"].c.run_uuid == run_id), None)

    def params(self, run: StoredRun) -> dict[str, str]:
        params = self._tables["params"].c
        return dict(self._all(sa.select(params.key, params.value).where(params.run_uuid == run.id)))

    def points(self, run: StoredRun) -> Iterator[list[Point]]:
        for page in self._pages(run.id):
            yield [
                (int(time), int(step), str(key), math.nan if is_nan else float(value))
                for time, step, key, value, is_nan, _ in page
            ]

    def models(self, run: StoredRun) -> list[Model]:
        return self._models.get(run.id, [])

    def call(self, request: partial[T]) -> T:
        return request()

    def _pages(self, run_id: str) -> Iterator[Sequence[Any]]:
        metrics = self._tables["metrics"].c
        step, is_nan = (metrics.get(name, sa.literal(0)) for name in ("step", "is_nan"))
        query = sa.select(metrics.timestamp, step, metrics.key, metrics.value, is_nan)
        query = query.where(metrics.run_uuid == run_id)
        if self.folder is None:
            with self._connected() as connection:
                streaming = connection.execution_options(yield_per=PAGE_POINTS)
                yield from streaming.execute(query.add_columns(sa.null())).partitions()
            return
        # A query that stayed open would lock out the trainings that log to this file.
        rowid = sa.column("rowid")
        query = query.add_columns(rowid).order_by(rowid).limit(PAGE_POINTS)
        yield (page := self._all(query))
        while len(page) == PAGE_POINTS:
            yield (page := self._all(query.where(rowid > page[-1][-1])))

    def _runs(self, *conditions: Any) -> Iterator[StoredRun]:
        runs, tags, experiments = (self._tables[name].c for name in ("runs", "tags", "experiments"))
        chosen = runs.lifecycle_stage != "deleted", *conditions
        columns = runs.run_uuid, experiments.name, runs.name, runs.status, runs.start_time
        query = sa.select(*columns, runs.end_time, runs.user_id, runs.artifact_uri)
        found = self._all(query.where(runs.experiment_id == experiments.experiment_id, *chosen))
        tagged: dict[str, dict[str, str]] = defaultdict(dict)
        query = sa.select(tags.run_uuid, tags.key, tags.value)
        for id, key, value in self._all(query.where(tags.run_uuid == runs.run_uuid, *chosen)):
            tagged[id][str(key)] = str(value or "")
        datasets = {}
        if (inputs := self._tables.get("inputs")) is not None:
            query = sa.select(runs.run_uuid, sa.func.count()).group_by(runs.run_uuid)
            used = inputs.c.destination_id == runs.run_uuid, inputs.c.source_type == "DATASET"
            datasets = dict(self._all(query.where(*used, *chosen)))
        for id, experiment, name, status, start, end, user, artifact_uri in found:
            yield StoredRun(
                id=str(id),
                experiment=str(experiment),
                name=name and str(name),
                status=status,
                start=start if isinstance(start, int) else None,
                end=end if isinstance(end, int) else None,
                user=user,
                artifact_uri=str(artifact_uri or ""),
                tags=tagged[id],
                datasets=datasets.get(id, 0),
            )

    @cached_property
    def _models(self) -> dict[str, list[Model]]:
        """All at once, since no index leads from a run to its models."""
        by_run = defaultdict(list)
        if (table := self._tables.get("logged_models")) is not None:
            models = table.c
            query = sa.select(
                models.source_run_id, models.model_id, models.name, models.artifact_location
            )
            for run_id, *model in self._all(query.where(models.lifecycle_stage != "deleted")):
                by_run[run_id].append(Model(*map(str, model)))
        return by_run

    def _inspect(self) -> dict[str, Any]:
        tables = {}
        with self._connected() as connection:
            inspector = sa.inspect(connection)
            present = inspector.get_table_names()  # Without views, which could compute for ever.
            for name, needed in (_NEEDED | _OPTIONAL).items():
                columns = inspector.get_columns(name) if name in present else []
                if not (lacking := needed - (names := {column["name"] for column in columns})):
                    tables[name] = sa.table(name, *map(sa.column, names))
                elif name in _NEEDED:
                    what = f"column {name}.{min(lacking)}" if columns else f"table {name!r}"
                    raise hub.SourceError(
                        f"{self._name} has no {what}. If it is a store of MLflow's all the same,"
                        " serve it with the MLflow that made it, and import from that server."
                    )
        return tables

    def _count(self, table: Any, *conditions: Any) -> int:
        return int(
            self._all(sa.select(sa.func.count()).select_from(table).where(*conditions))[0][0]
        )

    def _all(self, query: Any) -> Sequence[Any]:
        with self._connected() as connection:
            return connection.execute(query).all()  # type: ignore[no-any-return,unused-ignore]

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            cause = " ".join(str(error.orig).split())
            raise hub.SourceError(f"The database {self._name} cannot be read: {cause}") from error


def _sqlite_engine(file: Path) -> Any:
    with file.open("rb") as opened:
        has_log = opened.read(19)[18:] == b"\2"
    # A reader of a write-ahead log makes files beside it. Without those, nobody has it open.
    frozen = has_log and not (os.access(file.parent, os.W_OK) or Path(f"{file}-wal").exists())

    def connect() -> sqlite3.Connection:
        uri = f"{file.as_uri()}?mode=ro&immutable={frozen:d}"
        connection = sqlite3.connect(uri, timeout=60, uri=True, check_same_thread=False)
        connection.text_factory = lambda data: data.decode(errors="replace")
        return connection

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool)


def _server_engine(uri: str) -> Any:
    try:
        url = sa.make_url(uri)
        timeout = {} if url.get_backend_name() == "mssql" else {"connect_timeout": "10"}
        if url.get_driver_name() != "pg8000":  # Which refuses that parameter.
            url = url.set(query=timeout | dict(url.query))
        return sa.create_engine(url, pool_pre_ping=True)
    except (ImportError, ValueError, sa.exc.ArgumentError) as error:
        raise hub.SourceError(
            f"The database {uri} cannot be opened: {error}."
            " Check the URI, and that its driver is installed."
        ) from error
