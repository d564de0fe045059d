"""Sorts the SDK's errors into retry and stop."""

import contextlib
import re
from collections.abc import Iterator

import hub

_CREDENTIALS = re.compile(r"\b40[13]\b|not logged in|permission|unauthorized", re.IGNORECASE)
_GONE = re.compile(r"\b4(00|04|09|10)\b|deleted", re.IGNORECASE)
_PASSING = re.compile(
    r"\b(429|5\d\d)\b|timed? ?out|deadline exceeded|connection (refused|reset)|no such host",
    re.IGNORECASE,
)


@contextlib.contextmanager
def translated() -> Iterator[None]:
    from wandb import errors

    try:
        yield
    except errors.UsageError as error:
        raise hub.StopError(_brief(error)) from error
    except (errors.CommError, TimeoutError) as error:
        message = _brief(error)
        # The SDK also calls it an authentication error when it could not reach the server.
        if is_passing(error):
            raise hub.RetryError(message) from error
        if isinstance(error, errors.AuthenticationError) or _CREDENTIALS.search(message):
            raise hub.StopError(f"{message}. Check the API key and the entity") from error
        if _GONE.search(message):
            raise hub.StopError(f"{message}. Sync it with another wandb.id or project") from error
        raise hub.RetryError(message) from error


def is_passing(error: Exception) -> bool:
    return isinstance(error, TimeoutError) or bool(_PASSING.search(str(error)))


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__
