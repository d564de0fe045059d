"""The runs that this process has open, and how they end if nobody finishes them."""

import atexit
import contextlib
import os
import sys
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol

from hub.discovery.plugin import Plugin
from hub.hookspecs.tracker import Native
from hub.run import Run
from hub.run.session import Session
from hub.run.status import Errors, keep_interrupt, watch_child, watch_exit
from hub.start.meeting import Host
from hub.start.plan import RunPlan


class Holder(Enum):
    """Who keeps a run open."""

    USER = auto()
    ADAPTER = auto()
    NOBODY = auto()
    """Its adapter's training is over. It stays open for evaluations, until the next starts."""


@dataclass(eq=False)
class Opened:
    """A run that this process opened, as hub's own code sees it."""

    run: Run
    session: Session
    holder: Holder
    callbacks: list[Plugin] = field(default_factory=list)
    arguments: dict[str, Any] = field(default_factory=dict)
    """The arguments of ``init`` that would send another run to the same places."""
    host: Host | None = None
    """Shows the run to the job's other ranks."""
    mirrored: bool = False
    """It was opened for a run that the script started in an SDK, and ends with that."""
    pointed: set[str] = field(default_factory=set)
    """The trackers that write into a run of the script's own."""
    natives: dict[str, Native | None] = field(default_factory=dict)
    """For each tracker whose native run was asked for, that run while it is open."""

    def finish(self) -> None:
        """End it for another's sake. An exception that is under way says nothing of this run."""
        self.run.finish(self.session.default_status)


class Observer(Protocol):
    """Follows the runs that this process opens."""

    def planning(self, plan: RunPlan, holder: Holder) -> None:
        """A run is about to start. The plan may be changed."""

    def opened(self, opened: Opened) -> None: ...

    def exiting(self, *, last: bool) -> None:
        """The open runs are about to be ended. Until the ``last`` time, exit hooks may follow."""


observers: list[Observer] = []
withdrawn: dict[str, dict[str, str]] = {}
"""For each provisional run that no tracker will get, the run that has its events."""
_opened: list[Opened] = []
_hooked_pid = 0


def current_run() -> Run | None:
    """The run that ``hub.init`` opened last in this process and that is not finished."""
    users = users_run()
    return users.run if users else None


def open_run(id: str) -> Run | None:
    """The run with this id, if this process has it open, for the user or for an adapter."""
    return next((each.run for each in open_runs() if each.run.id == id), None)


def users_run() -> Opened | None:
    return next((each for each in reversed(open_runs()) if each.holder is Holder.USER), None)


def open_runs() -> list[Opened]:
    """Oldest first."""
    return [each for each in _opened if each.session.is_open]


def add(opened: Opened) -> None:
    hook_exit()
    opened.session.opened_by = os.getpid()
    _opened.append(opened)
    for each in [each for each in _opened if not each.session.is_open]:
        with contextlib.suppress(ValueError):  # Another thread was faster.
            _opened.remove(each)


def _finish_all(*, last: bool = False) -> None:
    for observer in observers:
        observer.exiting(last=last)
    # All end before any is waited for: a launcher may allow the process only a moment.
    sessions = [each.session for each in reversed(open_runs())]
    for wait in filter(None, [session.end(session.status_now()) for session in sessions]):
        wait()


def finish_last() -> None:
    """The exit hook that follows the script's own, which may still log."""
    _finish_all(last=True)


def hook_exit(*, first: bool = False) -> None:
    """With ``first``, runs are ended before the exit hooks that were added up to now."""
    global _hooked_pid
    if first and _hooked_pid == os.getpid():
        atexit.unregister(_finish_all)
        atexit.register(_finish_all)
    if _hooked_pid == os.getpid():
        return
    _hooked_pid = os.getpid()
    atexit.register(_finish_all)
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, finish_last, exitpriority=0)  # Such a child skips atexit.
        watch_child()


# Now, since the earliest hook runs last.
atexit.register(keep_interrupt, Errors())
atexit.register(finish_last)
watch_exit()  # Now, because `sys.exit(main())` looks the function up before any run starts.
