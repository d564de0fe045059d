"""The status that an exception stands for."""

import contextlib
import gc
import itertools
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from hub.events import Status, Traceback
from hub.recording.failure import to_traceback

_SIGNALLED = (130, 137, 143)
"""Exit codes by which a handler passes on SIGINT, SIGKILL and SIGTERM."""
_SEEN = "_seen_by_hub"
_count = itertools.count()
_exits: list[tuple[Status | None, Traceback | None]] = []


def status_after(error: BaseException | None) -> Status | None:
    """The status that an exception stands for; ``None`` for a clean end."""
    # A generator that trains is closed by a caller that has seen enough.
    if isinstance(error, GeneratorExit | None):
        return None
    if isinstance(error, SystemExit) and error.code in (0, None):
        return None
    if isinstance(error, SystemExit) and error.code in _SIGNALLED:
        return "killed"
    # Some trainers answer Ctrl-C with `sys.exit(1)`.
    cause = error.__context__ if isinstance(error, SystemExit) else error
    return "killed" if isinstance(cause, KeyboardInterrupt) else "failed"


def failure_of(error: BaseException | None) -> Traceback | None:
    """``None`` for a clean end."""
    try:
        return to_traceback(error) if error is not None and status_after(error) else None
    except Exception:  # Even without stack or memory to spare, the run must end.
        return None


class Errors:
    """Watches for an exception that is under way, as in ``finally``, or that ended the program.

    Python keeps the latter in ``sys.last_value``, so no excepthook is needed. Exceptions from
    before this was made do not count.
    """

    def __init__(self) -> None:
        self._number = next(_count)
        # Marked rather than kept: a traceback holds its frames, and with them a whole model.
        for error in filter(None, (sys.exc_info()[1], getattr(sys, "last_value", None))):
            vars(error).setdefault(_SEEN, self._number)

    def status(self) -> Status | None:
        if (error := self._error()) is not None:
            return status_after(error)
        return _exits[-1][0] if _exits else _status_of_child()

    def failure(self) -> Traceback | None:
        """The exception behind ``status``."""
        if (error := self._error()) is not None:
            return failure_of(error)
        return _exits[-1][1] if _exits else None

    def _error(self) -> BaseException | None:
        interactive = hasattr(sys, "ps1") or ("ipykernel" in sys.modules and _has_kernel())
        error = sys.exc_info()[1] or (None if interactive else getattr(sys, "last_value", None))
        is_new = error is not None and vars(error).get(_SEEN, self._number + 1) > self._number
        return error if is_new else None


def keep_interrupt(errors: Errors) -> None:
    """After the last exit hook, have a script that died of Ctrl-C still end by SIGINT.

    A shell's loop stops only then. CPython forgets it whenever source is run, as by an import that
    defines a dataclass, and remembers it again when such source raises the interrupt.
    """
    if type(errors._error()) is KeyboardInterrupt:
        with contextlib.suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")


def _status_of_child() -> Status | None:
    """From Python 3.12.4, a forked ``multiprocessing`` child has only its code left as it exits."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__")
        if module == "multiprocessing.process":  # The child's own code is still running.
            break
        if module in ("multiprocessing.popen_fork", "multiprocessing.forkserver"):
            return status_after(SystemExit(frame.f_locals.get("code")))
    return None


def watch_child() -> None:
    """Learn of the exception that ends a ``multiprocessing`` child.

    From Python 3.12.4, the child prints it and lets go of it before any exit hook runs.
    """
    original = traceback.print_exc

    @wraps(original)
    def print_exc(*args: Any, **kwargs: Any) -> None:
        if sys._getframe(1).f_globals.get("__name__") == "multiprocessing.process":
            error = sys.exception()
            _exits.append((status_after(error), failure_of(error)))
        original(*args, **kwargs)

    traceback.print_exc = print_exc


def watch_exit() -> None:
    """Learn of the ``SystemExit`` that ends the program, of which Python tells no exit hook.

    Wrapping ``sys.exit`` would miss ``raise SystemExit(3)``, and count an exit that is caught. But
    the interpreter reads the exception's ``code`` as it exits, and nothing else does so from
    outside any frame. The attribute goes on behaving as it did.
    """
    slot = vars(SystemExit)["code"]
    if sys.implementation.name != "cpython" or isinstance(slot, property):
        return

    def read(error: SystemExit) -> object:
        if sys._getframe().f_back is None and not _exits:  # A child's crash has ended in this one.
            _exits.append((status_after(error), failure_of(error)))
        return slot.__get__(error)

    (attributes,) = gc.get_referents(vars(SystemExit))
    attributes["code"] = property(read, slot.__set__, slot.__delete__, slot.__doc__)
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()
    if sys.version_info < (3, 12):
        _make_exit_raise_an_instance()


def _make_exit_raise_an_instance() -> None:
    """In Python 3.11, ``sys.exit`` carries a bare code to the end unless something catches it."""
    original = sys.exit

    @wraps(original)
    def exit(*code: Any) -> None:
        try:
            original(*code)
        except SystemExit:
            raise

    for module in list(sys.modules.values()):
        if type(module) is ModuleType and vars(module).get("exit") is original:
            vars(module)["exit"] = exit


def _has_kernel() -> bool:
    get_ipython: Callable[[], object] = getattr(sys.modules.get("IPython"), "get_ipython", object)
    return hasattr(get_ipython(), "kernel")
