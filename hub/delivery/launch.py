"""Starts a detached courier process."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hub.delivery.messages import Job
from hub.delivery.servers import environment_without_credentials
from hub.journal import disk
from hub.settings import absolute, working_folder

RESTARTS = 3
"""How often a courier is started again in a row, without the cursor moving in between."""
WARNING_SIGNALS = [
    getattr(signal, f"SIG{name}")
    for name in ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "XCPU", "ALRM")
    if hasattr(signal, f"SIG{name}")
]
"""What schedulers send to every process of a job. A courier outlives them, to deliver the rest."""

# The fork takes the courier out of the trainer's process tree, which launchers kill whole. It is
# done in a fresh interpreter, since forking a trainer is neither safe nor cheap.
_DETACH = "import os; hasattr(os, 'fork') and os.fork() and os._exit(0); "
_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from hub.delivery.process import main; main({})"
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
    def current(cls, job: Job) -> "Surroundings":
        here = working_folder()
        # The script's folder goes last: a `wandb.py` there must not be taken for the SDK.
        script = os.path.dirname(sys.argv[0]) if sys.argv and sys.argv[0] else ""
        own = {os.path.normpath(os.path.join(here or os.sep, each)) for each in (script, "")}
        entries = (each for each in sys.path if here or os.path.isabs(each))
        path = tuple(sorted(map(os.path.abspath, entries), key=own.__contains__))
        if job.anonymous:
            home = _empty_folder().name
            return cls(job.tracker, job.target, home, path, environment_without_credentials(home))
        return cls(
            job.tracker, job.target, absolute(".") if here else os.sep, path, dict(os.environ)
        )

    def launch(self, log: Path) -> subprocess.Popen[bytes]:
        disk.occupy_standard_streams()
        command = command_line(self.tracker, self.path)
        flags = getattr(subprocess, "DETACHED_PROCESS", 0)
        flags |= getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
        with contextlib.ExitStack() as stack:
            try:
                stderr = stack.enter_context(open(log, "ab", opener=disk.opener)).fileno()
            except OSError:
                stderr = subprocess.DEVNULL
            stack.enter_context(signals_blocked())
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


@cache
def _empty_folder() -> tempfile.TemporaryDirectory[str]:
    """It is deleted at exit."""
    return tempfile.TemporaryDirectory(prefix="hub-", ignore_cleanup_errors=True)


def command_line(tracker: str, path: Sequence[str], again: tuple[int, ...] = ()) -> list[str]:
    """``again`` holds the arguments for ``main`` of a courier that replaces itself."""
    boot = _BOOT.format(", ".join(map(str, again)))
    return [
        sys.executable,
        "-P",
        "-c",
        boot if again else _DETACH + boot,
        f"hub-courier:{tracker}",
        *path,
    ]


@contextlib.contextmanager
def signals_blocked() -> Iterator[None]:
    """A child inherits this thread's mask, which shields it until it can ignore the signals."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, WARNING_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
