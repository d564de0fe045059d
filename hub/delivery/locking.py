"""Lets one courier at a time work for a destination."""

import contextlib
import time

from hub.delivery.job_state import JobState
from hub.errors import StopError
from hub.events import Offsets
from hub.journal.lock import LEASE_SECONDS, Lock

_POLL_SECONDS = 0.2


class DestinationLock:
    """A job's lock. Waiting for it counts as progress only while its holder makes some."""

    def __init__(self, state: JobState) -> None:
        self._state = state
        self._destination = state.job.destination()
        self._folder = self._destination.folder
        self._lock = Lock(self._destination.lock_path)

    def acquire(self) -> bool:
        """Wait for the lock. Returns false if its holder is doing this job already."""
        state, began = self._state, time.monotonic()
        sizes: Offsets = {}
        behind = None
        self.wait_for_folder()
        while not self._lock.acquire():
            holder = self._lock.lease_holder()
            # Only after the lease's time does it show whether a holder elsewhere lives.
            if holder and time.monotonic() - began < 1.5 * LEASE_SECONDS:
                state.moved()
            elif state.ending:
                outcome = self._folder.outcome()
                if outcome.status == "running" and outcome.attempt != state.job.attempt:
                    return False
                # The holder's progress counts only towards what there was to deliver by now.
                sizes = sizes or self._folder.sizes()
                before, behind = behind, self._destination.cursor().behind(sizes)
                if behind != before:
                    state.moved()
            if holder and time.monotonic() - began > LEASE_SECONDS * 1.25:
                state.trouble(f"{holder} has the lock {self._destination.lock_path}")
            state.sleep(_POLL_SECONDS)
        state.trouble(None)
        return True

    def renew(self) -> bool:
        """Take it again in a folder that was made anew. Returns whether that was so."""
        self.wait_for_folder()
        if self._destination.cursor_path.exists() or not self._destination.path.exists():
            return False
        self._lock.release()
        self._lock = Lock(self._destination.lock_path)
        with contextlib.suppress(OSError):
            self._lock.acquire()
        return True

    def release(self) -> None:
        self._lock.release()

    def wait_for_folder(self) -> None:
        """If it was moved or deleted, the trainer puts it back within a second."""
        while not self._folder.exists():
            if self._state.ending:
                raise StopError(f"the run's folder {self._folder.path} is gone")
            self._state.sleep(_POLL_SECONDS)
