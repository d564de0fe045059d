"""Delivery for the attempt that this process owns: its couriers and its inline trackers."""

import os
import shlex
import threading
import time
from collections.abc import Collection

from hub import notices
from hub.capture.parts import Audience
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
        self._deciding = threading.RLock()
        self._timer = threading.Timer(delay, self.end_delay)
        self.delayed = bool(delay) and not any(each.inline for each in chosen)
        """Whether no tracker has been told of the run yet."""
        for each in chosen:
            if each.inline or each.target is None:
                continue
            prepared = each.prepared
            destination = Destination.of(folder, each.name, prepared.destination)
            destination.save_address(
                Address(each.name, prepared.destination, prepared.settings, prepared.captures)
            )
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
                delayed=self.delayed,
                audience=Audience(prepared.captures),
            )
            self._supervisors.append(Supervisor(job))
        if self.delayed and self._supervisors:
            self._timer.daemon = True
            try:
                self._timer.start()
            except RuntimeError:  # No thread is to be had.
                self.end_delay()
        self.inline = [Inline(each, folder, run) for each in chosen if each.inline]

    def end_delay(self) -> None:
        """Let the couriers of a delayed run begin."""
        with self._deciding:
            self._timer.cancel()
            was_delayed, self.delayed = self.delayed, False
            for supervisor in self._supervisors if was_delayed else ():
                supervisor.flush()

    def cancel(self) -> bool:
        """Deliver nothing of a delayed run. Returns false if it is too late for that."""
        with self._deciding:
            if in_time := self.delayed:
                for supervisor in self._supervisors:
                    supervisor.finish(Finish("finished", withdrawn=True))
                self._supervisors, self._postponed = [], []
                self.end_delay()
            return in_time

    def links(self) -> dict[str, str]:
        links = {each.job.tracker: each.link for each in self._supervisors}
        links |= {tracker.name: tracker.link for tracker in self.inline}
        return {name: link for name, link in links.items() if link}

    def flush(self, timeout: float, only: Collection[str] | None = None) -> bool:
        """Wait until the couriers confirm what is in the journal now."""
        self.end_delay()
        asked = [each for each in self._supervisors if only is None or each.job.tracker in only]
        tickets = {each: each.flush() for each in asked}

        def answered(each: Supervisor) -> bool:
            return each.flushed.ticket >= tickets[each]

        wait_until(lambda: all(each.done or answered(each) for each in asked), timeout)
        return not self._postponed and all(answered(s) and s.flushed.confirmed for s in asked)

    def end(self, status: Status, rescue: RunFolder | None) -> None:
        self.end_delay()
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
