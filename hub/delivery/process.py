"""The courier's process.

The main thread calls the tracker, and may hang in it. So one thread takes the supervisor's orders,
and a watchdog notices the supervisor's death and ends a process that is getting nowhere.
"""

import contextlib
import faulthandler
import gc
import io
import itertools
import logging
import os
import queue
import signal
import sys
import tempfile
import threading
import time
from typing import NoReturn

from hub.capture.secrets import Scrubber
from hub.delivery import launch, messages
from hub.delivery.courier import Courier
from hub.delivery.job_state import JobState, current
from hub.delivery.messages import Done, Finish, Flush, Job, Message, Notice, Opened, Progress
from hub.errors import describe
from hub.journal import disk
from hub.journal.attempt import HEARTBEAT_SECONDS, Attempt
from hub.processes import Process
from hub.query.backlog import Backlog

TICK_SECONDS = 0.25
_TICKS_PER_BEAT = round(HEARTBEAT_SECONDS / TICK_SECONDS)
IDLE_SECONDS = 300.0
"""How long a courier waits for its supervisor's next run."""
HANG_SECONDS = 60.0
FROZEN_SECONDS = 300.0
"""How long native code may hold the GIL, which stops the watchdog too."""
START_GC_THRESHOLD = 100_000
"""Until the first run is open. An SDK's import makes many objects, and hardly any garbage."""


class _Log(io.TextIOWrapper):
    """The courier's stdout and stderr. SDKs print URLs with their passwords, and disks fill."""

    def __init__(self) -> None:
        super().__init__(io.FileIO(2, "w", closefd=False), "utf-8", "replace", write_through=True)
        self.scrub = Scrubber({})

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):
            super().write(self.scrub(text))
        return len(text)


class CourierProcess(logging.Handler):
    """Does the jobs that its supervisor sends, one after another, and passes messages back."""

    def __init__(self, orders: int, reports: int, earlier: list[Message], restarts: int) -> None:
        super().__init__()
        self._orders, self._reports = io.FileIO(orders, "r"), io.FileIO(reports, "w")
        os.set_inheritable(orders, False)
        os.set_inheritable(reports, False)
        self._earlier, self._restarts = earlier, restarts
        self._path, self._environment = list(sys.path), dict(os.environ)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._log = sys.stdout = sys.stderr = _Log()
        self._sending = threading.Lock()
        self._look_now = threading.Event()
        self._jobs: queue.SimpleQueue[JobState | None] = queue.SimpleQueue()
        self._supervisor: Process | None = None
        self._usual_gc_threshold = gc.get_threshold()[0]

    def serve(self) -> NoReturn:
        gc.set_threshold(START_GC_THRESHOLD)
        faulthandler.enable()
        _reset_freeze_timer()
        logger = logging.getLogger("hub")
        logger.handlers, logger.propagate = [self], False
        threading.Thread(target=self._take_orders, daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()
        with contextlib.suppress(queue.Empty):
            while state := self._jobs.get(timeout=IDLE_SECONDS):
                current.state, self._log.scrub = state, state.scrub
                backlog = self._deliver(state) if state.wait_out_delay() else None
                current.state = None
                self._report(Done(backlog=backlog))
        os._exit(0)  # Everything is confirmed, and an SDK's exit hooks could only hang.

    def emit(self, record: logging.LogRecord) -> None:
        """Pass what hub and the tracker tell the user on to the supervisor."""
        if state := current.state:
            text = state.scrub(record.getMessage().removeprefix("hub: "))
            self._report(Notice(text, warning=record.levelno >= logging.WARNING))

    def _deliver(self, state: JobState) -> Backlog | None:
        _log_to(state.job)
        try:
            backlog = Courier(state).deliver()
        except Exception as error:  # The plugin boundary.
            self._give_up(state.scrub(describe(error)))
        state.scrub.clean_file(state.job.destination().log_path)
        return backlog

    def _report(self, message: Message) -> None:
        if isinstance(message, Opened) and gc.get_threshold()[0] == START_GC_THRESHOLD:
            gc.freeze()  # What was imported stays, and is not looked through again.
            gc.set_threshold(self._usual_gc_threshold)
        with self._sending:
            messages.send(self._reports, message)

    def _take_orders(self) -> None:
        state = None
        for order in itertools.chain(self._earlier, messages.receive(self._orders)):
            if isinstance(order, Job):
                self._supervisor = order.supervisor
                state = JobState(order, self._report, self._restart)
                self._jobs.put(state)
            elif state and isinstance(order, Flush):
                state.ticket = order.ticket
                state.wake()
            elif state and isinstance(order, Finish):
                state.finish = order
                state.end()
        # No further job can come. That the trainer died does not follow: the watchdog asks the OS.
        self._jobs.put(None)
        time.sleep(0.02)
        self._look_now.set()  # The job's other processes may have only moments left.

    def _watch(self) -> None:
        for ticks in itertools.count(1):
            if urgent := self._look_now.wait(TICK_SECONDS):
                self._look_now.clear()
            if ticks % 100 == 0:
                _reset_freeze_timer()
            state = current.state
            if (urgent or ticks % 2 == 0) and self._supervisor and self._supervisor.is_dead():
                self._jobs.put(None)
                self._supervisor = None
            if state:
                self._watch_job(state)
                # The trainer's own beat stops while native code holds its GIL.
                if ticks % _TICKS_PER_BEAT == 0 and state.job.attempt and not state.ending:
                    Attempt(state.job.destination().folder.journal, state.job.attempt).beat()

    def _watch_job(self, state: JobState) -> None:
        if self._supervisor is None and not state.orphaned:
            state.orphaned = True
            state.end()
        state.notice_start_up()
        if not state.ending:
            if state.stalled_for() > HANG_SECONDS and state.problem is None:
                state.trouble(f"no answer for {HANG_SECONDS:.0f} s")
        elif (patience := state.patience()) > 0:
            self._report(Progress(state.left, patience, state.starting))
        elif current.state is state:
            faulthandler.dump_traceback()
            self._give_up(state.problem or f"no progress for {state.job.timeout:g} s")

    def _restart(self, state: JobState) -> NoReturn:
        """Become a new courier with the same job. No supervisor is needed for that."""
        if os.name != "posix":
            os._exit(1)
        if self._restarts >= launch.RESTARTS:
            self._give_up(f"its courier keeps restarting (see {state.job.destination().log_path})")
        with self._sending, tempfile.TemporaryFile(buffering=0) as orders:
            for order in state.orders():
                messages.send(orders, order)
            orders.seek(0)
            kept = self._orders.fileno(), self._reports.fileno(), orders.fileno()
            for descriptor in kept:
                os.set_inheritable(descriptor, True)
            restarts = 0 if state.has_delivered else self._restarts + 1
            command = launch.command_line(state.job.tracker, self._path, (*kept, restarts))
            os.execve(command[0], command, self._environment)

    def _give_up(self, problem: str) -> NoReturn:
        if state := current.state:
            state.scrub.clean_file(state.job.destination().log_path)
        self._report(Done(problem))
        if hasattr(os, "killpg") and os.getsid(0) == os.getpgid(0):
            os.killpg(0, signal.SIGKILL)  # The courier's own group: with it go the SDK's helpers.
        os._exit(1)


def _reset_freeze_timer() -> None:
    """faulthandler's timer needs no GIL, so it ends even a process that is frozen."""
    faulthandler.dump_traceback_later(FROZEN_SECONDS, exit=True)


def _log_to(job: Job) -> None:
    path = job.destination().log_path
    with contextlib.suppress(OSError), open(path, "ab", opener=disk.opener) as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


def main(
    orders: int = 0, reports: int = 1, earlier: int | None = None, restarts: int = 0
) -> NoReturn:
    """The first three are descriptors. A courier that replaces itself passes its orders on."""
    for number in launch.WARNING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, launch.WARNING_SIGNALS)
    del sys.argv[1:]
    if earlier is None:
        # The pipes move off the standard streams, where an SDK could print or prompt.
        CourierProcess(os.dup(orders), os.dup(reports), [], restarts).serve()
    with io.FileIO(earlier, "r") as file:
        given = list(messages.receive(file))
    CourierProcess(orders, reports, given, restarts).serve()
