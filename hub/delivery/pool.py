"""The courier processes of this process: started, heard, restarted, and kept for reuse."""

import contextlib
import io
import os
import signal
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, cast

from hub.delivery import messages
from hub.delivery.launch import Surroundings
from hub.delivery.messages import Done, Message
from hub.errors import describe


class Client(Protocol):
    """Whoever has a job for a worker.

    Whatever tells the user something is called without the pool's lock: a signal handler that
    flushes may have interrupted a thread that holds the log's lock.
    """

    done: bool
    log_path: Path

    def orders(self) -> list[Message]:
        """What a process must be told to take the job, or to take it over."""

    def announce(self, report: Message) -> None:
        """Tell the user of a report, before it is heard."""

    def hear(self, report: Message) -> None: ...

    def survives_death(self) -> bool:
        """The courier died. Returns whether another should be started."""


class Worker:
    """A courier process, its successors, and the thread that listens to them."""

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.client: Client | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._reused = False

    def assign(self, client: Client) -> None:
        self.client = client
        if self._process is not None:
            self._reused = True
            self.tell(*client.orders())
            return
        try:
            threading.Thread(target=self._listen, name="hub-supervisor", daemon=True).start()
        except RuntimeError as error:
            self._fail(client, error)
        else:
            self._launch(client)

    def tell(self, *orders: Message) -> None:
        if self._process:
            for order in orders:
                messages.send(cast(io.RawIOBase, self._process.stdin), order)

    def dismiss(self) -> None:
        """An idle courier exits when its orders end."""
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def kill(self) -> None:
        if self._process is None:
            return
        with contextlib.suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)  # The courier's group has this id.
            else:
                self._process.kill()

    def close_pipes(self) -> None:
        self.dismiss()
        if self._process and self._process.stdout:
            self._process.stdout.close()

    def _launch(self, client: Client) -> None:
        try:
            self._process = self.surroundings.launch(client.log_path)
        except (OSError, RuntimeError) as error:
            self._fail(client, error)
        else:
            self.tell(*client.orders())

    def _fail(self, client: Client, error: Exception) -> None:
        client.announce(report := Done(f"its courier cannot start ({describe(error)})"))
        client.hear(report)
        pool.workers.remove(self)

    def _listen(self) -> None:
        """One thread serves every restart: none can be started once Python is shutting down."""
        with pool.changed:  # Until the first process is started.
            pass
        while process := self._process:
            if hasattr(os, "fork"):
                process.wait()  # Only for the launcher, which exits at once.
            for report in messages.receive(cast(io.RawIOBase, process.stdout)):
                if (client := self.client) and not client.done:
                    client.announce(report)
                with pool.changed:
                    self._hear(report)
                    pool.changed.notify_all()
            process.wait()
            with pool.changed:
                self.close_pipes()
                self._process = None
                client, reused, self._reused = self.client, self._reused, False
                if client is None or client.done:
                    pool.workers.remove(self)
                    return
            # A reused courier that never spoke left for idleness just as the job came.
            again = reused or client.survives_death()
            with pool.changed:
                if again:
                    self._launch(client)
                else:
                    pool.workers.remove(self)
                pool.changed.notify_all()

    def _hear(self, report: Message) -> None:
        self._reused = False
        if self.client and not self.client.done:
            self.client.hear(report)
            if isinstance(report, Done) and not report.problem:
                self.client = None


class _Pool:
    """The workers, and the condition that guards them and their clients."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.workers: list[Worker] = []

    def take(self, surroundings: Surroundings) -> Worker:
        for worker in list(self.workers):
            if worker.client is None and worker.surroundings.tracker == surroundings.tracker:
                if worker.surroundings == surroundings:
                    return worker
                worker.dismiss()
        self.workers.append(Worker(surroundings))
        return self.workers[-1]

    def forget(self) -> None:
        """In a forked child, the couriers are the parent's."""
        for worker in self.workers:
            with contextlib.suppress(OSError):
                worker.close_pipes()
        self.changed, self.workers = threading.Condition(), []


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Wait for couriers' reports to make ``condition`` true."""
    with pool.changed:
        return pool.changed.wait_for(condition, min(seconds, threading.TIMEOUT_MAX))


def dismiss_idle_couriers() -> None:
    with pool.changed:
        for worker in pool.workers:
            if worker.client is None:
                worker.dismiss()


pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget)
