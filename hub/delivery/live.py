"""Delivery for the attempt that this process owns: its couriers and its inline trackers."""

import shlex
import threading
import time
from collections.abc import Callable, Collection
from os import fsencode
from typing import Any, TypeVar

from hub import notices
from hub.delivery.dispatch import takes
from hub.delivery.inline import Inline, note_destination
from hub.delivery.live_job import LiveJob
from hub.delivery.messages import Finish
from hub.delivery.pool import wait_until
from hub.delivery.servers import sync_arguments
from hub.delivery.waiting import wait_for, what_is_left
from hub.discovery.selection import Chosen
from hub.events import KINDS, RunInfo, Status
from hub.journal.folder import RunFolder

T = TypeVar("T")


class LiveDelivery:
    """Starts a courier for each chosen tracker, or opens it inline, and sees them to the end.

    With a ``delay``, the couriers wait that many seconds, unless something needs them sooner.
    """

    def __init__(
        self,
        folder: RunFolder,
        run: RunInfo,
        attempt: str,
        chosen: list[Chosen],
        *,
        offline: bool,
        timeout: float,
        delay: float = 0,
    ) -> None:
        self._folder, self._run, self._attempt = folder, run, attempt
        self._offline, self._timeout = offline, timeout
        self._jobs: list[LiveJob] = []
        self._delayed_jobs: list[LiveJob] = []
        """Those that wait for the delay to end."""
        self._timers: list[threading.Timer] = []
        self._deciding = threading.RLock()
        self.inline: list[Inline] = []
        self.delayed = bool(delay)
        """Whether the couriers still wait."""
        self.expected: Callable[[], set[str]] = set
        """The trackers in which the script may yet start a run. They wait out the whole delay."""
        stores = [each for each in chosen if not each.prepared.live_only]
        for each in sorted(chosen, key=lambda each: each.inline):
            self._add(each, _untaken(stores) if stores and each is stores[0] else ())
        if delay and self._jobs:
            self._after(delay, self.end_delay)

    def end_delay(self, but: Collection[str] = ()) -> None:
        """Let the couriers of a delayed run begin. Those named in ``but`` wait out the delay."""
        with self._deciding:
            self.delayed = False
            for job in [job for job in self._delayed_jobs if job.name not in but]:
                self._delayed_jobs.remove(job)
                self._after(job.chosen.prepared.head_start, job.begin)

    def end_delay_in(self, seconds: float) -> None:
        """For all but the ``expected``."""
        if self.delayed or self._delayed_jobs:
            self._after(seconds, lambda: self.end_delay(self.expected()))

    def cancel(self) -> bool:
        """Deliver nothing of a delayed run. Returns false if it is too late for that."""
        with self._deciding:
            if in_time := self.delayed:
                for job in self._jobs:
                    job.withdraw()
                self._jobs, self._delayed_jobs, self.delayed = [], [], False
                self._cancel_timers()
            return in_time

    def point(self, chosen: Chosen, *, beside: bool = False) -> bool:
        """Add a tracker, or send it elsewhere. Returns false if its backend has the run already.

        With ``beside``, a destination that has begun then goes on, and this one is added.
        """
        with self._deciding:
            if any(each.name == chosen.name for each in self.inline):
                return False
            old = self._job(chosen.name)
            if old and old.waiting and not old.has_native_run:
                old.withdraw()
                self._jobs.remove(old)
            elif old and not (beside and self._is_elsewhere(chosen)):
                return False
            self._add(chosen)
            return True

    def open_native(self, tracker: str, open_: Callable[[dict[str, Any]], T]) -> T:
        """Call ``open_`` with the tracker's state, once it can have the backend's run."""
        with self._deciding:
            self.end_delay(self.expected() - {tracker})
            if job := self._job(tracker):
                job.has_native_run = True
        return job.open_native(open_) if job else open_({})

    def move_out(self, tracker: str) -> None:
        """The script is done with the native run."""
        if job := self._job(tracker):
            job.move_out()

    def links(self) -> dict[str, str]:
        links = {job.name: job.link for job in self._jobs}
        links |= {tracker.name: tracker.link for tracker in self.inline}
        return {name: link for name, link in links.items() if link}

    def flush(self, timeout: float, only: Collection[str] | None = None) -> bool:
        """Wait until the couriers confirm what is in the journal now."""
        self.end_delay(() if only is None else self.expected() - {*only})
        answers = [job.flush() for job in self._jobs if only is None or job.name in only]
        wait_until(lambda: all(answer() is not None for answer in answers), timeout)
        return all(answer() for answer in answers)

    def end(self, status: Status, rescue: RunFolder | None) -> None:
        with self._deciding:
            self._delayed_jobs, self.delayed = [], False
            self._cancel_timers()
        # Couriers first: they go on alone if an inline tracker, or the wait, is cut short.
        for job in self._jobs:
            job.finish(Finish(status, fsencode(rescue.path) if rescue else None))
        for tracker in self.inline:
            tracker.close(status, time.time())

    def wait(self) -> None:
        """Wait for the couriers of a run that has ended, and say what they left."""
        for job in self._jobs:
            job.wait_for_trainer()
        wait_for(supervisors := [job.supervisor for job in self._jobs if job.supervisor])
        command = shlex.join(["hub", *sync_arguments(self._folder)])
        for each in supervisors:
            if each.job.live_only:
                if problem := each.problem:
                    notices.warn(f"{each.job.tracker} missed the run's end: {problem.rstrip('.')}.")
            elif left := what_is_left(each):
                notices.warn(f"{each.job.tracker} {left.rstrip('.')}. Send it with: {command}")
        if self._offline and self._jobs:
            names = ", ".join(job.name for job in self._jobs)
            notices.say(f"Offline. Send the run to {names} with: {command}")

    def _add(self, chosen: Chosen, untaken: tuple[str, ...] = ()) -> None:
        if chosen.inline:
            self.inline.append(Inline(chosen, self._folder, self._run, untaken))
            if chosen.prepared.verifiable:
                note_destination(chosen, self._folder, self._attempt, self.inline[-1].link)
            return
        self._jobs.append(
            job := LiveJob(self._folder, self._run, self._attempt, chosen, self._timeout, untaken)
        )
        if not self._offline:
            head_start = chosen.prepared.head_start
            job.start(waiting=self.delayed or bool(head_start))
            if self.delayed:
                self._delayed_jobs.append(job)
            else:
                self._after(head_start, job.begin)

    def _is_elsewhere(self, chosen: Chosen) -> bool:
        places = (job.chosen.prepared.destination for job in self._jobs if job.name == chosen.name)
        return chosen.prepared.destination not in places

    def _job(self, tracker: str) -> LiveJob | None:
        return next((job for job in reversed(self._jobs) if job.name == tracker), None)

    def _cancel_timers(self) -> None:
        for timer in self._timers:
            timer.cancel()

    def _after(self, seconds: float, call: Callable[[], None]) -> None:
        if not seconds:
            call()
            return
        self._timers.append(timer := threading.Timer(seconds, call))
        timer.daemon = True
        try:
            timer.start()
        except RuntimeError:  # No thread is to be had.
            call()


def _untaken(chosen: list[Chosen]) -> tuple[str, ...]:
    """The first tracker tells of these. Params are no news: adapters log them unasked."""
    kinds = KINDS.keys() - {"params"}
    return tuple(kind for kind in kinds if not any(takes(each.plugin, kind) for each in chosen))
