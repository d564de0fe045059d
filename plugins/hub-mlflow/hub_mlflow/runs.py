"""Connects to a store, and finds or creates the MLflow run for a hub run."""

import contextlib
import glob
import os
import shlex
import shutil
from pathlib import Path
from typing import Any

import hub
from hub.plugins import file_name, warn
from hub_mlflow.failures import RESTORE
from hub_mlflow.limits import Limits, fit_key, fit_value
from hub_mlflow.settings import SQLITE, Settings

ID_TAG = "hub.run_id"
PARENT_TAG = "mlflow.parentRunId"
# Without it, MLflow opens an experiment on its pages for generative apps.
_FOR_TRAINING = {"mlflow.experimentKind": "custom_model_development"}


def connect(uri: str) -> Any:
    from mlflow import MlflowClient

    try:
        if uri.startswith(SQLITE):
            database = Path(uri.removeprefix(SQLITE).partition("?")[0])
            if not os.path.exists(database):
                _create_database(database)
        return MlflowClient(uri)
    except ImportError as error:
        if not (error.name or "").startswith("sqlalchemy."):
            raise
        raise hub.StopError(
            f"this MLflow is too old for the installed SQLAlchemy ({error.name} has changed)."
            " Upgrade MLflow, or pip install 'sqlalchemy<2.1'"
        ) from error


def _create_database(database: Path) -> None:
    """One job builds it, under another name: MLflow's set-up survives neither a race nor a kill."""
    from filelock import FileLock
    from mlflow import MlflowClient

    lock = database.with_name(f".{database.name}.lock")
    try:
        database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            if not database.exists():
                for stale in database.parent.glob(f".{glob.escape(database.name)}.draft-*"):
                    stale.unlink()
                draft = database.with_name(f".{database.name}.draft-{os.urandom(4).hex()}")
                MlflowClient(f"{SQLITE}{draft}").search_experiments(max_results=1)
                # A copy, because MLflow keeps the draft open, and Windows renames no open file.
                shutil.copyfile(draft, draft.with_name(f"{draft.name}-copy")).replace(database)
                with contextlib.suppress(OSError):
                    draft.unlink()
    except OSError as error:
        raise hub.StopError(
            f"cannot create {database}: {error.strerror}. Choose another tracking_uri"
        ) from error
    with contextlib.suppress(OSError):
        lock.unlink()  # Whoever still waits for it finds the database there.


def find_or_create(
    client: Any, run: hub.RunInfo, settings: Settings, known_id: str | None, limits: Limits
) -> Any:
    tags = _tags(run, settings, limits)
    if run_id := settings.run_id or known_id:
        native = _get(client, run_id, created_by_hub=not settings.run_id)
    else:
        experiment = _experiment(client, settings)
        # The tag finds the run again after a lost answer, a resume elsewhere or a lost cursor.
        native = find(client, experiment, run.id)
        if native is None:
            return client.create_run(experiment, int(run.created * 1000), tags, run.name)
    if native.info.lifecycle_stage != "active":
        raise hub.StopError(f"the MLflow run {native.info.run_id} is deleted. {RESTORE}")
    if settings.run_id:  # What the run's creator set stays, except where the user said otherwise.
        tags = {k: v for k, v in tags.items() if k not in native.data.tags or k in settings.tags}
    for key, value in tags.items():
        if native.data.tags.get(key) != value:
            client.set_tag(native.info.run_id, key, value, synchronous=True)
    if not settings.leave_open:
        client.update_run(native.info.run_id, "RUNNING", None if run.name == run.id else run.name)
    return native


def find(client: Any, experiment: str, hub_id: str) -> Any:
    from mlflow.entities import ViewType

    # `file_name` leaves no character that means anything in a filter.
    query = f"tags.`{ID_TAG}` = '{file_name(hub_id)}'"
    found = client.search_runs([experiment], query, ViewType.ALL, max_results=10)
    return min(found, key=lambda run: run.info.lifecycle_stage != "active", default=None)


def link(uri: str, native: Any) -> str:
    if uri.startswith(("http://", "https://")):
        return f"{uri}/#/experiments/{native.info.experiment_id}/runs/{native.info.run_id}"
    if uri.startswith(("azureml:", "databricks")):
        return f"run {native.info.run_id} in {uri}"
    from importlib.metadata import distributions

    # mlflow-skinny, which is all that logging needs, has no pages to show.
    viewer = "" if any(distributions(name="mlflow")) else "pip install mlflow && "
    return f"{viewer}mlflow ui --backend-store-uri {shlex.quote(uri)}"


def _get(client: Any, run_id: str, *, created_by_hub: bool) -> Any:
    from mlflow.exceptions import MlflowException

    try:
        return client.get_run(run_id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        remedy = "`hub sync --from-start` makes it anew" if created_by_hub else "Check its id"
        raise hub.StopError(f"the MLflow run {run_id} does not exist. {remedy}") from error


def _experiment(client: Any, settings: Settings) -> str:
    from mlflow.exceptions import MlflowException

    if not settings.experiment_name:
        parent = settings.parent_run_id
        return settings.experiment_id or str(client.get_run(parent).info.experiment_id)
    name = fit_value(settings.experiment_name, 250)
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        try:
            return str(client.create_experiment(name, settings.artifact_location, _FOR_TRAINING))
        except MlflowException:
            experiment = client.get_experiment_by_name(name)  # Another job was faster.
            if experiment is None:
                raise
    if experiment.lifecycle_stage != "active":
        raise hub.StopError(f"the MLflow experiment {name!r} is deleted. {RESTORE}")
    return str(experiment.experiment_id)


def _tags(run: hub.RunInfo, settings: Settings, limits: Limits) -> dict[str, str]:
    own = {
        ID_TAG: file_name(run.id),
        "hub.group": run.group,
        PARENT_TAG: settings.parent_run_id,
        "mlflow.note.content": run.notes,
        "mlflow.source.name": " ".join(run.start.command[1:2]),
    }
    tags = {key: value for key, value in own.items() if value}
    tags |= dict.fromkeys(run.tags, "true") | settings.tags
    # The store adds a few of its own, and a parent may follow.
    most = len(tags) if limits.tags is None else limits.tags - 5
    if len(tags) > most:
        warn(f"mlflow takes {most} tags here; left out: {', '.join(list(tags)[most:])}.")
    return {
        fit_key(key, limits.tag_key_length): fit_value(value, limits.tag_length)
        for key, value in list(tags.items())[:most]
    }
