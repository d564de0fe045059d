"""The hooks. They run in the trial, because a report is what lets a scheduler stop it."""

import threading
from collections.abc import Sequence

import msgspec

import hub
from hub.plugins import say, warn
from hub_ray.evaluations import Evaluations
from hub_ray.own_reports import in_hyperparameter_search, will_report
from hub_ray.trial import current_trial


class Options(msgspec.Struct, kw_only=True):
    metrics: list[str] | str = []
    """What every report must hold."""


class RayTracker:
    """Reports each evaluation to the trial's scheduler."""

    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        trial = current_trial()
        if trial is None:
            return hub.Unavailable(
                "this is no Ray Tune trial or Ray Train worker",
                "Start the run inside the function that Ray trains.",
                usual=True,
            )
        if trial.workers > 1:
            return hub.Unavailable(
                f"Ray Train would wait for a report from each of its {trial.workers} workers,"
                " and trackers run on one",
                "Call ray.train.report on every worker.",
            )
        return None

    @hub.hookimpl
    def hub_prepare(self, options: Options) -> hub.Prepared:
        return hub.Prepared(
            destination="the trial", settings=options, inline=True, steers=not options.metrics
        )

    @hub.hookimpl
    def hub_open(self, settings: Options) -> None:
        if (trial := current_trial()) is None:
            raise hub.StopError("the trial is over")
        self._trial = trial
        self._names = [settings.metrics] if isinstance(settings.metrics, str) else settings.metrics
        self._evaluations = Evaluations(self._names)
        self._silent = in_hyperparameter_search()
        self._reports_before = trial.reports()
        self._reported = 0

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        if not self._silent:
            for row in batch:
                if not row.came_from:  # A report is an iteration, and the script asked for none.
                    self._evaluations.add(row)
            self._report()

    @hub.hookimpl
    def hub_flush(self) -> None:
        self._evaluations.end()
        self._report()

    @hub.hookimpl
    def hub_close(self, status: hub.Status) -> None:
        if status != "finished":  # A stop raised now would take the place of the trial's error.
            return
        self.hub_flush()
        if self._names and not (self._reported or self._silent):
            warn(
                f"Nothing was reported to Ray: no step had {', '.join(self._names)}."
                " Check the option metrics against the names that are logged."
            )

    def _report(self) -> None:
        ready = self._evaluations.ready
        while ready and not self._silent and threading.current_thread() is self._trial.thread:
            if self._trial_reports_itself():
                self._silent = True
                say(
                    "The trial reports to Ray itself, so hub leaves that to it. To have hub report"
                    " too, set the option ray.metrics."
                )
                return
            try:
                self._trial.report(ready.popleft())
            except SystemExit:
                self._silent = True  # Nobody would answer another report, as from a `finally`.
                raise
            self._reported += 1

    def _trial_reports_itself(self) -> bool:
        if self._names:
            return False
        has_reported = self._trial.reports() > self._reports_before + self._reported
        return has_reported or (not self._reported and will_report())
