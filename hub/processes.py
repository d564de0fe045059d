"""Whether a process still lives.

Pipes and file locks cannot tell: forked workers inherit them and keep them open.
"""

import os
import platform
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from hub.events import Start


class Process(msgspec.Struct, frozen=True):
    """A process, told apart by its start time from a later one with the same pid."""

    host: str
    pid: int
    started: float
    boot: str | None = None
    namespace: int | None = None

    @classmethod
    def here(cls, pid: int | None = None) -> "Process":
        """A process of this machine, by default the calling one."""
        pid = os.getpid() if pid is None else pid
        return cls(platform.node(), pid, _started(pid) or 0.0, _boot(), _namespace())

    @classmethod
    def that_wrote(cls, start: Start) -> "Process":
        """The training process of an attempt, such as ``run.start``."""
        return cls(start.host, start.pid, start.process_start, start.boot, start.namespace)

    def start_event(self, **fields: Any) -> Start:
        """That of an attempt which this process owns: the reverse of ``that_wrote``."""
        return Start(
            host=self.host,
            pid=self.pid,
            process_start=self.started,
            boot=self.boot,
            namespace=self.namespace,
            **fields,
        )

    def is_alive(self) -> bool:
        """True only if that is certain, so never on another host or in another container."""
        return self._is_local() and not self.is_dead()

    def is_dead(self) -> bool:
        """True only if that is certain, so never on another host or in another container."""
        if not self._is_local():
            return False
        if self.boot and _boot() not in (None, self.boot):
            return True
        started = _started(self.pid)
        if started is None:
            return True
        return bool(started and self.started) and abs(started - self.started) > 1.5

    def _is_local(self) -> bool:
        """Containers and machines may share a host name, and not their process ids."""
        same_ids = self.namespace is None or (self.namespace, self.boot) == (_namespace(), _boot())
        return self.host == platform.node() and same_ids


def process_age() -> float:
    """Seconds since this process started."""
    now = time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.time()
    return now - (_started(os.getpid()) or 0.0)


def _started(pid: int) -> float | None:
    """``None`` if there is no such process, and 0 if the system will not say when it started."""
    import psutil

    try:
        # On Linux the date moves whenever the clock is set, so there this counts from boot.
        origin = psutil.boot_time() if sys.platform == "linux" else 0.0
        process = psutil.Process(pid)
        if process.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
            return None
        return round(process.create_time() - origin, 2)
    except (psutil.NoSuchProcess, ValueError, OverflowError):
        return None
    except (psutil.AccessDenied, OSError):
        return 0.0


def _namespace() -> int | None:
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return None


@cache
def _boot() -> str | None:
    """After a reboot, a job may well get the pid and the uptime that it had before."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return None
