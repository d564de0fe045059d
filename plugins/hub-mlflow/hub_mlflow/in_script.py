"""The plugin's state in the training process, where the script may use MLflow too."""

from types import ModuleType
from typing import Any

import hub
from hub.plugins import Mirror
from hub.training import when_imported
from hub_mlflow import private, runs
from hub_mlflow.active_run import ActiveRuns
from hub_mlflow.calls import Calls
from hub_mlflow.database import ensure_database
from hub_mlflow.following import Following
from hub_mlflow.taken_params import TakenParams
from hub_mlflow.training import Training

_mirror = Mirror("mlflow")
active_runs = ActiveRuns(_mirror)
_following = Following(_mirror)
_calls = Calls(_mirror, _following, active_runs)
_taken_params = TakenParams(_mirror)


def follow() -> None:
    if not private.is_server():  # The runs that it makes are its users'.
        when_imported("mlflow", _patch)


def prepared(training: Training) -> None:
    active_runs.prepared(training)
    if run_id := training.settings.run_id:
        _taken_params.share(run_id)


def open_native(training: Training, state: dict[str, Any]) -> hub.Native:
    from mlflow import ActiveRun, MlflowClient

    run, settings = training.run, training.settings
    if settings.tracking_uri.startswith("sqlite"):
        ensure_database(settings.tracking_uri)
    client = MlflowClient(settings.tracking_uri)
    if run_id := state.get("run_id"):
        found = client.get_run(run_id)
    else:  # There is no courier, or it could not reach the store. It will find this run by its tag.
        found = runs.find_or_create(client, run, settings, None, settings.limits())
    training.native = ActiveRun(found)
    active_runs.add(training)
    _taken_params.share(found.info.run_id)
    _following.opened_by_hub(found.info.run_id, run, settings.tracking_uri)

    def end(_: hub.Status) -> None:
        active_runs.remove(training)
        if not settings.leave_open:
            _following.forget(found.info.run_id)

    return hub.Native(training.native, end)


def _patch(mlflow: ModuleType) -> None:
    active_runs.patch()
    _taken_params.patch(mlflow.MlflowClient)  # First, so that the mirror sees the script's keys.
    _calls.patch(mlflow.MlflowClient)
    when_imported("mlflow.models.model", _patch_models)


def _patch_models(module: ModuleType) -> None:
    _calls.mark(module.Model, "log")
