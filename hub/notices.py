"""Messages to the user, through the ``hub`` logger.

They are not Python warnings: under ``-W error`` those would raise in the training loop.
"""

import contextlib
import logging
import sys
from collections.abc import Callable, Hashable

from hub.names import printable


class _Stderr(logging.Handler):
    """Prints unless the program has set up logging itself."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.root.handlers and sys.stderr is not None:
            with contextlib.suppress(OSError, ValueError):  # A closed or full stderr.
                sys.stderr.write(f"{record.getMessage()}\n")


_logger = logging.getLogger("hub")
_logger.addHandler(_Stderr())
if _logger.level == logging.NOTSET:
    _logger.setLevel(logging.INFO)


def say(message: str) -> None:
    """Tell the user something that needs no action."""
    _logger.info("hub: %s", printable(message))


def warn(message: str) -> None:
    """Warn the user. From a tracker in a courier, the warning is shown by the trainer."""
    _logger.warning("hub: %s", printable(message))


class Once:
    """Warns once per subject, and falls silent when there are too many subjects to read."""

    MOST = 50

    def __init__(self, emit: Callable[[str], None] = warn) -> None:
        self._emit = emit
        self._seen: set[Hashable] = set()

    def __call__(self, subject: Hashable, message: str) -> None:
        if subject in self._seen or len(self._seen) > self.MOST:
            return
        self._seen.add(subject)
        more = " Further warnings of this sort are not shown."
        self._emit(message + more if len(self._seen) > self.MOST else message)
