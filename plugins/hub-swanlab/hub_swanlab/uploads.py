"""Tells what the server has taken. The SDK drops what it refuses, and only prints a warning."""

import time
from dataclasses import replace
from typing import Any

import hub
from hub.plugins import http_error
from hub_swanlab import private
from hub_swanlab.settings import SIGN_IN

_POLL_SECONDS = 0.005


class Uploads:
    """Follows hub's records in an online run. The script's own are left to the SDK."""

    def __init__(self, native: Any) -> None:
        self.expected: set[int] = set()
        """The numbers of hub's records that may still be on their way."""
        self._refusal: Exception | None = None
        self._outage: hub.RetryError | None = None
        self._rounds = 0
        self._transport = private.Transport(native, self._review)

    def check(self) -> None:
        """Raise if the server refuses what was just written. An outage is left to ``confirm``."""
        if not self._outage:
            self._wait()
            refusal, self._refusal = self._refusal, None
            if refusal:
                raise refusal

    def confirm(self) -> None:
        """Return only if the server has everything."""
        self._wait()
        if self._refusal:  # Too late to say which event it was. The cursor is still before it.
            raise hub.StopError(str(self._refusal))
        if self.expected:
            raise self._outage or hub.RetryError("SwanLab has yet to take the data")

    def _wait(self) -> None:
        """Until hub's records are uploaded, or one more try has failed."""
        rounds = self._rounds
        self._transport.wake()
        while True:
            has_failed = self._outage and self._rounds > rounds
            self.expected &= self._transport.waiting()
            if not self.expected or has_failed:
                return
            if not self._transport.is_alive():
                raise hub.StopError("the SDK's uploading thread has ended")
            time.sleep(_POLL_SECONDS)

    def _review(self, result: Any) -> Any:
        """On the SDK's thread. It would also drop what a server asks it to send later."""
        again = {record.num: record for record in result.remaining_records}
        outage = None
        for failure in result.failures:
            error = translated(failure.exception or hub.RejectError(failure.message))
            records = {record.num: record for record in failure.records}
            if records.keys() <= again.keys():
                outage = hub.RetryError(str(error))
            elif isinstance(error, hub.RetryError):
                again, outage = again | records, error
            elif not self.expected.isdisjoint(records):
                self._refusal = error
        self._outage, self._rounds = outage, self._rounds + 1
        return replace(result, remaining_records=[*again.values()])


def translated(error: BaseException) -> Exception:
    """One of the SDK's errors as a retry, a rejection or a stop."""
    import requests

    cause = error.__cause__ if isinstance(error.__cause__, requests.RequestException) else error
    if (response := getattr(cause, "response", None)) is not None:
        return http_error(
            response.status_code,
            str(cause),
            retry_after=response.headers.get("Retry-After"),
            sign_in=SIGN_IN,
            missing="Check the server, the workspace, and that the run was not deleted",
        )
    if isinstance(cause, requests.ConnectionError | requests.Timeout):
        return hub.RetryError(f"SwanLab does not answer ({type(cause).__name__})")
    return error if isinstance(error, hub.RejectError) else hub.StopError(str(error))
