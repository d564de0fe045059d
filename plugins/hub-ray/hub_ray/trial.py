"""Finds the Tune trial or Train worker that this process is.

Ray has no public way to ask that. Its modules are loaded in any such process, so they are looked
up, not imported.
"""

import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Trial:
    report: Callable[[dict[str, Any]], None]
    """Blocks until the scheduler has decided, and raises ``SystemExit(0)`` to stop the trial."""
    thread: threading.Thread
    """The only one that may report: the stop would end any other, and leave the trial going."""
    workers: int = 1
    session: Any = None
    """Tune's; a Train worker has none."""

    def reports(self) -> int:
        """How many reports this worker has made to Tune, whoever made them."""
        return int(self.session.iteration) if self.session else 0


def current_trial() -> Trial | None:
    # Tune, and the first version of Ray Train.
    sessions = sys.modules.get("ray.train._internal.session")
    if sessions and (session := sessions.get_session()):
        if session.world_rank is None:
            return Trial(sys.modules["ray.tune"].report, session.training_thread, session=session)
        return Trial(sys.modules["ray.train"].report, session.training_thread, session.world_size)
    if functions := sys.modules.get("ray.train.v2._internal.execution.train_fn_utils"):
        try:
            workers = functions.get_train_fn_utils().get_context().get_world_size()
        except RuntimeError:  # Imported, but not in a worker.
            return None
        return Trial(sys.modules["ray.train"].report, threading.current_thread(), workers)
    return None


def in_hyperparameter_search() -> bool:
    """Whether the trial is one of transformers' own, which report each evaluation themselves."""
    frames = traceback.walk_stack(None)
    return any(frame.f_code.co_qualname.startswith("run_hp_search_ray.") for frame, _ in frames)
