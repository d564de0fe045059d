"""Follows one job from the side of the process that gave it."""

import time

from hub import notices
from hub.delivery.launch import RESTARTS, Surroundings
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
from hub.delivery.pool import pool
from hub.events import Offsets
from hub.query.backlog import Backlog, backlog_of

GRACE_SECONDS = 0.5
"""A courier that gives up says why, and that is worth this much more of a wait."""
STARTUP_GRACE_SECONDS = 60.0
"""While Python starts, or loads an SDK's native code, a courier can say nothing."""


class Supervisor:
    """Gives a courier one job and its orders, and keeps what the courier reports of it.

    A listener thread writes the fields, holding the pool's lock.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.destination = job.destination()
        self.log_path = self.destination.log_path
        self.link: str | None = None
        self.done = False
        self.problem: str | None = None
        self.left: int | None = None
        self.flushed = Flushed(0, False)
        self._gives_up_at = None if job.attempt else time.monotonic() + job.timeout
        self._starting = True
        self._backlog: Backlog | None = None
        self._orders: dict[type, Message] = {Job: job}
        self._restarts = 0
        self._died_at: Offsets | None = None
        self._deaths = 0
        with pool.changed:
            self._worker = pool.take(Surroundings.current(job))
            self._worker.assign(self)

    @property
    def has_tried(self) -> bool:
        """Whether the courier has opened the backend's run, or found that it cannot."""
        return self.done or self.problem is not None or not self._starting

    def flush(self) -> int:
        """Ask for delivery now. Returns the ticket that ``flushed`` will come to show."""
        with pool.changed:
            last = self._orders.get(Flush)
            order = Flush(last.ticket + 1 if isinstance(last, Flush) else 1)
            self._order(order)
            return order.ticket

    def finish(self, order: Finish) -> None:
        with pool.changed:
            self._gives_up_at = time.monotonic() + self.job.timeout
            self._order(order)

    def is_over(self) -> bool:
        """Done, or silent for longer than its courier said that it would try."""
        if self.done or self._gives_up_at is None:
            return self.done
        grace = STARTUP_GRACE_SECONDS if self._starting else GRACE_SECONDS
        return time.monotonic() > self._gives_up_at + grace

    def backlog(self) -> Backlog:
        """What the backend lacks, once the job is done."""
        return self._backlog or backlog_of(self.destination)

    def abandon(self) -> None:
        """End a courier that is overdue, and so frozen that it has not given up by itself."""
        with pool.changed:
            if not self.done:
                self.hear(Done(self.problem or f"no progress for {self.job.timeout:g} s"))
                self._worker.kill()

    def orders(self) -> list[Message]:
        return list(self._orders.values())

    def announce(self, report: Message) -> None:
        name = self.job.tracker
        match report:
            case Opened(link) if link and link != self.link and self.job.attempt:
                notices.say(f"{name}: {link}")
            case Notice(text, warning):
                (notices.warn if warning else notices.say)(text)
            case Trouble(None):
                self._warn(f"{name} is getting data again.")
            case Trouble(str(problem)):
                self._warn(f"{name} is not getting data: {problem.rstrip('.')}. hub keeps trying.")
            case Done(str(problem)):
                self._warn(f"{name} stopped: {problem.rstrip('.')}. The journal has the rest.")

    def hear(self, report: Message) -> None:
        match report:
            case Opened(link):
                self.link, self._starting = link, False
            case Trouble(problem):
                self.problem = problem
            case Progress(left, patience, starting):
                self.left, self._starting = left, starting
                self._gives_up_at = time.monotonic() + patience
            case Flushed():
                self.flushed = report
            case Done(problem, backlog):
                self.problem, self._backlog, self.done = problem, backlog, True

    def survives_death(self) -> bool:
        offsets = self.destination.cursor().offsets
        self._restarts = self._restarts + 1 if offsets == self._died_at else 1
        self._starting = True
        self._deaths, self._died_at = self._deaths + 1, offsets
        if self._deaths == 1:
            self._warn(f"The courier for {self.job.tracker} died; starting another.")
        if self._restarts > RESTARTS:
            end = Done(f"its courier keeps dying (see {self.log_path})")
            if self._deaths > self._restarts:  # Otherwise nothing has happened since that warning.
                self.announce(end)
            self.hear(end)
        return not self.done

    def _warn(self, message: str) -> None:
        if self._gives_up_at is None:  # At the end, the summary says it.
            notices.warn(message)

    def _order(self, order: Message) -> None:
        self._orders[type(order)] = order
        if not self.done:
            self._worker.tell(order)
