"""Finds or creates the MLflow run for a hub run."""

from typing import Any

import hub
from hub.plugins import file_name, rename, warn
from hub_mlflow import databricks
from hub_mlflow.failures import RESTORE
from hub_mlflow.limits import Limits, fit_key, fit_value
from hub_mlflow.settings import Settings
from hub_mlflow.translation import NAME_TAG, NOTES_TAG

ID_TAG = "hub.run_id"
GROUP_TAG = "hub.group"
PARENT_TAG = "mlflow.parentRunId"
SCRIPT_TAG = "mlflow.source.name"
KIND_TAG = "mlflow.experimentKind"
"""It only chooses an experiment's pages."""
STATUSES: dict[hub.Status, str] = {"finished": "FINISHED", "failed": "FAILED", "killed": "KILLED"}
ENDS = {word: status for status, word in STATUSES.items()}
_BARE = "true"
"""The value of a tag of hub's, which has none."""
_CREATOR = ("mlflow.user", "mlflow.source.", "mlflow.databricks.")
"""These tags say who created a run and from what, and stay when it is resumed."""
# Without it, MLflow opens an experiment on its pages for generative apps.
_FOR_TRAINING = {KIND_TAG: "custom_model_development"}


def find_or_create(
    client: Any, run: hub.RunInfo, settings: Settings, known_id: str | None, limits: Limits
) -> Any:
    from mlflow.entities import RunTag

    tags, name = _tags(run, settings, limits), run.edits.name or settings.name or run.name
    if (native := _known(client, run, settings, known_id)) is None:
        experiment = _experiment(client, settings)
        # The tag finds the run again after a lost answer, a resume elsewhere or a lost cursor.
        native = find(client, experiment, run.id)
        if native is None:
            return client.create_run(experiment, int(run.created * 1000), tags, name)
    _refuse_deleted(native)
    if settings.data_only:
        return native
    if settings.run_id:  # What the run's creator set stays, except where the user said otherwise.
        tags = {k: v for k, v in tags.items() if k not in native.data.tags or k in settings.tags}
    tags = {k: v for k, v in tags.items() if not (k in native.data.tags and k.startswith(_CREATOR))}
    # A tag that `hub tag` has added takes no value away.
    kept = {fit_key(tag, limits.tag_key_length) for tag in run.edits.added} & {*native.data.tags}
    tags = {k: v for k, v in tags.items() if k not in kept or v != _BARE}
    changed = [RunTag(k, v) for k, v in tags.items() if native.data.tags.get(k) != v]
    client.log_batch(native.info.run_id, tags=changed, synchronous=True)
    # An old copy of the folder, or a worker's part of the run, does not know that it has ended.
    if not settings.leave_open and run.start.time * 1000 >= (native.info.end_time or 0):
        client.update_run(native.info.run_id, "RUNNING", None if name == run.id else name)
    return native


def apply_edits(client: Any, run: hub.RunInfo, settings: Settings, known_id: str | None) -> None:
    """Only tags are written. ``update_run`` would write back a status that it has read before."""
    native = _known(client, run, settings, known_id) or look_up(client, run, settings)
    if native is None:
        raise hub.StopError("MLflow does not have the run. `hub sync --from-start` makes it anew")
    _refuse_deleted(native)
    id, has, length = native.info.run_id, native.data.tags, settings.limits().tag_key_length
    if run.edits.name not in (None, native.info.run_name):
        name = fit_value(run.name, settings.limits().tag_length)
        client.set_tag(id, NAME_TAG, name, synchronous=True)
    for key in (fit_key(tag, length) for tag in _plain(run.edits.added)):
        if key not in has:
            client.set_tag(id, key, _BARE, synchronous=True)
    for key in (fit_key(tag, length) for tag in _plain(run.edits.removed)):
        if key in has and has[key].lower() in (_BARE, ""):  # One with a value is not hub's.
            client.delete_tag(id, key)


def look_up(client: Any, run: hub.RunInfo, settings: Settings) -> Any:
    """The MLflow run that a courier has filled, if there is one."""
    if settings.run_id:
        return client.get_run(settings.run_id)
    return find(client, _experiment(client, settings), run.id)


def find(client: Any, experiment: str, hub_id: str) -> Any:
    from mlflow.entities import ViewType
    from mlflow.exceptions import MlflowException

    # `file_name` leaves no character that means anything in a filter.
    query = f"tags.`{ID_TAG}` = '{file_name(hub_id)}'"
    try:
        found = client.search_runs([experiment], query, ViewType.ALL, max_results=10)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None  # A notebook's experiment comes to be with its first run.
    return min(found, key=lambda run: run.info.lifecycle_stage != "active", default=None)


def _known(client: Any, run: hub.RunInfo, settings: Settings, known_id: str | None) -> Any:
    if not (run_id := settings.run_id or known_id):
        return None
    native = _get(client, run_id, created_by_hub=not settings.run_id)
    # The folder's word is not enough to write into another run.
    is_ours = settings.run_id or native.data.tags.get(ID_TAG) == file_name(run.id)
    return native if is_ours else None


def _refuse_deleted(native: Any) -> None:
    if native.info.lifecycle_stage != "active":
        raise hub.StopError(f"the MLflow run {native.info.run_id} is deleted. {RESTORE}")


def _plain(tags: list[str]) -> list[str]:
    """Without those that would take the place of MLflow's own or hub's."""
    return [tag for tag in tags if not tag.startswith("mlflow.") and tag not in (ID_TAG, GROUP_TAG)]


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

    if settings.notebook:
        return databricks.notebook_experiment(client, settings.notebook)
    if not settings.experiment_name:
        parent = settings.parent_run_id
        return settings.experiment_id or str(client.get_run(parent).info.experiment_id)
    if databricks.is_databricks(settings.tracking_uri):
        databricks.require_path(settings.experiment_name, hub.StopError)
    name = fit_value(settings.experiment_name, 250)
    experiment = client.get_experiment_by_name(name)
    if experiment is None and settings.azure and "/" in name:
        # Azure ML would create it, and never find it again.
        name = rename(name, name.replace("/", "_"), 250)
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
        GROUP_TAG: run.group,
        PARENT_TAG: settings.parent_run_id,
        NOTES_TAG: settings.notes or run.notes,
        SCRIPT_TAG: " ".join(run.start.command[1:2]),
    }
    tags = {key: value for key, value in own.items() if value}
    tags |= dict.fromkeys(_plain(run.tags), _BARE) | settings.tags
    # The store adds a few of its own, and those of a parent, git and media may follow.
    most = len(tags) if limits.tags is None else limits.tags - 12
    if len(tags) > most:
        warn(f"mlflow takes {most} tags here; left out: {', '.join(list(tags)[most:])}.")
    return {
        fit_key(key, limits.tag_key_length): fit_value(value, limits.tag_length)
        for key, value in list(tags.items())[:most]
    }
