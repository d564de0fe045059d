"""Gives MLflow's errors the status that they stand for, which says whether to retry."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import hub
from hub.plugins import http_error

RESTORE = "Restore it in MLflow, or sync to another experiment"
_REMEDIES = {
    "must be in the 'active' state": RESTORE,
    "INVALID_STATE": RESTORE,
    "readonly database": "Make the database and its folder writable",
    "out-of-date database schema": "Run `mlflow db upgrade` on it, or use the MLflow that made it",
}
# MLflow calls nearly all of SQLAlchemy's errors a bad request, even a pool that is exhausted.
# They end in a link with the error's code; only these two, DataError and IntegrityError, are ours.
_DATABASE_TROUBLE = re.compile(r"QueuePool limit|sqlalche\.me/e/\d+/(?!9h9h|gkpj)")


@contextlib.contextmanager
def translated(sign_in: str) -> Iterator[None]:
    """Raise hub's errors for MLflow's. ``sign_in`` is the remedy for refused credentials."""
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    try:
        yield
    except MlflowException as error:
        code, status = error.error_code, error.get_http_status_code()
        raise _classify(error, code, status, sign_in) from error
    except (RequestException, TimeoutError) as error:  # From uploads, and from Databricks' SDK.
        raise _classify(error, "", 500, sign_in) from error


def distrust(reason: str) -> hub.StopError:
    """For a sync that will not take the word of a run's folder."""
    return hub.StopError(f"{reason}. If you trust this store, name it in MLFLOW_TRACKING_URI")


def _classify(error: Exception, code: str, status: int, sign_in: str) -> hub.TrackerError:
    """``status`` is what MLflow makes of the error's ``code``: 500 where it has no idea."""
    text = str(error)
    for symptom, remedy in _REMEDIES.items():
        if symptom == code or symptom in text:
            return hub.StopError(f"{_brief(text)}. {remedy}")
    response: Any = getattr(error, "response", None)
    if response is not None and status == 500 and not response.ok:
        status = response.status_code
    if status == 409 or (code == "BAD_REQUEST" and _DATABASE_TROUBLE.search(text)):
        return hub.RetryError(_brief(text))
    problem = http_error(
        status,
        _brief(text),
        retry_after=None if response is None else response.headers.get("Retry-After"),
        sign_in=sign_in,
        missing=RESTORE if code == "RESOURCE_DOES_NOT_EXIST" else "Check the tracking URI",
    )
    if response is None:  # A local store, or no answer at all.
        problem.args = (str(problem).removeprefix(f"HTTP {status}: "),)
    return problem


def _brief(message: str) -> str:
    """The host and the root cause, out of urllib3's nested errors."""
    url = re.search(r"API request to (\w+://[^/\s]+)", message)
    cause = re.search(r"\[Errno -?\d+\] ([^'\")]+)|(timed out)", message)
    if url and cause:
        return f"{url[1]}: {cause[1] or cause[2]}"
    return " ".join(message.removeprefix("INTERNAL_ERROR: ").split())[:400].rstrip(".")
