"""What a courier's threads share about the job in hand: orders received, and time left."""

import threading
import time
from collections.abc import Callable

from hub.capture.secrets import Scrubber
from hub.delivery.messages import Job, Message, Trouble
from hub.events import Status

UPLOAD_BYTES_PER_SECOND = 2**20
"""The slowest upload that is not taken for a hang."""


class Shift:
    """Each field has one writing thread, and a stale read only delays a decision by one tick."""

    def __init__(self, job: Job, report: Callable[[Message], None]) -> None:
        self.job = job
        self.report = report
        self.scrub = Scrubber(job.settings)
        self.ticket = 0
        self.status: Status | None = None
        """As the trainer told it; the journal may lack it if the disk is full."""
        self.orphaned = False
        self.problem: str | None = None
        self.left: int | None = None
        self.ended_at = None if job.attempt else time.monotonic()
        self._moved_at = time.monotonic()
        self.allowance = 0.0
        self._wake = threading.Event()

    @property
    def ending(self) -> bool:
        return self.ended_at is not None

    def end(self) -> None:
        self.ended_at = self.ended_at or time.monotonic()
        self.wake()

    def wake(self) -> None:
        self._wake.set()

    def sleep(self, seconds: float) -> None:
        """Wait, but not past the next order. The caller reads the orders afterwards."""
        self._wake.wait(seconds)
        self._wake.clear()

    def moved(self) -> None:
        """Delivery made progress."""
        self._moved_at, self.allowance = time.monotonic(), 0.0

    def allow_upload(self, size: int) -> None:
        self.allowance = size / UPLOAD_BYTES_PER_SECOND

    def stalled_for(self) -> float:
        """Seconds without progress, less what an upload is allowed."""
        return time.monotonic() - self._moved_at - self.allowance

    def patience(self) -> float:
        """Seconds until an ending shift is given up."""
        since = max(self._moved_at, self.ended_at or 0)
        return since + self.allowance + self.job.timeout - time.monotonic()

    def trouble(self, problem: str | None) -> None:
        """Tell the supervisor when trouble starts and when it ends, and nothing in between."""
        problem = problem and self.scrub(problem)
        changed = (problem is None) != (self.problem is None)
        self.problem = problem
        if changed:
            self.report(Trouble(problem))
