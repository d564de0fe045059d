"""Whether the process that owns an attempt still lives.

Pipes and file locks cannot tell: forked workers inherit them and keep them open.
"""

import os
import platform
import sys
from functools import cache
from pathlib import Path

import msgspec

from hub.events import Start


class Process(msgspec.Struct, frozen=True):
    """A process, told apart by its start time from a later one with the same pid."""

    host: str
    pid: int
    started: float
    boot: str | None = None

    @classmethod
    def current(cls) -> "Process":
        return cls(platform.node(), os.getpid(), _started(os.getpid()) or 0.0, _boot())

    @classmethod
    def that_wrote(cls, start: Start) -> "Process":
        return cls(start.host, start.pid, start.process_start, start.boot)

    def is_local(self) -> bool:
        return self.host == platform.node()

    def is_dead(self) -> bool:
        """True only if that is certain, so never for a process on another host."""
        if not self.is_local():
            return False
        if self.boot and _boot() not in (None, self.boot):
            return True
        started = _started(self.pid)
        if started is None:
            return True
        return bool(started and self.started) and abs(started - self.started) > 1.5


def _started(pid: int) -> float | None:
    """``None`` if there is no such process, and 0 if the system will not say when it started."""
    if sys.platform != "linux":
        return _started_elsewhere(pid)
    # Seconds since boot. psutil gives a date, which moves whenever the clock is set.
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            state, *fields = file.read().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    except OSError:
        return 0.0
    return None if state in b"ZX" else int(fields[18]) / os.sysconf("SC_CLK_TCK")


def _started_elsewhere(pid: int) -> float | None:
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except (psutil.NoSuchProcess, ValueError, OverflowError):
        return None
    except psutil.AccessDenied:
        return 0.0


@cache
def _boot() -> str | None:
    """After a reboot, a job may well get the pid and the uptime that it had before."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return None
