"""The SDK's service process, which does the writing and uploading for a courier."""

import sys
import threading
import time
from typing import NoReturn

from hub.plugins import Process, restart_courier
from hub_wandb import private

PATIENCE = 15.0


class Service:
    """Starts the service, and watches it.

    It dies of the SIGTERM that ends a cluster's job, for one. What it had not stored is lost with
    it, and only a courier that starts afresh goes back to the cursor.
    """

    def __init__(self) -> None:
        self.process = Process.here(private.start_service())
        self._stopping = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        import wandb

        self._stopping.set()
        if self.process.is_dead():
            _start_afresh()
        try:
            wandb.teardown()
        except (SystemExit, ConnectionError):  # Both are how it reports a service that died.
            _start_afresh()

    def _watch(self) -> None:
        while not self._stopping.wait(0.1):
            if self.process.is_dead() and not self._stopping.is_set():
                _start_afresh()


def _start_afresh() -> NoReturn:
    print("W&B's service died, so the courier starts again.", file=sys.stderr)
    restart_courier()


def wait_for_exit(process: Process) -> None:
    """A killed courier's service writes on for a moment, and that has to be counted."""
    deadline = time.monotonic() + PATIENCE
    while process.is_alive() and time.monotonic() < deadline:
        time.sleep(0.05)
