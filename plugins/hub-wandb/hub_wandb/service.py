"""The SDK's service process, which does the writing and uploading for a courier."""

import os
import platform
import sys
import threading
import time
from typing import Any

import psutil

PATIENCE = 15.0


class Service:
    """Watches the service that the SDK has just started."""

    def __init__(self) -> None:
        children = [each for each in psutil.Process().children() if _is_service(each)]
        self.identity = [platform.node(), [[each.pid, each.create_time()] for each in children]]
        self._dismissed = threading.Event()
        threading.Thread(target=self._watch, args=(children,), daemon=True).start()

    def dismiss(self) -> None:
        self._dismissed.set()

    def _watch(self, processes: list[psutil.Process]) -> None:
        """What it had not stored is lost with it. Only a new courier goes back to the cursor."""
        while not self._dismissed.wait(0.25):
            if not all(map(_is_service, processes)) and not self._dismissed.is_set():
                print("W&B's service died, and the courier ends with it.", file=sys.stderr)
                os._exit(1)


def outwait(identity: list[Any] | None) -> None:
    """A killed courier's service writes on for a moment, and that has to be counted."""
    host, processes = identity or ("", [])
    deadline = time.monotonic() + PATIENCE
    for pid, created in processes if host == platform.node() else ():
        try:
            process = psutil.Process(pid)
            same = process.create_time() == created
        except psutil.Error:
            continue
        while same and _is_service(process) and time.monotonic() < deadline:
            time.sleep(0.05)


def _is_service(process: psutil.Process) -> bool:
    try:
        alive = process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return alive and process.name().startswith("wandb-core")
    except psutil.Error:
        return False
