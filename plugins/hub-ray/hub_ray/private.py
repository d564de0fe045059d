"""All uses of Ray's private names.

Ray has no public way to ask whether this is a trial, or to hear of its end. Its modules are loaded
in any trial, so nothing is imported unless they are.
"""

import sys
import threading
from collections.abc import Callable
from typing import Any

from hub.plugins import private_api


class TuneSession:
    """The object through which a Tune worker reports. It serves all of the worker's trials."""

    @private_api("ray")
    def __init__(self, session: Any) -> None:
        from ray.tune.result import RESULT_DUPLICATE

        self._session = session
        self._returned = RESULT_DUPLICATE
        self.thread()  # A rename shows now, rather than in the middle of a trial.
        self.reports()

    @private_api("ray")
    def thread(self) -> threading.Thread:
        """The thread of the present trial."""
        thread: threading.Thread = self._session.training_thread
        return thread

    @private_api("ray")
    def reports(self) -> int:
        """How many reports the worker has made, whoever made them."""
        return int(self._session.iteration)

    def says_returned(self, metrics: dict[str, Any]) -> bool:
        """Whether this is the report with which Tune says that the trial's function returned."""
        return self._returned in metrics

    def is_wrapped(self) -> bool:
        return "finish" in vars(self._session)

    @private_api("ray")
    def wrap(self, *, report: Callable[..., Any], finish: Callable[..., Any]) -> None:
        """Put these in place of the session's methods. Each gets the original first."""
        session = self._session
        original_report, original_finish = session.report, session.finish
        session.report = lambda *given, **named: report(original_report, *given, **named)
        session.finish = lambda *given, **named: finish(original_finish, *given, **named)


@private_api("ray")
def tune_session() -> TuneSession | None:
    """``None`` outside the worker of a trial's function."""
    if "ray.tune" not in sys.modules:
        return None
    from ray.train._internal.session import get_session

    session = get_session()
    return TuneSession(session) if session and session.world_rank is None else None


@private_api("ray")
def train_workers() -> int | None:
    """How many workers this Ray Train job has. ``None`` outside its workers."""
    if "ray.train" not in sys.modules:
        return None
    from ray.train.v2._internal.execution.train_fn_utils import get_train_fn_utils

    try:
        functions = get_train_fn_utils()
    except RuntimeError:
        return None
    return int(functions.get_context().get_world_size())
