"""Gives couriers their jobs, hears their reports, restarts them, and keeps idle ones for reuse."""

import contextlib
import io
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from typing import cast

from hub import notices
from hub.delivery import messages
from hub.delivery.launch import Surroundings
from hub.delivery.messages import (
    Done,
    Finish,
    Flush,
    Flushed,
    Job,
    Message,
    Notice,
    Opened,
    Progress,
    Trouble,
)
from hub.errors import describe
from hub.events import Offsets, Status
from hub.journal.routes import Route

RESTARTS = 3
"""In a row, without the cursor moving in between."""
GRACE_SECONDS = 0.5
"""A courier that gives up says why, and that is worth this much more of a wait."""


class Errand:
    """One job, as its supervisor sees it. A listener thread writes it, holding the pool's lock."""

    def __init__(self, job: Job, route: Route) -> None:
        self.job = job
        self.route = route
        self.link: str | None = None
        self.done = False
        self.problem: str | None = None
        self.left: int | None = None
        self.flushed = Flushed(0, False)
        self.deadline = None if job.attempt else time.monotonic() + job.timeout + GRACE_SECONDS
        self._orders: dict[type, Message] = {Job: job}
        self._restarts = 0
        self._died_at: Offsets | None = None
        self._deaths = 0
        with _pool.changed:
            self._worker = _pool.take(Surroundings.current(job.tracker, job.target))
            self._worker.assign(self)

    def flush(self) -> int:
        """Ask for delivery now. Returns the ticket that ``flushed`` will come to show."""
        with _pool.changed:
            last = self._orders.get(Flush)
            order = Flush(last.ticket + 1 if isinstance(last, Flush) else 1)
            self._order(order)
            return order.ticket

    def finish(self, status: Status) -> None:
        with _pool.changed:
            self.deadline = time.monotonic() + self.job.timeout + GRACE_SECONDS
            self._order(Finish(status))

    def is_over(self) -> bool:
        """Done, or silent for longer than its courier said that it would try."""
        return self.done or (self.deadline is not None and time.monotonic() > self.deadline)

    def abandon(self) -> None:
        """End a courier that is overdue, and so frozen that it has not given up by itself."""
        with _pool.changed:
            if not self.done:
                self.hear(Done(self.problem or f"no progress for {self.job.timeout:g} s"))
                self._worker.kill()

    def orders(self) -> list[Message]:
        """What a new process must be told to take over."""
        return list(self._orders.values())

    def hear(self, report: Message) -> None:
        name = self.job.tracker
        match report:
            case Opened(link):
                if link and link != self.link and self.job.attempt:
                    notices.say(f"{name}: {link}")
                self.link = link
            case Notice(text, warning):
                (notices.warn if warning else notices.say)(text)
            case Trouble(problem):
                self.problem = problem
                self._warn(
                    f"{name} is not getting data: {problem.rstrip('.')}. hub keeps trying."
                    if problem
                    else f"{name} is getting data again."
                )
            case Progress(left, patience):
                self.left, self.deadline = left, time.monotonic() + patience + GRACE_SECONDS
            case Flushed():
                self.flushed = report
            case Done(problem):
                if problem:
                    self._warn(f"{name} stopped: {problem.rstrip('.')}. The journal has the rest.")
                self.done, self.problem = True, problem

    def survives_death(self) -> bool:
        """The courier died. Returns whether another should be started."""
        offsets = self.route.cursor().offsets
        self._restarts = self._restarts + 1 if offsets == self._died_at else 1
        self._deaths, self._died_at = self._deaths + 1, offsets
        if self._deaths == 1:
            self._warn(f"The courier for {self.job.tracker} died; starting another.")
        if self._restarts > RESTARTS:
            end = Done(f"its courier keeps dying (see {self.route.log_path})")
            if self._deaths > self._restarts:
                self.hear(end)
            else:  # Nothing has happened since that warning.
                self.done, self.problem = True, end.problem
        return not self.done

    def _warn(self, message: str) -> None:
        if self.deadline is None:  # At the end, the summary says it.
            notices.warn(message)

    def _order(self, order: Message) -> None:
        self._orders[type(order)] = order
        if not self.done:
            self._worker.tell(order)


class _Worker:
    """A courier process, its successors, and the thread that listens to them."""

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.errand: Errand | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._reused = False

    def assign(self, errand: Errand) -> None:
        self.errand = errand
        if self._process is not None:
            self._reused = True
            self.tell(errand.job)
        elif self._launch(errand):
            threading.Thread(target=self._listen, name="hub-supervisor", daemon=True).start()

    def tell(self, order: Message) -> None:
        if self._process:
            messages.send(cast(io.RawIOBase, self._process.stdin), order)

    def dismiss(self) -> None:
        """An idle courier exits when its orders end."""
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def kill(self) -> None:
        if self._process is None:
            return
        with contextlib.suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)  # The courier's group has this id.
            else:
                self._process.kill()

    def close_pipes(self) -> None:
        self.dismiss()
        if self._process and self._process.stdout:
            self._process.stdout.close()

    def _launch(self, errand: Errand) -> bool:
        try:
            self._process = self.surroundings.launch(errand.route.log_path)
        except (OSError, RuntimeError) as error:
            errand.hear(Done(f"its courier cannot start ({describe(error)})"))
            _pool.workers.remove(self)
            return False
        for order in errand.orders():
            self.tell(order)
        return True

    def _listen(self) -> None:
        """One thread serves every restart: none can be started once Python is shutting down."""
        while process := self._process:
            if hasattr(os, "fork"):
                process.wait()  # Only for the launcher, which exits at once.
            for report in messages.receive(cast(io.RawIOBase, process.stdout)):
                with _pool.changed:
                    self._hear(report)
                    _pool.changed.notify_all()
            process.wait()
            with _pool.changed:
                self.close_pipes()
                self._process = None
                errand, reused, self._reused = self.errand, self._reused, False
                # A reused courier that never spoke left for idleness just as the job came.
                if errand and not errand.done and (reused or errand.survives_death()):
                    self._launch(errand)
                else:
                    _pool.workers.remove(self)
                _pool.changed.notify_all()

    def _hear(self, report: Message) -> None:
        self._reused = False
        if self.errand and not self.errand.done:
            self.errand.hear(report)
            if report == Done():
                self.errand = None


class _Pool:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.workers: list[_Worker] = []

    def take(self, surroundings: Surroundings) -> _Worker:
        for worker in list(self.workers):
            if worker.errand is None and worker.surroundings.tracker == surroundings.tracker:
                if worker.surroundings == surroundings:
                    return worker
                worker.dismiss()
        self.workers.append(_Worker(surroundings))
        return self.workers[-1]

    def forget(self) -> None:
        """In a forked child, the couriers are the parent's."""
        for worker in self.workers:
            with contextlib.suppress(OSError):
                worker.close_pipes()
        self.changed, self.workers = threading.Condition(), []


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Wait for couriers' reports to make ``condition`` true."""
    with _pool.changed:
        return _pool.changed.wait_for(condition, min(seconds, threading.TIMEOUT_MAX))


def dismiss_idle_couriers() -> None:
    with _pool.changed:
        for worker in _pool.workers:
            if worker.errand is None:
                worker.dismiss()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forget)
