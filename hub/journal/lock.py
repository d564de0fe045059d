"""A lock between processes that also works in folders without ``flock``."""

from pathlib import Path

from hub.journal import disk

LEASE_SECONDS = 12.0
"""How long a holder on another host must be silent before its lock is taken over."""


class Lock:
    """A lock on ``path``, which is free again once its holder has died.

    It is the system's lock. Where the folder has none, as on many cluster file systems, it is a
    lease: a marker beside ``path`` that names its holder, who renews it.
    """

    def __init__(self, path: Path) -> None:
        import filelock  # Only couriers lock, and `init` would feel it.

        self._lock: filelock.BaseFileLock = filelock.FileLock(
            path, mode=disk.FILE_MODE, fallback_to_soft=False
        )
        self._lease = filelock.SoftFileLease(
            f"{path}.lease", mode=disk.FILE_MODE, lease_duration=LEASE_SECONDS
        )

    def acquire(self) -> bool:
        """Take the lock if it is free, and return whether it was. Call it again to wait."""
        import filelock

        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            return False
        except OSError:
            if self._lock is self._lease:
                raise
            self._lock = self._lease
            return self.acquire()
        return True

    def release(self) -> None:
        """Let go of the lock."""
        self._lock.release()

    def lease_holder(self) -> str | None:
        """Who holds the lease, if the lock is one."""
        owner = self._lease.owner if self._lock is self._lease else None
        return f"process {owner.pid} on {owner.hostname}" if owner else None
