"""Reads through MLflow's client: from a server, or from a platform that acts as one."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import hub
from hub.plugins import env_text
from hub_mlflow import private
from hub_mlflow.connection import Connection
from hub_mlflow.runs import KIND_TAG
from hub_mlflow.source import store
from hub_mlflow.source.store import Model, Point, StoredRun

T = TypeVar("T")

PAGE_RUNS, PAGE_POINTS = 500, 25_000
PAUSES = (0.25, 0.5, 1, 2, 4, 8, 15)
"""Seconds before each retry."""
FIRST_ANSWER_SECONDS = 15
_HISTORY = "/api/2.0/mlflow/metrics/get-history"
_LONGEST_PAUSE = 120
_KEYS_AT_ONCE = 4
"""Each key's history is a request of its own, and most of that is waiting."""


class ServerStore:
    """A server that has never answered gets one try, as does a kind of request that keeps failing.

    Otherwise a broken artifact store, say, would be waited for anew with each run.
    """

    folder: Path | None = None

    def __init__(self, uri: str, connection: Connection) -> None:
        self.uri, self._connection, self._client = uri, connection, connection.client
        self._has_answered = False
        self._failing: set[str] = set()
        self._threads = ThreadPoolExecutor(_KEYS_AT_ONCE, "hub-mlflow")

    def runs(self, wanted: hub.Wanted) -> Iterator[StoredRun | hub.Damage | hub.LeftOut]:
        from mlflow.entities import ViewType

        search = partial(self._client.search_experiments, ViewType.ALL, PAGE_RUNS)
        for experiment in [each for page in self._pages(search) for each in page]:
            if not store.is_wanted(experiment.name, wanted):
                continue
            if experiment.lifecycle_stage == "deleted":
                yield hub.LeftOut(store.DELETED_EXPERIMENTS)
                continue
            yield hub.LeftOut(store.EXPERIMENT_TAGS, len(experiment.tags.keys() - {KIND_TAG}))
            try:
                found = self._search(experiment.experiment_id, _filter(wanted))
            except hub.TrackerError as error:  # The user may have no right to this one.
                yield hub.Damage(f"The experiment {experiment.name!r} cannot be read: {error}")
                continue
            for run in found:
                is_deleted = run.info.lifecycle_stage == "deleted"
                yield hub.LeftOut(store.DELETED_RUNS) if is_deleted else _run(run, experiment.name)

    def find(self, run_id: str) -> StoredRun | None:
        run = self.call(partial(_unless_gone, self._client.get_run, run_id))
        return _run(run, "") if run and run.info.lifecycle_stage != "deleted" else None

    def params(self, run: StoredRun) -> dict[str, str]:
        return dict(run.native.data.params)

    def points(self, run: StoredRun) -> Iterator[list[Point]]:
        def fetch_all(keys: list[str], tokens: list[str | None]) -> list[Any]:
            return list(self._threads.map(partial(self._history, run.id), keys, tokens))

        pending: dict[str, str | None] = dict.fromkeys(run.native.data.metrics)
        while keys := list(pending)[: 4 * _KEYS_AT_ONCE]:
            tokens = [pending.pop(key) for key in keys]
            pages = self.call(partial(fetch_all, keys, tokens))
            for key, token, (page, following) in zip(keys, tokens, pages, strict=True):
                yield page
                if _goes_on(token, following):
                    pending[key] = following

    def models(self, run: StoredRun) -> Iterator[Model]:
        for output in run.native.outputs.model_outputs if run.native.outputs else ():
            get = partial(_unless_gone, self._client.get_logged_model, output.model_id)
            if model := self.call(get):
                yield Model(model.model_id, model.name, model.artifact_location)

    def call(self, request: partial[T]) -> T:
        kind = request.func.__name__
        pauses = [] if kind in self._failing else list(PAUSES)
        while True:
            is_patient = self._has_answered or env_text("MLFLOW_HTTP_REQUEST_TIMEOUT")
            try:
                with self._connection.calling(timeout=None if is_patient else FIRST_ANSWER_SECONDS):
                    answer = request()
            except hub.RetryError as error:
                self._has_answered |= getattr(error.__cause__, "response", None) is not None
                if not (pauses and self._has_answered):
                    self._failing.add(kind)
                    raise hub.SourceError(
                        f"MLflow at {self.uri} is not available: {error}."
                        " Check the address and the server, and try again."
                    ) from error
                time.sleep(max(pauses.pop(0), min(error.after or 0, _LONGEST_PAUSE)))
            else:
                self._has_answered = True
                self._failing.discard(kind)
                return answer

    def _history(self, run_id: str, key: str, token: str | None) -> tuple[list[Point], str | None]:
        """A page, and the next one's token. A platform's plugin may have its own way to ask."""
        if not self.uri.startswith("http"):
            page = private.history_page(self._client, run_id, key, PAGE_POINTS, token)
            return [(m.timestamp or 0, m.step or 0, key, m.value) for m in page], page.token
        asked = {"run_id": run_id, "metric_key": key, "max_results": PAGE_POINTS}
        answer = private.get_json(self._client, _HISTORY, asked | {"page_token": token})
        points = [
            (int(m.get("timestamp", 0)), int(m.get("step", 0)), key, float(m.get("value", 0)))
            for m in answer.get("metrics", ())
        ]
        return points, answer.get("next_page_token")

    def _search(self, experiment_id: str, query: str) -> list[Any]:
        from mlflow.entities import ViewType

        search = partial(self._client.search_runs, [experiment_id], query, ViewType.ALL, PAGE_RUNS)
        try:
            # A run that begins meanwhile pushes another onto the next page too.
            return list({run.info.run_id: run for p in self._pages(search) for run in p}.values())
        except hub.RejectError:
            if not query:
                raise
            return self._search(experiment_id, "")  # Not every platform knows every filter.

    def _pages(self, search: Callable[..., Any]) -> Iterator[Any]:
        token = None
        while True:
            yield (page := self.call(partial(search, page_token=token)))
            if not _goes_on(token, page.token):
                return
            token = page.token


def _unless_gone(get: Callable[[str], Any], id: str) -> Any:
    from mlflow.exceptions import MlflowException

    try:
        return get(id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _goes_on(token: str | None, following: str | None) -> bool:
    if following and following == token:
        raise hub.SourceError("MLflow gives the same page again and again.")
    return bool(following)


def _filter(wanted: hub.Wanted) -> str:
    """It may let more runs pass than hub will."""
    earliest, latest = store.start_times(wanted)
    clauses = [f"attributes.start_time >= {earliest}"] if earliest is not None else []
    clauses += [f"attributes.start_time <= {latest}"] if latest is not None else []
    name = wanted.name or ""
    # A run without a name goes by its id.
    if re.fullmatch(r"[\w*? ./=-]+", name) and not re.fullmatch("[0-9a-f*?]+", name):
        clauses.append(f"tags.`mlflow.runName` LIKE '{name.replace('*', '%').replace('?', '_')}'")
    return " AND ".join(clauses)


def _run(run: Any, experiment: str) -> StoredRun:
    info = run.info
    return StoredRun(
        id=info.run_id,
        experiment=experiment,
        name=info.run_name,
        status=info.status,
        start=info.start_time,
        end=info.end_time,
        user=info.user_id,
        artifact_uri=info.artifact_uri or "",
        tags=dict(run.data.tags),
        datasets=len(run.inputs.dataset_inputs) if run.inputs else 0,
        native=run,
    )
