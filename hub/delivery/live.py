"""Delivery for the attempt that this process owns: its couriers and its inline trackers."""

import os
import shlex
import time
from collections.abc import Collection

from hub import notices
from hub.delivery.inline import Inline
from hub.delivery.messages import Job
from hub.delivery.supervisor import Errand, wait_until
from hub.delivery.waiting import wait_for, what_is_left
from hub.discovery.selection import Chosen
from hub.events import RunInfo, Status
from hub.journal.folder import RunFolder
from hub.journal.owner import Process
from hub.journal.routes import Route


class LiveDelivery:
    def __init__(
        self,
        folder: RunFolder,
        run: RunInfo,
        attempt: str,
        chosen: list[Chosen],
        *,
        offline: bool,
        timeout: float,
    ) -> None:
        self.timeout = timeout
        self._folder = folder
        self._errands: list[Errand] = []
        self._postponed: list[str] = []
        for each in chosen:
            if each.inline or each.target is None:
                continue
            prepared = each.prepared
            route = Route.to(folder, each.name, prepared.destination)
            route.save_address(each.name, prepared.destination, prepared.settings)
            if offline:
                self._postponed.append(each.name)
                continue
            job = Job(
                folder=os.fsencode(folder.path),
                route=route.key,
                tracker=each.name,
                target=each.target,
                settings=prepared.settings,
                supervisor=Process.that_wrote(run.start),
                timeout=timeout,
                attempt=attempt,
            )
            self._errands.append(Errand(job, route))
        self.inline = [Inline(each, folder, run) for each in chosen if each.inline]

    def links(self) -> dict[str, str]:
        links = {errand.job.tracker: errand.link for errand in self._errands}
        links |= {tracker.name: tracker.link for tracker in self.inline}
        return {name: link for name, link in links.items() if link}

    def flush(self, timeout: float, only: Collection[str] | None = None) -> bool:
        """Wait until the couriers confirm what is in the journal now."""
        tickets = {e: e.flush() for e in self._errands if only is None or e.job.tracker in only}
        wait_until(
            lambda: all(e.done or e.flushed.ticket >= t for e, t in tickets.items()), timeout
        )
        return not self._postponed and all(
            (errand.done and not errand.problem)
            or (errand.flushed.ticket >= ticket and errand.flushed.confirmed)
            for errand, ticket in tickets.items()
        )

    def end(self, status: Status) -> None:
        # Couriers first: they go on alone if an inline tracker, or the wait, is cut short.
        for errand in self._errands:
            errand.finish(status)
        for tracker in self.inline:
            tracker.close(status, time.time())

    def wait(self) -> None:
        """Wait for the couriers of a run that has ended, and say what they left."""
        wait_for(self._errands)
        command = f"hub sync {shlex.quote(str(self._folder.path))}"
        for errand in self._errands:
            if left := what_is_left(errand):
                notices.warn(f"{errand.job.tracker} {left.rstrip('.')}. Send it with: {command}")
        if self._postponed:
            notices.say(f"Offline. Send the run to {', '.join(self._postponed)} with: {command}")
