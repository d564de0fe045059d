"""From options, MLflow's variables and the user's open run to where the data goes."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import msgspec

import hub
from hub.plugins import absolute, env_flag, env_text

SQLITE = "sqlite:///"

_claims: dict[str, str] = {}
"""For each ``MLFLOW_RUN_ID`` that this process has seen, the hub run that got it."""


class Options(msgspec.Struct, kw_only=True):
    tracking_uri: str | None = None
    experiment_name: str | None = None
    artifact_location: str | None = None
    run_id: str | None = None
    tags: dict[str, Any] | str | None = None
    nested_run: bool = False
    max_params: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Settings(msgspec.Struct, kw_only=True, omit_defaults=True):
    tracking_uri: str
    experiment_name: str | None = None
    experiment_id: str | None = None
    artifact_location: str | None = None
    run_id: str | None = None
    parent_run_id: str | None = None
    leave_open: bool = False
    """The user opened the run, and will end it."""
    tags: dict[str, str] = {}
    azure: bool = False
    max_params: int | None = None

    def destination(self) -> str:
        if self.run_id:
            return f"{self.tracking_uri} run {self.run_id}"
        if self.experiment_name:
            return f"{self.tracking_uri} experiment {self.experiment_name}"
        where = f"id {self.experiment_id}" if self.experiment_id else f"of {self.parent_run_id}"
        return f"{self.tracking_uri} experiment {where}"


def resolve(run: hub.RunInfo, options: Options) -> Settings:
    native = sys.modules.get("mlflow")  # Only if the user has imported it.
    native = native if hasattr(native, "active_run") else None
    in_code = native.get_tracking_uri() if native and native.is_tracking_uri_set() else None
    uri = _absolute_uri(
        options.tracking_uri or in_code or env_text("MLFLOW_TRACKING_URI") or _default()
    )
    settings = Settings(
        tracking_uri=uri,
        experiment_name=env_text("MLFLOW_EXPERIMENT_NAME") or options.experiment_name,
        artifact_location=options.artifact_location and _absolute_uri(options.artifact_location),
        tags=_tags(options.tags, "The option tags") | _tags(env_text("MLFLOW_TAGS"), "MLFLOW_TAGS"),
        azure=uri.startswith("azureml:") or env_text("AML_CloudName") == "AzureCloud",
        max_params=_max_params(options),
    )
    nested = env_flag("MLFLOW_NESTED_RUN", default=options.nested_run)
    active = (
        native.active_run() if native and _absolute_uri(native.get_tracking_uri()) == uri else None
    )
    given = env_text("MLFLOW_RUN_ID")
    # A platform's run is for the process's first run. Later ones, such as trials, nest under it.
    taken = given is not None and _claims.setdefault(given, run.id) != run.id
    given = given or options.run_id
    if given and not (active and active.info.run_id == given):
        if nested or taken:
            settings.parent_run_id = given
        else:
            settings.run_id = given
    elif active and (nested or run.parent):
        settings.parent_run_id = active.info.run_id
    elif active:
        settings.run_id, settings.leave_open = active.info.run_id, True
    if not (settings.experiment_name or settings.run_id or settings.parent_run_id):
        settings.experiment_id = env_text("MLFLOW_EXPERIMENT_ID")  # As `set_experiment` sets it.
        settings.experiment_name = None if settings.experiment_id else run.project
    return settings


def _default() -> str:
    """As MLflow chooses, except that it would choose a file store that it then refuses."""
    legacy = env_flag("MLFLOW_ALLOW_FILE_STORE") and any(
        Path(absolute("mlruns")).glob("[0-9]*/meta.yaml")
    )
    return "mlruns" if legacy else f"{SQLITE}mlflow.db"


def _absolute_uri(uri: str) -> str:
    """A later sync may run in any folder."""
    if uri.startswith(SQLITE):
        return SQLITE + absolute(uri.removeprefix(SQLITE))
    if uri == "databricks" or (":" in uri[2:] and not os.path.isabs(uri)):
        return uri.rstrip("/")
    return absolute(uri)


def _tags(given: dict[str, Any] | str | None, source: str) -> dict[str, str]:
    try:
        tags = json.loads(given) if isinstance(given, str) else given or {}
        return {str(key): str(value) for key, value in tags.items()}
    except (ValueError, AttributeError):
        raise hub.OptionError(
            f'{source} must be a JSON object for MLflow, such as {{"team": "vision"}}.'
        ) from None


def _max_params(options: Options) -> int | None:
    text = env_text("MLFLOW_MAX_LOG_PARAMS")
    if text is not None and not text.isdecimal():
        raise hub.OptionError(f"MLFLOW_MAX_LOG_PARAMS is {text!r}. Set it to a whole number.")
    return options.max_params if text is None else int(text)
