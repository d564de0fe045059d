"""Sorts the SDK's errors into retry and stop."""

import contextlib
import re
from collections.abc import Iterator

import hub

# The SDK keeps no status code, only a message, in which a run's name may look like one.
_STATUS = r"(?i)\b(error|status|code|http):? "
_CREDENTIALS = re.compile(rf"{_STATUS}40[13]\b|not logged in|permission|unauthorized")
_MALFORMED = re.compile(r"(?i)API.key|token")
_GONE = re.compile(rf"{_STATUS}4(00|04|09|10)\b|deleted")
_PASSING = re.compile(
    rf"{_STATUS}(429|5\d\d)\b|timed out|\btimeout\b|deadline exceeded|giving up after|dial tcp"
    r"|connection reset|in time\b"
)


@contextlib.contextmanager
def translated() -> Iterator[None]:
    from wandb import errors
    from wandb.sdk.lib.service.service_connection import WandbApiFailedError

    try:
        yield
    except errors.UsageError as error:
        raise hub.StopError(_brief(error)) from error
    except (errors.CommError, WandbApiFailedError, TimeoutError) as error:
        message = _brief(error)
        # The SDK also calls it an authentication error when it could not reach the server.
        if is_passing(error):
            raise hub.RetryError(message) from error
        malformed = isinstance(error, errors.AuthenticationError) and _MALFORMED.search(message)
        if malformed or _CREDENTIALS.search(message):
            raise hub.StopError(f"{message}. Check the API key and the entity") from error
        if _GONE.search(message):
            raise hub.StopError(f"{message}. Sync it with another wandb.id or project") from error
        raise hub.RetryError(message) from error


def is_passing(error: Exception) -> bool:
    return isinstance(error, TimeoutError) or bool(_PASSING.search(str(error)))


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__
