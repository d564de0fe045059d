"""The delivery of a live attempt to one destination, and who is doing it at the moment."""

import os
import shutil
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from hub.capture.parts import Audience
from hub.delivery.messages import Finish, Job
from hub.delivery.pool import wait_until
from hub.delivery.supervisor import STARTUP_GRACE_SECONDS, Supervisor
from hub.delivery.waiting import wait_for
from hub.discovery.selection import Chosen
from hub.events import RunInfo
from hub.journal.destinations import Address, Destination, LiveDestination
from hub.journal.folder import RunFolder
from hub.processes import Process

if TYPE_CHECKING:
    from hub.delivery.in_process import InProcess

T = TypeVar("T")


class LiveJob:
    """A courier does the job, unless hub is offline or the trainer holds the backend's one writer.

    A courier that is ``waiting`` has not touched the backend. It begins when it is told to, or when
    the run ends or the trainer dies.
    """

    def __init__(
        self,
        folder: RunFolder,
        run: RunInfo,
        attempt: str,
        chosen: Chosen,
        timeout: float,
        untaken: tuple[str, ...],
    ) -> None:
        assert chosen.target is not None
        self.name, self.chosen, prepared = chosen.name, chosen, chosen.prepared
        # After a crash and a quick restart, each attempt's courier has its own end to tell of.
        self.destination = (
            LiveDestination.of(folder, self.name, attempt)
            if prepared.live_only
            else Destination.of(folder, self.name, prepared.destination)
        )
        self._is_new = not self.destination.path.exists()
        self.destination.save_address(Address.of(self.name, prepared))
        self._job = Job(
            folder=os.fsencode(folder.path),
            key=self.destination.key,
            tracker=self.name,
            target=chosen.target,
            settings=prepared.settings,
            supervisor=Process.that_wrote(run.start),
            untaken=untaken,
            timeout=timeout,
            attempt=attempt,
            live_only=prepared.live_only,
            audience=Audience(prepared.captures),
            shared=prepared.shared,
        )
        self.supervisor: Supervisor | None = None
        self.waiting = True
        self.has_native_run = False
        """Once the trainer begins to open the backend's run, the job is not withdrawn.

        Withdrawing would wait for that opening, while holding the mirror's lock that it needs.
        """
        self._in_process: InProcess | None = None
        self._moving = threading.RLock()

    @property
    def link(self) -> str | None:
        inside, outside = self._in_process, self.supervisor
        return (inside.link if inside else None) or (outside.link if outside else None)

    def start(self, *, waiting: bool) -> None:
        self.waiting = waiting
        self.supervisor = Supervisor(replace(self._job, delayed=waiting))

    def begin(self) -> None:
        with self._moving:
            if self.supervisor and self.waiting and not self._in_process:
                self.waiting = False
                self.supervisor.flush()

    def withdraw(self) -> None:
        """Only while it is ``waiting``. The run is then as if it had never had the destination."""
        with self._moving:
            if self.supervisor:
                self.supervisor.finish(Finish("finished", withdrawn=True))
            self.supervisor = None
        if self._is_new:
            shutil.rmtree(self.destination.path, ignore_errors=True)

    def flush(self) -> Callable[[], bool | None]:
        """Ask for delivery now. The result tells whether all is confirmed, once that is known."""
        self.begin()
        if (worker := self._in_process or self.supervisor) is None:
            return lambda: False
        ticket = worker.flush()

        def answer() -> bool | None:
            if worker.flushed.ticket >= ticket:
                return worker.flushed.confirmed
            return False if worker.done else None

        return answer

    def open_native(self, open_: Callable[[dict[str, Any]], T]) -> T:
        """Call ``open_`` with the tracker's state, once it can have the backend's run."""
        supervisor = self.supervisor
        if supervisor and self.chosen.prepared.one_writer:
            return self._move_in(supervisor, open_)
        if supervisor:
            self.begin()
            wait_until(lambda: supervisor.has_tried, self._job.timeout + STARTUP_GRACE_SECONDS)
        return open_(self.destination.cursor().state)

    def move_out(self) -> None:
        """Give the job back to the courier, which goes on at the run's end or the next flush."""
        with self._moving:
            if self._in_process:
                self._in_process.finish(Finish("running"))
                self._in_process.wait()
                self._in_process = None

    def finish(self, order: Finish) -> None:
        with self._moving:
            self.waiting, self._order = False, order
            if worker := self._in_process or self.supervisor:
                worker.finish(order)

    def wait_for_trainer(self) -> None:
        """After ``finish``: let the trainer end its part, and the courier see to what is left."""
        if self._in_process and self.supervisor:
            self._in_process.wait()
            self.supervisor.finish(self._order)

    def _move_in(self, courier: Supervisor, open_: Callable[[dict[str, Any]], T]) -> T:
        with self._moving:
            if not self.waiting:
                courier.finish(Finish("running"))
                wait_for([courier])
                self.start(waiting=True)
            try:
                if native := open_(self.destination.cursor().state):
                    from hub.delivery.in_process import InProcess  # `init` would feel it.

                    self._in_process = InProcess(self._job, self.chosen.plugin)
            finally:
                self.begin()
            return native
