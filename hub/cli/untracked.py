"""Says so when the command of ``hub run`` ends with nothing tracked.

``hub run`` becomes the command, so it is not there to see that. It leaves the message in a file,
which the first run deletes. Whoever deletes it otherwise prints it: the command as it exits, if it
is a Python program, or else a process that has waited for its end.
"""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from hub.processes import Process
from hub.settings import UNTRACKED

MESSAGE = (
    "hub: Nothing was tracked: the command used no trainer and no tracker's SDK that an installed"
    " plugin knows, and did not call hub.init. `hub plugins` lists the plugins."
)


def watch_for_a_run(root: Path) -> dict[str, str]:
    """Returns the variables for the command."""
    try:
        descriptor, marker = tempfile.mkstemp(prefix=f"hub-untracked-{os.getpid()}-")
    except OSError:
        return {}
    with open(descriptor, "w") as file:
        file.write(MESSAGE)
    command = Process.here()
    if hasattr(os, "fork"):
        if child := os.fork():
            os.waitpid(child, 0)
        else:
            try:
                if not os.fork():  # Twice, so that the command has no child that it did not start.
                    _wait(command, Path(marker), root)
            finally:
                os._exit(0)
    return {UNTRACKED: marker}


def forget_watch(environment: Mapping[str, str]) -> None:
    with contextlib.suppress(KeyError, OSError):
        os.unlink(environment[UNTRACKED])


def _wait(command: Process, marker: Path, root: Path) -> None:
    began = time.time()
    os.setsid()
    os.closerange(0, 2)
    os.closerange(3, 2**10)
    while marker.exists() and not command.is_dead():
        time.sleep(0.05 if time.time() - began < 10 else 0.25)
    marker.unlink()
    # A run on another node, as under `srun`, shows only on shared storage.
    if not any(journal.stat().st_mtime >= began for journal in root.glob("*/journal")):
        print(MESSAGE, file=sys.stderr, flush=True)
