"""What a courier's threads share about the job in hand: orders received, and time left."""

import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from hub.capture.secrets import Scrubber
from hub.delivery.messages import Finish, Flush, Job, Message, Trouble
from hub.errors import StopError

UPLOAD_BYTES_PER_SECOND = 2**20
"""The slowest upload that is not taken for a hang."""
BUSY_SHARE = 0.02
"""With this share of a core, a courier that starts up is at work rather than waiting."""
STARTUP_CPU_SECONDS = 20.0
"""Beyond this, it is going in circles. Importing MLflow and making a database take about 6 s."""


class JobState:
    """The job that a courier is doing, its supervisor's orders, and when it last made progress.

    Each field has one writing thread, and a stale read only delays a decision by one tick.
    """

    def __init__(
        self, job: Job, report: Callable[[Message], None], restart: Callable[["JobState"], NoReturn]
    ) -> None:
        self.job = job
        self.report = report
        self.restart = restart
        self.scrub = Scrubber(job.settings)
        self.ticket = 0
        self.finish: Finish | None = None
        """The trainer's own word, which the journal may lack if the disk is full."""
        self.orphaned = False
        self.has_delivered = False
        self.starting = True
        """Until the backend has answered ``hub_open``, or failed to."""
        self.problem: str | None = None
        self.left: int | None = None
        self.ended_at = None if job.attempt else time.monotonic()
        self.allowance = 0.0
        self._moved_at = time.monotonic()
        self._wake = threading.Event()
        self._first_cpu = self._cpu = time.process_time()
        self._modules = len(sys.modules)

    @property
    def ending(self) -> bool:
        return self.ended_at is not None

    def orders(self) -> list[Message]:
        """What a successor must be told."""
        return [self.job, Flush(self.ticket), *filter(None, [self.finish])]

    def end(self) -> None:
        self.ended_at = self.ended_at or time.monotonic()
        self.wake()

    def wake(self) -> None:
        self._wake.set()

    def sleep(self, seconds: float) -> None:
        """Wait, but not past the next order. The caller reads the orders afterwards."""
        self._wake.wait(seconds)
        self._wake.clear()

    def wait_out_delay(self) -> bool:
        """Returns whether the run is to be sent, as it is if its trainer dies meanwhile."""
        while self.job.delayed and not (self.ticket or self.ending):
            self.sleep(1)
            self.moved()
        return not (self.finish and self.finish.withdrawn)

    def moved(self) -> None:
        """Delivery made progress."""
        self._moved_at, self.allowance = time.monotonic(), 0.0

    def notice_start_up(self) -> None:
        """Importing and computing are progress too: on a crowded machine they take minutes."""
        cpu, modules = time.process_time(), len(sys.modules)
        busy = cpu - self._cpu > BUSY_SHARE * max(1.0, time.monotonic() - self._moved_at)
        busy = busy and cpu - self._first_cpu < STARTUP_CPU_SECONDS
        if self.starting and (busy or modules > self._modules):
            self._cpu, self._modules = cpu, modules
            self.moved()

    def allow_upload(self, size: int) -> None:
        self.allowance = size / UPLOAD_BYTES_PER_SECOND

    def stalled_for(self) -> float:
        """Seconds without progress, less what an upload is allowed."""
        return time.monotonic() - self._moved_at - self.allowance

    def patience(self) -> float:
        """Seconds until an ending job is given up."""
        since = max(self._moved_at, self.ended_at or 0)
        return since + self.allowance + self.job.timeout - time.monotonic()

    def trouble(self, problem: str | None) -> None:
        """Tell the supervisor when trouble starts and when it ends, and nothing in between."""
        problem = problem and self.scrub(problem)
        changed = (problem is None) != (self.problem is None)
        self.problem = problem
        if changed:
            self.report(Trouble(problem))


class _Current:
    """The job that this process is doing, if it is a courier."""

    state: JobState | None = None


current = _Current()


def report_progress() -> None:
    """Say that a slow hook is getting somewhere, so that its courier is not taken to hang."""
    if state := current.state:
        state.moved()


def restart_courier() -> NoReturn:
    """Replace this courier with a fresh one, which goes on from the cursor. Any thread may call it.

    It is for an SDK that has lost what it was given, as when its helper process has died.
    """
    if (state := current.state) is None:
        raise StopError("the tracker needs a fresh start, which only a courier can have")
    state.restart(state)
