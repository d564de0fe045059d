"""Delivery for the attempt that this process owns: its couriers and its inline trackers."""

import os
import shlex
import threading
import time
from collections.abc import Collection

from hub import notices
from hub.delivery.inline import Inline
from hub.delivery.messages import Finish, Job
from hub.delivery.pool import wait_until
from hub.delivery.servers import sync_arguments
from hub.delivery.supervisor import Supervisor
from hub.delivery.waiting import wait_for, what_is_left
from hub.discovery.selection import Chosen
from hub.events import RunInfo, Status
from hub.journal.destinations import Address, Destination
from hub.journal.folder import RunFolder
from hub.processes import Process


class LiveDelivery:
    """Starts a courier for each chosen tracker, or opens it inline, and sees them to the end."""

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
        self._folder = folder
        self._supervisors: list[Supervisor] = []
        self._postponed: list[str] = []
        self._unstarted: list[Job] = []
        self._starting = threading.RLock()
        self._timer = threading.Timer(delay, self.start_couriers)
        self.delayed = True
        """Whether no tracker has been told of the run yet."""
        for each in chosen:
            if each.inline or each.target is None:
                continue
            prepared = each.prepared
            destination = Destination.of(folder, each.name, prepared.destination)
            destination.save_address(Address(each.name, prepared.destination, prepared.settings))
            if offline:
                self._postponed.append(each.name)
                continue
            job = Job(
                folder=os.fsencode(folder.path),
                key=destination.key,
                tracker=each.name,
                target=each.target,
                settings=prepared.settings,
                supervisor=Process.that_wrote(run.start),
                timeout=timeout,
                attempt=attempt,
            )
            self._unstarted.append(job)
        if not delay or any(each.inline for each in chosen):
            self.start_couriers()
        elif self._unstarted:
            self._timer.daemon = True
            try:
                self._timer.start()
            except RuntimeError:  # No thread is to be had.
                self.start_couriers()
        self.inline = [Inline(each, folder, run) for each in chosen if each.inline]

    def start_couriers(self) -> None:
        """End the delay, if there is one."""
        with self._starting:
            self._timer.cancel()
            jobs, self._unstarted, self.delayed = self._unstarted, [], False
            self._supervisors += [Supervisor(job) for job in jobs]

    def cancel(self) -> bool:
        """Deliver nothing of a delayed run. Returns false if it is too late for that."""
        with self._starting:
            if in_time := self.delayed:
                self._unstarted, self._postponed = [], []
                self.start_couriers()
            return in_time

    def links(self) -> dict[str, str]:
        links = {each.job.tracker: each.link for each in self._supervisors}
        links |= {tracker.name: tracker.link for tracker in self.inline}
        return {name: link for name, link in links.items() if link}

    def flush(self, timeout: float, only: Collection[str] | None = None) -> bool:
        """Wait until the couriers confirm what is in the journal now."""
        self.start_couriers()
        asked = [each for each in self._supervisors if only is None or each.job.tracker in only]
        tickets = {each: each.flush() for each in asked}

        def answered(each: Supervisor) -> bool:
            return each.flushed.ticket >= tickets[each]

        wait_until(lambda: all(each.done or answered(each) for each in asked), timeout)
        return not self._postponed and all(answered(s) and s.flushed.confirmed for s in asked)

    def end(self, status: Status, rescue: RunFolder | None) -> None:
        self.start_couriers()
        # Couriers first: they go on alone if an inline tracker, or the wait, is cut short.
        for supervisor in self._supervisors:
            supervisor.finish(Finish(status, os.fsencode(rescue.path) if rescue else None))
        for tracker in self.inline:
            tracker.close(status, time.time())

    def wait(self) -> None:
        """Wait for the couriers of a run that has ended, and say what they left."""
        wait_for(self._supervisors)
        command = shlex.join(["hub", *sync_arguments(self._folder)])
        for each in self._supervisors:
            if left := what_is_left(each):
                notices.warn(f"{each.job.tracker} {left.rstrip('.')}. Send it with: {command}")
        if self._postponed:
            notices.say(f"Offline. Send the run to {', '.join(self._postponed)} with: {command}")
