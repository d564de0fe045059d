"""From options, MLflow's variables and the user's open run to where the data goes."""

import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

import msgspec

import hub
from hub.plugins import Variable, absolute, claim_run_id, env_flag, env_text, warn
from hub_mlflow import databricks, private
from hub_mlflow.context import context_tags
from hub_mlflow.limits import AZURE, Limits

SQLITE = "sqlite:///"

Count = Annotated[int, msgspec.Meta(ge=0)]


class Options(msgspec.Struct, kw_only=True):
    """``resolve`` reads the variables of the URI, the id and the tags, which have rules too.

    The built-ins take any text in a variable, so these do.
    """

    tracking_uri: str | None = None
    experiment_name: Annotated[str | None, Variable("MLFLOW_EXPERIMENT_NAME", overrides=True)] = (
        None
    )
    artifact_location: str | None = None
    logging_dir: str | None = None
    """accelerate's name for ``artifact_location``."""
    run_id: str | None = None
    run_name: str | None = None
    description: str | None = None
    tags: dict[str, Any] | str | None = None
    nested_run: Annotated[bool | str | None, Variable("MLFLOW_NESTED_RUN", overrides=True)] = None
    max_params: Annotated[Count | str | None, Variable("MLFLOW_MAX_LOG_PARAMS", overrides=True)] = (
        None
    )
    data_only: bool = False
    """Leave the name, tags and status of the run ``run_id`` as they are."""


class Settings(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Where a run goes. They are saved in its folder, for a later sync."""

    tracking_uri: str
    server: str | None = None
    """As a URL, where the tracking URI of Databricks or SageMaker is none."""
    notebook: databricks.Notebook | None = None
    """The run goes to this notebook's experiment."""
    experiment_name: str | None = None
    experiment_id: str | None = None
    artifact_location: str | None = None
    run_id: str | None = None
    parent_run_id: str | None = None
    leave_open: bool = False
    """The user opened the run, and will end it."""
    data_only: bool = False
    name: str | None = None
    notes: str | None = None
    tags: dict[str, str] = {}
    monitored: bool = False
    """MLflow itself logs the run's system metrics."""
    node_id: str | None = None
    azure: bool = False
    max_params: int | None = None

    def destination(self) -> str:
        if self.run_id:
            return f"{self.tracking_uri} run {self.run_id}"
        if self.experiment_name:
            return f"{self.tracking_uri} experiment {self.experiment_name}"
        if self.notebook:
            return f"{self.tracking_uri} notebook {self.notebook.path}"
        where = f"id {self.experiment_id}" if self.experiment_id else f"of {self.parent_run_id}"
        return f"{self.tracking_uri} experiment {where}"

    def captures(self) -> list[str]:
        """What ``start_run`` would have recorded. For a run that is open already, it has."""
        system = is_on(env_text("MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING")) and not self.leave_open
        return ["system"] * system + ["git"] * (not self.run_id)

    def limits(self) -> Limits:
        limits = AZURE if self.azure else Limits()
        return limits if self.max_params is None else replace(limits, params=self.max_params)

    def is_local(self) -> bool:
        """Whether the store is files, rather than a server."""
        return urlsplit(self.tracking_uri).scheme.partition("+")[0] in ("sqlite", "file") or (
            os.path.exists(self.tracking_uri)
        )


def tracking_uri(options: Options) -> str:
    native = imported_mlflow()
    in_code = native.get_tracking_uri() if native and native.is_tracking_uri_set() else None
    return absolute_uri(
        options.tracking_uri or in_code or env_text("MLFLOW_TRACKING_URI") or _default()
    )


def resolve(run: hub.RunInfo, options: Options, active: Any) -> Settings:
    """``active`` is the run that the script has open in MLflow, if any."""
    uri = tracking_uri(options)
    location = options.artifact_location or options.logging_dir
    settings = Settings(
        tracking_uri=uri,
        experiment_name=options.experiment_name,
        artifact_location=location and absolute_uri(location),
        name=options.run_name,
        notes=options.description,
        tags=_tags(options.tags, "The option tags") | _tags(env_text("MLFLOW_TAGS"), "MLFLOW_TAGS"),
        azure=uri.startswith("azureml:") or env_text("AML_CloudName") == "AzureCloud",
        max_params=_count(options.max_params),
        node_id=env_text("MLFLOW_SYSTEM_METRICS_NODE_ID"),
    )
    _choose_run(settings, run, options, active)
    if settings.run_id and settings.leave_open and imported_mlflow():
        settings.monitored = private.is_monitored(settings.run_id)
    if not settings.run_id and run.start.pid == os.getpid():  # A sync is not the run's source.
        settings.tags |= {k: v for k, v in context_tags().items() if k not in settings.tags}
    if not (settings.experiment_name or settings.run_id or settings.parent_run_id):
        settings.experiment_id = env_text("MLFLOW_EXPERIMENT_ID")  # As `set_experiment` sets it.
        if databricks.is_databricks(uri) and not (settings.experiment_id or run.project[0] == "/"):
            settings.notebook = databricks.notebook()
        if not (settings.experiment_id or settings.notebook):
            settings.experiment_name = run.project
    if databricks.is_databricks(uri):
        settings.server = databricks.workspace_url(uri)
        # A sync also prepares, only to learn the user's servers. Its courier has the same check.
        if settings.experiment_name and not settings.run_id and run.start.pid == os.getpid():
            databricks.require_path(settings.experiment_name, hub.OptionError)
    elif uri.startswith("arn:"):
        settings.server = sagemaker_url(uri)
    return settings


def sagemaker_url(arn: str) -> str:
    """The server that an ARN stands for. SageMaker's plugin makes a host name of the region."""
    if not (match := re.fullmatch(r"arn:[\w-]+:sagemaker:([\w-]+):(\d+):([\w-]+/[\w-]+)", arn)):
        raise hub.OptionError(
            f"{arn!r} is no ARN of an MLflow server on SageMaker. Copy it from SageMaker Studio."
        )
    return "sagemaker://{1}.{0}/{2}".format(*match.groups())


def absolute_uri(uri: str) -> str:
    """A later sync may run in any folder."""
    if uri.startswith(SQLITE):
        return SQLITE + absolute(uri.removeprefix(SQLITE))
    if uri == "databricks" or (":" in uri[2:] and not os.path.isabs(uri)):
        return uri.rstrip("/")
    return absolute(uri)


def is_on(value: bool | str | None) -> bool:
    """As the built-ins read a switch: what they do not know is off."""
    return str(value).strip().lower() in ("1", "on", "t", "true", "y", "yes")


def store_of(uri: str) -> str:
    """What tells an absolute URI's store, whoever signs in and however its path is spelt."""
    if (path := local_path(uri)) is not None:
        return SQLITE * uri.startswith("sqlite") + os.path.realpath(path)
    return unquote(re.sub(r"\A(\w+)(\+\w+)?://([^/]*@)?", r"\1://", uri))


def local_path(uri: str) -> str | None:
    """The file or folder that a URI names. MLflow escapes the spaces in its default one."""
    if match := re.match(r"sqlite(?:\+\w+)?:///(?:file:)?([^?]*)", uri):
        return match[1] if os.path.exists(match[1]) else unquote(match[1])
    if match := re.match(r"file:(?://(?:localhost)?(?=/)|(?!//))(.*)", uri):
        from urllib.request import url2pathname

        return url2pathname(match[1])
    return None if uri == "databricks" or re.match(r"[a-zA-Z][\w+.-]+:", uri) else uri


def is_current_store(uri: str) -> bool:
    """Whether MLflow's fluent calls go there."""
    import mlflow

    return store_of(absolute_uri(mlflow.get_tracking_uri())) == store_of(uri)


def is_named_in_environment(uri: str) -> bool:
    """Whether the user vouches for this store, which a run's folder cannot do."""
    named = env_text("MLFLOW_TRACKING_URI")
    return named is not None and absolute_uri(named) == uri


def imported_mlflow() -> Any:
    """MLflow, if the user has imported it."""
    native = sys.modules.get("mlflow")
    return native if hasattr(native, "active_run") else None


def _choose_run(settings: Settings, run: hub.RunInfo, options: Options, active: Any) -> None:
    """Log into, or nest under, the run that is given or that the user has open."""
    if options.data_only:
        if not options.run_id:
            raise hub.OptionError("MLflow's option data_only is for a run that run_id names.")
        settings.run_id, settings.leave_open, settings.data_only = options.run_id, True, True
        return
    nested = is_on(options.nested_run)
    if active and not is_current_store(settings.tracking_uri):
        active = None
    given = env_text("MLFLOW_RUN_ID")
    # A platform's run is for the process's first run. Later ones, such as trials, nest under it.
    taken = given is not None and claim_run_id("MLFLOW_RUN_ID", run) is None
    given = given or options.run_id
    if given and not (active and active.info.run_id == given):
        if nested or taken:
            settings.parent_run_id = given
        else:
            settings.run_id = given
    elif active and (nested or run.parent or run.start.mirrored):
        settings.parent_run_id = active.info.run_id
    elif active:
        settings.run_id, settings.leave_open = active.info.run_id, True


def _default() -> str:
    """As MLflow chooses, except that it would choose a file store that it then refuses."""
    legacy = env_flag("MLFLOW_ALLOW_FILE_STORE") and any(
        Path(absolute("mlruns")).glob("[0-9]*/meta.yaml")
    )
    return "mlruns" if legacy else f"{SQLITE}mlflow.db"


def _count(given: int | str | None) -> int | None:
    if isinstance(given, str) and not given.isdecimal():
        warn(f"MLflow gets all params, since their limit {given!r} is no count.")
        return None
    return None if given is None else int(given)


def _tags(given: dict[str, Any] | str | None, source: str) -> dict[str, str]:
    try:
        tags = json.loads(given) if isinstance(given, str) else given
        return {str(key): str(value) for key, value in (tags or {}).items()}
    except (ValueError, AttributeError):
        raise hub.OptionError(
            f'{source} must be a JSON object for MLflow, such as {{"team": "vision"}}.'
        ) from None
