"""Turns the SDK's errors into hub's."""

import contextlib
import re
from collections.abc import Iterator

import hub
from hub.plugins import http_error
from hub_wandb import private

# The SDK keeps no status, only a message, in which a run's name may look like one.
_STATUS = re.compile(r"(?i)\b(?:error|status|code|http):? ([45]\d\d)\b")
_PASSING = re.compile(
    r"timed out|\btimeout\b|deadline exceeded|giving up after|dial tcp|connection reset|in time\b"
)
# GraphQL gives some refusals in words, with the status 200.
_IN_WORDS = {
    401: re.compile(r"(?i)not logged in|permission|unauthorized|API.key|\btoken\b"),
    410: re.compile(r"\bdeleted\b"),
}
_SIGN_IN = "Check the API key and the entity"
_ELSEWHERE = "Check WANDB_BASE_URL, or sync it with another wandb.id or project"


def error_for(message: str, status: int | None = None) -> hub.TrackerError | None:
    """The error that a message of the SDK's stands for. ``None`` if the message does not say."""
    if status is None and (found := _STATUS.search(message)):
        status = int(found[1])
    if status is None and _PASSING.search(message):
        return hub.RetryError(message)
    status = status or next((s for s, words in _IN_WORDS.items() if words.search(message)), None)
    return http_error(status, message, sign_in=_SIGN_IN, missing=_ELSEWHERE) if status else None


@contextlib.contextmanager
def translated(*, content: bool = False) -> Iterator[None]:
    """Around calls of the SDK. Only ``content`` can be rejected: for the run, that is a stop."""
    from wandb import errors

    failures = (errors.CommError, private.api_failure(), TimeoutError)
    try:
        yield
    except errors.UsageError as error:
        raise hub.StopError(str(error)) from error
    except failures as error:
        message = str(error) or type(error).__name__
        meant = error_for(message) or hub.RetryError(message)
        if isinstance(meant, hub.RejectError) and not content:
            meant = hub.StopError(f"{meant}. {_ELSEWHERE}")
        raise meant from error
