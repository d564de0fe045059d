"""Delivery for a process that has no couriers: it can only watch the cursors, or start a sync."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable

from hub import notices
from hub.delivery.servers import sync_arguments
from hub.journal.destinations import Destination
from hub.journal.folder import RunFolder
from hub.journal.lock import Lock
from hub.query.backlog import Backlog, backlog_of
from hub.settings import load_settings

STARTING_SECONDS = 5.0
"""What a courier is given to take its lock, before it counts as absent."""


def wait_for_cursors(folder: RunFolder, seconds: float) -> bool:
    """Returns whether every backend has what the journal holds now."""
    sizes, lost = folder.sizes(), folder.outcome().lost

    def backlog(destination: Destination) -> Backlog:
        return Backlog.of(destination.cursor(), sizes, lost=lost)

    _wait(folder, lambda each: bool(backlog(each).bytes_behind), seconds, STARTING_SECONDS)
    return all(backlog(each).delivered for each in Destination.all(folder))


def deliver_late(folder: RunFolder, attempt: str, timeout: float) -> None:
    """For what a rank adds after rank 0 has ended the run, and with it the couriers."""

    def lacks(destination: Destination) -> bool:
        backlog = backlog_of(destination)
        return bool(backlog.bytes_behind or backlog.lacks_status)

    if not folder.exists() or load_settings().offline:
        return
    outcome = folder.outcome()
    if (
        outcome.attempt != attempt
        or outcome.status == "running"
        or _wait(folder, lacks, timeout, 1)
    ):
        return
    # In a process of its own, because this one may be too far gone to start threads.
    command = [sys.executable, "-P", "-m", "hub", *sync_arguments(folder), f"--timeout={timeout}"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        notices.warn(" ".join((done.stdout + done.stderr).split()))


def _wait(
    folder: RunFolder, lacks: Callable[[Destination], bool], seconds: float, grace: float
) -> bool:
    """Wait while a destination ``lacks`` something and has a courier. Returns whether none does."""
    began = time.monotonic()
    while behind := list(filter(lacks, Destination.all(folder))):
        waited = time.monotonic() - began
        if waited >= seconds or load_settings().offline:
            return False
        if waited > grace and not all(map(_has_courier, behind)):
            return not any(map(lacks, behind))
        time.sleep(0.1)
    return True


def _has_courier(destination: Destination) -> bool:
    """False also at exit, when some versions of filelock can no longer be imported."""
    with contextlib.suppress(OSError, RuntimeError):
        if not (lock := Lock(destination.lock_path)).acquire():
            return True
        lock.release()
    return False
