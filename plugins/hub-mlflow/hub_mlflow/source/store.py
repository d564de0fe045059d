"""What the source needs of a store, whether that is a database, files or a server."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec import Struct

import hub

T = TypeVar("T")

Point = tuple[int, int, str, float]
"""Milliseconds, step, key and value."""

DELETED_RUNS = "deleted runs"
DELETED_EXPERIMENTS = "deleted experiments"
EXPERIMENT_TAGS = "tags and descriptions of experiments"
REGISTERED_MODELS = "registered models"
TRACES = "traces"


class StoredRun(Struct, kw_only=True):
    """A run in MLflow's own terms. Times are in milliseconds."""

    id: str
    experiment: str
    name: str | None
    status: str
    start: int | None
    end: int | None
    user: str | None
    artifact_uri: str
    tags: dict[str, str]
    datasets: int = 0
    native: Any = None
    """What else its store has read already."""


class Model(NamedTuple):
    """A logged model, whose files lie apart from its run's."""

    id: str
    name: str
    artifact_uri: str


class Store(Protocol):
    """It is only ever read."""

    uri: str

    @property
    def folder(self) -> Path | None:
        """Where it lies, if that is on this machine."""

    def runs(self, wanted: hub.Wanted) -> Iterator[StoredRun | hub.Damage | hub.LeftOut]: ...

    def find(self, run_id: str) -> StoredRun | None:
        """Unless it is deleted."""

    def params(self, run: StoredRun) -> dict[str, str]: ...

    def points(self, run: StoredRun) -> Iterator[list[Point] | hub.Damage]:
        """In pages, in any order."""

    def models(self, run: StoredRun) -> Iterable[Model]: ...

    def call(self, request: partial[T]) -> T:
        """Make a request to the server or the bucket that has this store's files."""


def is_wanted(experiment: str, wanted: hub.Wanted) -> bool:
    return wanted.project in (None, experiment) or fnmatchcase(experiment, wanted.project or "")


def start_times(wanted: hub.Wanted) -> tuple[int | None, int | None]:
    """The earliest and the latest that may pass, in milliseconds."""
    since, until = wanted.since, wanted.until
    return (
        None if since is None else int(since * 1000) - 1,
        None if until is None else int(until * 1000) + 1,
    )
