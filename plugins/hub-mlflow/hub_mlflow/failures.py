"""Sorts MLflow's errors into retry, reject and stop."""

import contextlib
import re
from collections.abc import Iterator

import hub

_CREDENTIALS = ("UNAUTHENTICATED", "PERMISSION_DENIED", "CUSTOMER_UNAUTHORIZED")
_GONE = ("RESOURCE_DOES_NOT_EXIST", "INVALID_STATE")
_BAD_CONTENT = ("INVALID_PARAMETER_VALUE", "BAD_REQUEST")
_SIGN_IN = "Check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and _PASSWORD"
RESTORE = "Restore it in MLflow, or sync to another experiment"


@contextlib.contextmanager
def translated() -> Iterator[None]:
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    try:
        yield
    except MlflowException as error:
        raise _from_code(error.error_code, _brief(error.message)) from error
    except RequestException as error:  # Artifact uploads raise these bare.
        status = getattr(error.response, "status_code", 500)
        if status in (401, 403):
            raise hub.StopError(f"{error}. {_SIGN_IN}") from error
        refused = status in (400, 413)
        raise (hub.RejectError if refused else hub.RetryError)(_brief(str(error))) from error


def _from_code(code: str, message: str) -> hub.TrackerError:
    if code in _CREDENTIALS:
        return hub.StopError(f"{message}. {_SIGN_IN}")
    if code in _GONE or "must be in the 'active' state" in message:
        return hub.StopError(f"{message}. {RESTORE}")
    if "readonly database" in message:
        return hub.StopError(f"{message}. Make the database and its folder writable")
    if code in _BAD_CONTENT or "error code 413" in message:
        return hub.RejectError(message)
    # A refused connection is an INTERNAL_ERROR, like the content that hub never lets through.
    return hub.RetryError(message)


def _brief(message: str) -> str:
    """The host and the root cause, out of urllib3's nested errors."""
    url = re.search(r"API request to (\w+://[^/\s]+)", message)
    cause = re.search(
        r"\[Errno -?\d+\] ([^'\")]+)|(timed out|too many \d+ error responses)", message
    )
    if url and cause:
        return f"{url[1]}: {cause[1] or cause[2]}"
    return " ".join(message.split())[:400].rstrip(".")
