"""The runs that this process has open, and how they end if nobody finishes them."""

import atexit
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from hub.events import Status

if TYPE_CHECKING:
    from hub.run.handle import Run

_open: dict["Run", bool] = {}
"""Each open run, oldest first, and whether the user, not an adapter, opened it."""
_errors_before: dict["Run", set[int]] = {}
_hooked_pid = 0


def current_run() -> "Run | None":
    """The run that ``hub.init`` opened last in this process and that is not finished."""
    return next((run for run, by_user in reversed(list(_open.items())) if by_user), None)


def open_runs() -> list["Run"]:
    return list(_open)


def open_run(id: str) -> "Run | None":
    """The run with this id, if this process has it open, for the user or for an adapter."""
    return next((run for run in open_runs() if run.id == id), None)


def add(run: "Run", *, by_user: bool) -> None:
    _hook_exit()
    _open[run] = by_user
    _errors_before[run] = {id(sys.exc_info()[1]), id(getattr(sys, "last_value", None))}


def remove(run: "Run") -> None:
    _open.pop(run, None)
    _errors_before.pop(run, None)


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


def _finish_all() -> None:
    # All end before any is waited for: a launcher may allow the process only a moment.
    deliveries = [run._end(status_now(run)) for run in reversed(open_runs())]
    for delivery in filter(None, deliveries):
        delivery.wait()


def status_now(run: "Run") -> Status | None:
    """Going by an exception that is under way, as in ``finally``, or that ended the program.

    Python keeps the latter in ``sys.last_value``, so no excepthook is needed.
    """
    interactive = hasattr(sys, "ps1") or ("ipykernel" in sys.modules and _has_kernel())
    error = sys.exc_info()[1] or (None if interactive else getattr(sys, "last_value", None))
    return None if id(error) in _errors_before.get(run, ()) else status_after(error)


def _has_kernel() -> bool:
    get_ipython: Callable[[], object] = getattr(sys.modules.get("IPython"), "get_ipython", object)
    return hasattr(get_ipython(), "kernel")


def _hook_exit() -> None:
    global _hooked_pid
    if _hooked_pid == os.getpid():
        return
    _hooked_pid = os.getpid()
    atexit.register(_finish_all)
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, _finish_all, exitpriority=0)  # Such a child skips atexit.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)
