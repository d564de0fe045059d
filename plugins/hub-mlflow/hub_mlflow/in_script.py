"""The plugin's state in the training process, where the script may use MLflow too."""

from types import ModuleType
from typing import Any

import hub
from hub.plugins import Mirror
from hub_mlflow import runs
from hub_mlflow.active_run import ActiveRuns, Training

mirror = Mirror("mlflow")
active_runs = ActiveRuns(mirror)


def patch(_: ModuleType) -> None:
    active_runs.patch()


def open_native(training: Training, state: dict[str, Any]) -> hub.Native:
    from mlflow import ActiveRun, MlflowClient

    settings = training.settings
    client = MlflowClient(settings.tracking_uri)
    if run_id := state.get("run_id"):
        found = client.get_run(run_id)
    else:  # There is no courier, or it could not reach the store. It will find this run by its tag.
        found = runs.find_or_create(client, training.run, settings, None, settings.limits())
    training.native = ActiveRun(found)
    active_runs.add(training)
    return hub.Native(training.native, end=lambda _: active_runs.remove(training))
