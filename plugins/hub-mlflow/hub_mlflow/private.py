"""Every use of a name that MLflow does not document."""

from functools import cache
from typing import Any

from hub.plugins import private_api

MLFLOW = "mlflow-skinny"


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
