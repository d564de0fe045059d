"""Starts a detached courier process."""

import contextlib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from hub.journal import disk
from hub.settings import absolute

# The fork takes the courier out of the trainer's process tree, which launchers kill whole. It is
# done in a fresh interpreter, since forking a trainer is neither safe nor cheap.
_BOOT = (
    "import os, sys; hasattr(os, 'fork') and os.fork() and os._exit(0); "
    "sys.path[:] = sys.argv[2:]; from hub.delivery.process import main; main()"
)
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Surroundings:
    """All that a courier inherits. An idle one may serve another run only if these are equal."""

    tracker: str
    target: str
    cwd: str
    path: tuple[str, ...]
    environment: dict[str, str]

    @classmethod
    def current(cls, tracker: str, target: str) -> "Surroundings":
        # The script's folder goes last: a `wandb.py` there must not be taken for the SDK.
        script = os.path.dirname(os.path.abspath(sys.argv[0])) if sys.argv and sys.argv[0] else ""
        own = {script, os.getcwd()}
        path = sorted((os.path.abspath(entry) for entry in sys.path), key=own.__contains__)
        return cls(tracker, target, absolute("."), tuple(path), dict(os.environ))

    def launch(self, log: Path) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-c", _BOOT, f"hub-courier:{self.tracker}", *self.path]
        flags = getattr(subprocess, "DETACHED_PROCESS", 0)
        flags |= getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
        with contextlib.ExitStack() as stack:
            try:
                stderr = stack.enter_context(open(log, "ab", opener=disk.opener)).fileno()
            except OSError:
                stderr = subprocess.DEVNULL
            return subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                cwd=self.cwd,
                env=self.environment | _ONE_THREAD,
                start_new_session=True,
                creationflags=flags,
            )
