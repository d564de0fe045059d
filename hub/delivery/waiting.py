"""Waits for jobs to end, with a progress bar on a terminal, and says what they left."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence

from hub import notices
from hub.delivery.pool import wait_until
from hub.delivery.supervisor import Supervisor
from hub.names import printable

_QUIET_SECONDS = 1.0
_PATIENT_SECONDS = 10.0
_REASONS = 5


def wait_for(supervisors: Sequence[Supervisor]) -> None:
    """Return when each job is done, or has made no progress for its timeout."""
    _wait_in_view(supervisors)
    for each in supervisors:
        each.abandon()


def _wait_in_view(supervisors: Sequence[Supervisor]) -> None:
    def wait(seconds: float) -> bool:
        return wait_until(lambda: all(each.is_over() for each in supervisors), seconds)

    started = time.monotonic()
    while time.monotonic() - started < _QUIET_SECONDS:
        if wait(0.1):
            return
    terminal = sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()
    with _bar(supervisors) if terminal else _line(supervisors) as show:
        while not wait(0.2):
            show()


def what_is_left(supervisor: Supervisor) -> str | None:
    """``None`` if the backend has the whole run; else how much it lacks, and why."""
    backlog = supervisor.backlog()
    if supervisor.problem is not None:
        return f"lacks {backlog.amount()}: {supervisor.problem}"
    if backlog.held:
        reasons = "; ".join(backlog.held[:_REASONS]) + "; ..." * (len(backlog.held) > _REASONS)
        return f"lacks what is held back, which --skip-held would give up: {reasons}"
    return None


@contextlib.contextmanager
def _line(supervisors: Sequence[Supervisor]) -> Iterator[Callable[[], None]]:
    started, once = time.monotonic(), notices.Once(notices.say)

    def show() -> None:
        if time.monotonic() - started > _PATIENT_SECONDS:
            names = ", ".join(each.job.tracker for each in supervisors if not each.is_over())
            once("waiting", f"Waiting for {names}.")

    yield show


@contextlib.contextmanager
def _bar(supervisors: Sequence[Supervisor]) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
    from rich.table import Column

    columns = (
        TextColumn("hub: {task.description}", markup=False),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TextColumn("{task.fields[note]}", markup=False, table_column=Column(overflow="fold")),
    )
    # No refresh thread: this may run at exit, when none can start.
    bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True)
    total = sum(supervisors[0].destination.folder.sizes().values())
    tasks = [bar.add_task(each.job.tracker, total=total, note="") for each in supervisors]

    def show() -> None:
        for task, each in zip(tasks, supervisors, strict=True):
            delivered = each.done and not each.problem
            left = 0 if delivered else total if each.left is None else each.left
            bar.update(task, completed=total - left, note=printable(each.problem or "")[:200])
        bar.refresh()

    with bar:
        yield show
