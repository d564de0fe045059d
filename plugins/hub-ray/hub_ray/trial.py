"""Finds the Tune trial or Train worker that this process is."""

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hub_ray import private


@dataclass(frozen=True)
class Trial:
    """What hub reports to: a Tune trial's function, or a Ray Train worker."""

    report: Callable[[dict[str, Any]], None]
    """Blocks until the scheduler has decided, and raises ``SystemExit(0)`` to stop the trial."""
    thread: threading.Thread
    """The only one that may report: the stop would end any other, and leave the trial going."""
    workers: int = 1
    session: private.TuneSession | None = None
    """A Train worker has none."""

    def reports(self) -> int:
        """How many reports this worker has made to Tune, whoever made them."""
        return self.session.reports() if self.session else 0


def current_trial() -> Trial | None:
    if session := private.tune_session():
        return Trial(sys.modules["ray.tune"].report, session.thread(), session=session)
    if workers := private.train_workers():
        return Trial(sys.modules["ray.train"].report, threading.current_thread(), workers)
    return None
