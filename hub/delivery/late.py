"""Delivers what a rank logged after rank 0 had ended the run, and with it the couriers."""

import subprocess
import sys
import time

from hub import notices
from hub.delivery.servers import sync_arguments
from hub.journal.destinations import Destination
from hub.journal.folder import RunFolder
from hub.query.backlog import backlog_of
from hub.settings import load_settings

COURIER_SECONDS = 2.0
"""What rank 0's own couriers are given, before this rank starts others."""


def deliver_late(folder: RunFolder, attempt: str) -> None:
    outcome, destinations = folder.outcome(), Destination.all(folder)
    if outcome.attempt != attempt or outcome.status == "running" or load_settings().offline:
        return
    deadline = time.monotonic() + COURIER_SECONDS
    while any(each.bytes_behind or each.lacks_status for each in map(backlog_of, destinations)):
        if time.monotonic() > deadline:
            # In a process of its own, because this one may be too far gone to start threads.
            command = [sys.executable, "-P", "-m", "hub", *sync_arguments(folder)]
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", check=False
            )
            if done.returncode:
                notices.warn(" ".join((done.stdout + done.stderr).split()))
            return
        time.sleep(0.2)
