"""Ends a trial's runs when the trial ends, as hub ends a script's when its process does.

A trial is one thread of a worker, which may go on to other trials, and which Ray kills without
waiting for exit hooks. Tune tells a trial's code of no ending, so two methods of the worker's
session are wrapped.
"""

import threading
from collections.abc import Callable
from typing import Any

import hub
from hub.plugins import open_run, require
from hub_ray.private import TuneSession, tune_session

_UNWIND_SECONDS = 2.0
_DELIVERY_SECONDS = 60.0

_run_ids: list[str] = []


class Ray:
    """The framework plugin. It acts whichever trackers the run has."""

    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("ray")

    @hub.hookimpl
    def hub_thread_run(self, run: hub.RunInfo) -> None:
        if session := tune_session():
            _finish_with_trial(session, run.id)


def _finish_with_trial(session: TuneSession, run_id: str) -> None:
    _run_ids.append(run_id)
    if session.is_wrapped():
        return
    ended: threading.Thread | None = None

    def report_after_finishing(
        report: Callable[..., Any], metrics: dict[str, Any], *rest: Any, **named: Any
    ) -> Any:
        if threading.current_thread() is ended:  # Nobody would answer, and it would never unwind.
            raise SystemExit(0)
        if session.says_returned(metrics):
            _finish_runs(None)
        return report(metrics, *rest, **named)

    def finish_with_runs(finish: Callable[..., Any], *given: Any, **named: Any) -> Any:
        nonlocal ended
        ended = thread = session.thread()
        # A trial that is being stopped waits in a report. One whose thread is gone has raised.
        status: hub.Status = "finished" if thread.is_alive() else "failed"
        try:
            return finish(*given, **named)
        finally:
            if _run_ids:
                thread.join(_UNWIND_SECONDS)  # Its own `with` and `finally` blocks come first.
                _finish_runs(status)
                thread.join(_DELIVERY_SECONDS)  # Tune fails a reused worker that is still busy.
                _run_ids.clear()

    session.wrap(report=report_after_finishing, finish=finish_with_runs)


def _finish_runs(status: hub.Status | None) -> None:
    for id in reversed(_run_ids):
        if run := open_run(id):
            run.finish(status)
