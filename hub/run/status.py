"""The status that an exception stands for."""

import sys
from collections.abc import Callable

from hub.events import Status


def status_after(error: BaseException | None) -> Status | None:
    """The status that an exception stands for; ``None`` for a clean end."""
    # A generator that trains is closed by a caller that has seen enough.
    if isinstance(error, GeneratorExit | None):
        return None
    if isinstance(error, SystemExit) and error.code in (0, None):
        return None
    # Some trainers answer Ctrl-C with `sys.exit(1)`.
    cause = error.__context__ if isinstance(error, SystemExit) else error
    return "killed" if isinstance(cause, KeyboardInterrupt) else "failed"


class Errors:
    """Watches for an exception that is under way, as in ``finally``, or that ended the program.

    Python keeps the latter in ``sys.last_value``, so no excepthook is needed. Exceptions from
    before this was made do not count.
    """

    def __init__(self) -> None:
        self._before = {id(sys.exc_info()[1]), id(getattr(sys, "last_value", None))}

    def status(self) -> Status | None:
        interactive = hasattr(sys, "ps1") or ("ipykernel" in sys.modules and _has_kernel())
        error = sys.exc_info()[1] or (None if interactive else getattr(sys, "last_value", None))
        return None if id(error) in self._before else status_after(error)


def _has_kernel() -> bool:
    get_ipython: Callable[[], object] = getattr(sys.modules.get("IPython"), "get_ipython", object)
    return hasattr(get_ipython(), "kernel")
