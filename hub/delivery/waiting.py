"""Waits for errands to end, with a progress bar on a terminal, and says what they left."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence

from hub import notices
from hub.delivery.supervisor import Errand, wait_until
from hub.names import printable

_QUIET_SECONDS = 1.0
_PATIENT_SECONDS = 10.0


def wait_for(errands: Sequence[Errand]) -> None:
    """Return when each errand is done, or has made no progress for its timeout."""
    _wait_in_view(errands)
    for errand in errands:
        errand.abandon()


def _wait_in_view(errands: Sequence[Errand]) -> None:
    def wait(seconds: float) -> bool:
        return wait_until(lambda: all(errand.is_over() for errand in errands), seconds)

    started = time.monotonic()
    while time.monotonic() - started < _QUIET_SECONDS:
        if wait(0.1):
            return
    terminal = sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()
    with _bar(errands) if terminal else _line(errands) as show:
        while not wait(0.2):
            show()


def what_is_left(errand: Errand) -> str | None:
    """``None`` if the backend has the whole run; else how much it lacks, and why."""
    cursor = errand.route.cursor()
    if errand.problem is None:
        if not cursor.held:
            return None
        reasons = "; ".join(dict.fromkeys(held.reason for held in cursor.held))
        return f"lacks what was set aside, which --skip-held would give up: {reasons}"
    behind = cursor.behind(errand.route.folder.sizes())
    amount = f"{behind:,} bytes of the journal" if behind else "the run's status"
    return f"lacks {amount}: {errand.problem}"


@contextlib.contextmanager
def _line(errands: Sequence[Errand]) -> Iterator[Callable[[], None]]:
    started, once = time.monotonic(), notices.Once(notices.say)

    def show() -> None:
        if time.monotonic() - started > _PATIENT_SECONDS:
            names = ", ".join(errand.job.tracker for errand in errands if not errand.is_over())
            once("waiting", f"Waiting for {names}.")

    yield show


@contextlib.contextmanager
def _bar(errands: Sequence[Errand]) -> Iterator[Callable[[], None]]:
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
    total = sum(errands[0].route.folder.sizes().values())
    tasks = [bar.add_task(errand.job.tracker, total=total, note="") for errand in errands]

    def show() -> None:
        for task, errand in zip(tasks, errands, strict=True):
            delivered = errand.done and not errand.problem
            left = 0 if delivered else total if errand.left is None else errand.left
            bar.update(task, completed=total - left, note=printable(errand.problem or "")[:200])
        bar.refresh()

    with bar:
        yield show
