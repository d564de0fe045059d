"""For trackers whose backend is a server."""

import time

from hub.errors import RejectError, RetryError, StopError, TrackerError, one_line

_BAD_CONTENT = (400, 413, 415, 422)
_PASSING = (408, 423, 425, 429)


def http_error(
    status: int,
    message: str,
    *,
    retry_after: str | None = None,
    sign_in: str = "Check the credentials",
    missing: str = "Check the address, and that the run was not deleted",
) -> TrackerError:
    """The error to raise for an HTTP status.

    408, 423, 425, 429 and 5xx are retried, no sooner than the header ``retry_after`` says. 400,
    413, 415 and 422 reject the content. The rest stop: 401, 403 and 407 with the remedy
    ``sign_in``, and others with ``missing``.
    """
    message = one_line(message, 400).rstrip(".")
    message = message if str(status) in message else f"HTTP {status}: {message}"
    if status in _PASSING or status >= 500:
        return RetryError(message, after=_seconds(retry_after or ""))
    if status in _BAD_CONTENT:
        return RejectError(message)
    return StopError(f"{message}. {sign_in if status in (401, 403, 407) else missing}")


def _seconds(header: str) -> float | None:
    """The header holds seconds, or a date."""
    from email.utils import parsedate_to_datetime

    try:
        if header.strip().isdecimal():
            return float(header)
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError:
        return None
