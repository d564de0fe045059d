"""A W&B run that the user opened, and will end. It is in the training process."""

from pathlib import Path
from typing import Any

import hub
from hub_wandb import artifacts, names, private
from hub_wandb.config import Config, add_unseen
from hub_wandb.failures import translated
from hub_wandb.open_runs import open_run
from hub_wandb.step_guard import StepGuard
from hub_wandb.steps import Stepped, has_own_axis


class BorrowedRun:
    """Adds hub's data to the user's run, and leaves the user's own data as it would have been."""

    def __init__(self, run: hub.RunInfo, id: str) -> None:
        self._run, self._id = run, id
        self._config = Config({})

    def open(self) -> str | None:
        """Returns the link."""
        self._native = native = open_run(self._id)
        self._guard = StepGuard.of(native)
        if has_own_axis(self._run):  # As the trainer's built-in would have done.
            native.define_metric("*", step_metric=names.STEP, step_sync=True)
            if self._guard:
                self._guard.on_trainers_axis = True
        self._on_axis: set[str] = set()
        self._config.send_all(native)
        return None if native.offline else str(native.url)

    def current(self) -> Any:
        """The SDK's run. transformers ends a sweep's run as its trial begins, and opens it anew."""
        if private.is_finished(self._native):
            if open_run(self._id) is None:
                raise hub.RetryError(f"the W&B run {self._id} has been finished")
            self.open()
        return self._native

    def is_new(self, event: hub.Event) -> bool:
        return True

    def log_params(self, params: hub.Params) -> None:
        (add_unseen if params.came_from else self._config.update)(self.current(), params.values)

    def log_row(self, event: Stepped, row: dict[str, Any]) -> None:
        native = self.current()
        with translated():
            # Key by key, because the user's own metrics keep their axis.
            for key in row.keys() - self._on_axis - {names.STEP, "_timestamp"}:
                native.define_metric(key, step_metric=names.STEP)
                self._on_axis.add(key)
            if self._guard:
                self._guard.log_hubs_row(row, is_extra=bool(event.came_from))
                if self._run.start.framework and not event.came_from:
                    self._guard.trainers_step = row[names.STEP]
            else:
                native.log(row)

    def log_artifact(self, artifact: hub.Artifact, path: Path) -> None:
        artifacts.log_artifact(self.current(), artifact, path, wait=False)

    def has_stored(self, event: hub.Event) -> None:
        """Nothing is sent twice here, so no position is kept."""

    def flush(self) -> None:
        """The user's SDK uploads when it sees fit."""

    def close(self, status: hub.Status) -> None:
        """Whoever opened the run ends it. One that was opened anew still gets the config."""
        if open_run(self._id) is not None:
            self.current()
