"""Every use of a name that MLflow does not document."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from hub.plugins import env_text, private_api

MLFLOW = "mlflow-skinny"
SERVER_VARIABLE = "_MLFLOW_SERVER_FILE_STORE"


@cache
@private_api(MLFLOW)
def keep_responses() -> None:
    """Make MLflow's errors carry the ``response``, whose status and headers it throws away."""
    from mlflow.exceptions import MlflowException
    from mlflow.utils import rest_utils

    send, verify = rest_utils._get_http_response_with_retries, rest_utils.verify_rest_response

    def sending(*arguments: Any, **keywords: Any) -> Any:
        *others, _raise_on_status = arguments
        return send(*others, raise_on_status=False, **keywords)

    def verifying(response: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return verify(response, *arguments, **keywords)
        except MlflowException as error:
            error.response = response
            raise

    rest_utils._get_http_response_with_retries = sending
    rest_utils.verify_rest_response = verifying


@cache
@private_api(MLFLOW)
def keep_databricks_statuses() -> None:
    """MLflow makes a 500 of each error of Databricks' SDK that lacks one of its own codes."""
    from databricks.sdk.errors import STATUS_CODE_MAPPING, DatabricksError
    from mlflow.exceptions import ERROR_CODE_TO_HTTP_STATUS, HTTP_STATUS_TO_ERROR_CODE
    from mlflow.utils import rest_utils

    call = rest_utils._retry_databricks_sdk_call_with_exponential_backoff

    def calling(**keywords: Any) -> Any:
        try:
            return call(**keywords)
        except DatabricksError as error:
            for status, kind in STATUS_CODE_MAPPING.items():
                if isinstance(error, kind) and error.error_code not in ERROR_CODE_TO_HTTP_STATUS:
                    error.error_code = HTTP_STATUS_TO_ERROR_CODE[status]
            raise

    rest_utils._retry_databricks_sdk_call_with_exponential_backoff = calling


@private_api(MLFLOW)
def local_artifact_folder(uri: str) -> str | None:
    """Where MLflow writes the files of an artifact URI, if that is on this machine."""
    from mlflow.utils.file_utils import local_file_uri_to_path
    from mlflow.utils.uri import get_uri_scheme

    return str(local_file_uri_to_path(uri)) if get_uri_scheme(uri) in ("", "file") else None


def history_page(client: Any, run_id: str, key: str, size: int, token: str | None) -> Any:
    """The client's own method holds a whole history at once."""
    return _store_behind(client).get_metric_history(run_id, key, size, token)


def get_json(client: Any, endpoint: str, parameters: dict[str, Any]) -> Any:
    """A server's answer as it is. Making MLflow's objects of it takes as long as the request."""
    credentials, request, verify = _rest_functions(client)
    return verify(request(credentials(), endpoint, "GET", params=parameters), endpoint).json()


@private_api(MLFLOW)
def _rest_functions(client: Any) -> tuple[Any, Any, Any]:
    from mlflow.utils.rest_utils import http_request, verify_rest_response

    return _store_behind(client).get_host_creds, http_request, verify_rest_response


@private_api(MLFLOW)
def _store_behind(client: Any) -> Any:
    return client._tracking_client.store


def artifact_repository(uri: str, tracking_uri: str) -> Any:
    """For this very URI. The client would ask the store again, which may then name another."""
    find, with_profile = _repository_functions()
    return find(with_profile(uri, tracking_uri), tracking_uri=tracking_uri)


@private_api(MLFLOW)
def _repository_functions() -> tuple[Any, Any]:
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
    from mlflow.utils.uri import add_databricks_profile_info_to_artifact_uri

    return get_artifact_repository, add_databricks_profile_info_to_artifact_uri


@private_api(MLFLOW)
def downloader(repository: Any) -> Any:
    """It takes a file's path in the store, and one here. The public way lets the store choose."""
    return repository._download_file


@private_api(MLFLOW)
def databricks_notebook() -> tuple[str, str] | None:
    """The id and path of the notebook that this process runs."""
    from mlflow.utils import databricks_utils

    if not databricks_utils.is_in_databricks_notebook():
        return None
    return str(databricks_utils.get_notebook_id()), str(databricks_utils.get_notebook_path())


@private_api(MLFLOW)
def databricks_variables(uri: str) -> dict[str, str]:
    """The variables with which a child process signs in as this one does, if there are any."""
    from mlflow.exceptions import MlflowException
    from mlflow.utils.databricks_utils import get_databricks_env_vars

    try:
        return dict(get_databricks_env_vars(uri))
    except MlflowException:
        return {}


@private_api(MLFLOW)
def active_run_variables() -> tuple[Any, Any]:
    """What holds each thread's stack of active runs, and the id of its last one."""
    from mlflow.tracking import fluent

    return fluent._active_run_stack, fluent._last_active_run_id


@private_api(MLFLOW)
def active_runs(thread: int) -> list[Any]:
    """A thread's stack itself, oldest first."""
    stacks, _ = active_run_variables()
    if thread == threading.get_ident():
        return type(stacks).get(stacks)  # type: ignore[no-any-return]  # Past hub's own patch.
    return stacks.get_all_thread_values().get(thread, [])  # type: ignore[no-any-return]


@private_api(MLFLOW)
def before_last_run_is_read(find: Callable[[], str | None]) -> None:
    """``last_active_run`` takes the id that ``find`` gives, if it gives one."""
    _, last = active_run_variables()
    get = last.get
    last.get = lambda: find() or get()


@private_api(MLFLOW)
def default_experiment(find: Callable[[], str | None]) -> None:
    """Where neither ``set_experiment`` nor a variable names one, ask ``find`` first."""
    from mlflow.tracking.default_experiment import registry

    get = registry.get_experiment_id
    registry.get_experiment_id = lambda: find() or get()


def is_server() -> bool:
    """Whether this process serves for ``mlflow server``, or does one of its jobs."""
    return env_text(SERVER_VARIABLE) is not None


def is_active(run_id: str) -> bool:
    """Whether this thread has the run open."""
    return any(run.info.run_id == run_id for run in active_runs(threading.get_ident()))


@private_api(MLFLOW)
def is_monitored(run_id: str) -> bool:
    """Whether MLflow is logging system metrics to the run."""
    from mlflow.tracking import fluent

    return run_id in fluent.run_id_to_system_metrics_monitor


@private_api(MLFLOW)
def context_tags() -> dict[str, Any]:
    """What ``start_run`` would add, but for git's."""
    from mlflow.tracking.context import git_context, registry

    return dict(registry.resolve_tags(ignore=[git_context.GitRunContext]))
