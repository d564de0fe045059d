"""Where hub stands in for a built-in, MLflow's active run is the one that the courier fills.

Every fluent call reads the stack of active runs, so that is where a script is seen to look. hub's
run is on the stack for as long as the built-in's would have been, in the trainer's thread.
"""

import atexit
import os
import threading
from typing import Any

from hub.plugins import Mirror, env_text, open_run
from hub.training import native_run
from hub_mlflow import private, runs
from hub_mlflow.settings import Settings, is_current_store
from hub_mlflow.training import Training


class ActiveRuns:
    """Keeps MLflow's active run, and its last one, as a framework's built-in would have."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._trainings: dict[int, Training] = {}
        """Those whose native run is open, by that object's ``id``."""
        self._latest: Training | None = None
        self.exiting = False

    def patch(self) -> None:
        stack, last = private.active_run_variables()
        self._mirror.after(stack, "get", self._update)
        self._mirror.after(last, "set", self._ended_one)
        private.before_last_run_is_read(self._mirror.guarded(self._find_last))
        atexit.register(self._exit)  # It runs before MLflow's own exit hook, which is older.
        private.default_experiment(self._experiment)

    def prepared(self, training: Training) -> None:
        if training.run.start.framework and not training.settings.leave_open:
            self._latest = training

    def add(self, training: Training) -> None:
        self._trainings[id(training.native)] = training

    def remove(self, training: Training) -> None:
        """hub's run has ended, perhaps in another thread."""
        self._trainings.pop(id(training.native), None)
        stack = private.active_runs(training.thread)
        stack[:] = [run for run in stack if run is not training.native]

    def scripts_own(self) -> Any:
        """This thread's active run, leaving out those that hub has put there."""
        stack = private.active_runs(threading.get_ident())
        return next((run for run in reversed(stack) if id(run) not in self._trainings), None)

    def _update(self, stack: list[Any]) -> None:
        native = None if self.exiting else self._mirror.native_run()
        if self._trainings:
            stack[:] = [run for run in stack if run is native or id(run) not in self._trainings]
        training = self._trainings.get(id(native))
        if training is None or not training.is_here():
            return
        settings = training.settings
        on_top = not stack or stack[-1].info.run_id == settings.parent_run_id
        if on_top and not settings.leave_open:
            _use_store(settings)
            stack.append(native)

    def _experiment(self) -> str | None:
        """For a run that the script nests in hub's: MLflow shows it so only in one experiment."""
        stack = private.active_runs(threading.get_ident())
        return next((run.info.experiment_id for run in stack if id(run) in self._trainings), None)

    def _ended_one(self, _: None, run_id: str | None) -> None:
        if run_id and self._latest and self._latest.is_here():
            native = self._latest.native
            # A run that was nested in the training's ends before that does.
            if not any(run is native for run in private.active_runs(self._latest.thread)):
                self._latest = None

    def _find_last(self) -> str | None:
        """The run of a training that is over, which the script may never have looked at."""
        from mlflow import MlflowClient

        if (training := self._latest) is None or not training.is_here():
            return None
        if run := open_run(training.run.id):
            native_run(run, "mlflow")
            run.flush()  # The script is about to read it.
        settings = training.settings
        found = training.native or runs.look_up(
            MlflowClient(settings.tracking_uri), training.run, settings
        )
        if found is None:
            return None
        _use_store(settings)
        return str(found.info.run_id)

    def _exit(self) -> None:
        """MLflow would end hub's run as a success, whatever the script died of."""
        self.exiting = True


def _use_store(settings: Settings) -> None:
    import mlflow

    if not is_current_store(settings.tracking_uri):
        mlflow.set_tracking_uri(settings.tracking_uri)
    # As `start_run` does, or the script's next one would resume this run.
    if env_text("MLFLOW_RUN_ID") in (settings.run_id, settings.parent_run_id):
        os.environ.pop("MLFLOW_RUN_ID", None)
