"""A courier on a thread of the trainer, for a backend whose one writer the script now holds."""

import threading
from typing import NoReturn

from hub import notices
from hub.delivery.courier import Courier
from hub.delivery.job_state import JobState
from hub.delivery.messages import Finish, Flushed, Job, Message, Opened, Trouble
from hub.delivery.pool import pool, wait_until
from hub.discovery.own_calls import own_calls
from hub.discovery.plugin import Plugin
from hub.errors import StopError, describe


class InProcess:
    """Does a job as a courier's process would, with its lock and its cursor.

    Whatever it leaves, as when the trainer is killed, a courier that stands by delivers.
    """

    def __init__(self, job: Job, plugin: Plugin) -> None:
        self.done = False
        self.link: str | None = None
        self.flushed = Flushed(0, False)
        self._state = JobState(job, self._hear, _refuse_restart)
        self._plugin = plugin
        threading.Thread(target=self._deliver, name="hub-courier", daemon=True).start()

    def flush(self) -> int:
        """Ask for delivery now. Returns the ticket that ``flushed`` will come to show."""
        with pool.changed:
            self._state.ticket += 1
            self._state.wake()
            return self._state.ticket

    def finish(self, order: Finish) -> None:
        self._state.finish = order
        self._state.end()

    def wait(self) -> None:
        """Return when it is done, or has made no progress for the job's timeout."""
        while not wait_until(lambda: self.done, 0.1):
            if self._state.patience() < 0:
                return

    def _deliver(self) -> None:
        state = self._state
        try:
            with own_calls:
                Courier(state, self._plugin).deliver()
        except Exception as error:  # The plugin boundary.
            if not state.ending:
                notices.warn(
                    f"{state.job.tracker} stopped: {state.scrub(describe(error)).rstrip('.')}."
                    " It gets the rest when the run ends."
                )
        with pool.changed:
            self.done = True
            pool.changed.notify_all()

    def _hear(self, report: Message) -> None:
        if isinstance(report, Trouble) and report.problem and not self._state.ending:
            problem = report.problem.rstrip(".")
            notices.warn(f"{self._state.job.tracker} is not getting data: {problem}.")
        if isinstance(report, Opened):
            self.link = report.link
        if isinstance(report, Flushed):
            with pool.changed:
                self.flushed = report
                pool.changed.notify_all()


def _refuse_restart(state: JobState) -> NoReturn:
    raise StopError("the tracker needs a fresh start, which the training process cannot have")
