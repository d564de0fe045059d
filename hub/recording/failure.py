"""The exception that ended an attempt, as an event."""

import time
import traceback

from hub.capture.secrets import mask_text
from hub.events import Traceback
from hub.names import encodable, shortened

_MESSAGE_LENGTH = 10_000
_TEXT_LENGTH = 100_000


def to_traceback(error: BaseException) -> Traceback:
    """It holds no frame, and so keeps no model alive."""
    text = "".join(traceback.format_exception(error))
    # Launchers such as Hydra print the real exception, and then exit with 1.
    while isinstance(error, SystemExit) and error.__context__:
        error = error.__context__
    kind = type(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    try:
        message = str(error)
    except Exception:  # A foreign object may raise anything.
        message = ""
    return Traceback(
        time=time.time(),
        type=encodable(module + kind.__qualname__),
        message=_stored(message, _MESSAGE_LENGTH),
        text=_stored(text, _TEXT_LENGTH),
    )


def _stored(text: str, limit: int) -> str:
    # Cut twice: masking must see more than is kept, lest half of a secret remain.
    return shortened(mask_text(encodable(shortened(text, 2 * limit))), limit)
