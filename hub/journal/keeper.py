"""The one background thread that looks after this process's journals."""

import contextlib
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import Protocol

TICK_SECONDS = 1.0


class Kept(Protocol):
    def tend(self) -> None:
        """Called about once a second."""


class _Keeper:
    """Its work is waiting for the disk, which releases the GIL."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._kept: weakref.WeakSet[Kept] = weakref.WeakSet()
        self._tasks: queue.SimpleQueue[tuple[Callable[[], None], threading.Event]] = (
            queue.SimpleQueue()
        )
        self._started = False

    def keep(self, kept: Kept) -> None:
        with self._lock:
            self._kept.add(kept)
            if not self._started:
                with contextlib.suppress(RuntimeError):  # None is to be had, as during shutdown.
                    threading.Thread(target=self._loop, name="hub-keeper", daemon=True).start()
                    self._started = True

    def submit(self, task: Callable[[], None]) -> threading.Event:
        """For a task that may hang on the disk, so that its caller can keep to a timeout."""
        done = threading.Event()
        if self._started:
            self._tasks.put((task, done))
        else:
            task()
            done.set()
        return done

    def _loop(self) -> None:
        while True:
            due = time.monotonic() + TICK_SECONDS
            with contextlib.suppress(queue.Empty):
                while (left := due - time.monotonic()) > 0:
                    task, done = self._tasks.get(timeout=left)
                    task()
                    done.set()
                    del task
            with self._lock:
                kept = list(self._kept)
            while kept:
                # The next write, or the next tick, tells of a fault. An inline tracker's exit is
                # meant for the training's thread, and must not end the heartbeat.
                with contextlib.suppress(OSError, SystemExit):
                    kept.pop().tend()


keeper = _Keeper()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=keeper.reset)
