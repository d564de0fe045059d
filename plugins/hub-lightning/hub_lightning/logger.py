"""``HubLogger``."""

import os
from collections.abc import Mapping
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger
from lightning.pytorch.plugins.environments import SLURMEnvironment

import hub
from hub.training import Lifecycle
from hub_lightning import in_use
from hub_lightning.relay import HubRelay


class HubLogger(Logger):
    """Reports a ``Trainer`` or a ``Fabric`` to hub.

    Takes the arguments of ``hub.init``, and ``log_model`` and ``watch``. ``trial`` holds the
    params of one trial of a search. If a hub run is open, the logger writes there. Otherwise each
    ``fit`` gets a run, which stays open for ``validate`` and ``test`` until the next one starts,
    ``finish()`` is called or the process ends.

    ``name``, ``version`` and the folders are those of Lightning's default logger, not the run's:
    Lightning makes the path of checkpoints from them.
    """

    def __init__(
        self,
        project: str | None = None,
        *,
        trial: Mapping[str, Any] | None = None,
        save_dir: str | os.PathLike[str] | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__()
        self._relay = HubRelay(Lifecycle("lightning", project=project, trial=trial, **arguments))
        self._save_dir = None if save_dir is None else os.fspath(save_dir)
        self._version: int | str | None = None
        in_use.loggers.add(self)

    @property
    def run(self) -> hub.Run | None:
        """The run, once training has begun or something was logged."""
        return self._relay.lifecycle.run

    @property
    def experiment(self) -> Any:
        """Acts as the ``hub.Run``, and opens it on first use."""
        return Experiment(self._relay)

    @property
    def name(self) -> str:
        return "lightning_logs"

    @property
    def version(self) -> int | str:
        if self._version is None:
            job = SLURMEnvironment.job_id()
            return CSVLogger(self.save_dir, self.name).version if job is None else job  # type: ignore[no-any-return]
        return self._version

    @property
    def save_dir(self) -> str:
        return self._save_dir or os.getcwd()

    @property
    def log_dir(self) -> str:
        return str(CSVLogger(self.save_dir, self.name, self.version).log_dir)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self._relay.log_metrics(metrics, step)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        self._relay.log_params(params)

    def log_graph(self, model: Any, input_array: Any = None) -> None:
        """The first that a logger hears of a trainer which was made before it."""
        trainer = getattr(model, "_trainer", None)
        if trainer is not None and self._relay not in getattr(trainer, "callbacks", [self._relay]):
            self.connect(trainer)
            self._relay.on_load_checkpoint(
                trainer, model, trainer._checkpoint_connector._loaded_checkpoint
            )

    def finalize(self, status: str) -> None:
        """Ends a ``Fabric``'s run. A ``Trainer`` calls this after each stage, so there it waits."""
        if not self._relay.has_trainer:
            self.finish("failed" if status == "failed" else None)

    def finish(self, status: hub.Status | None = None) -> None:
        """End the run now, unless it is the user's own."""
        self._relay.finish(status)

    def connect(self, trainer: Any) -> None:
        """Follow ``trainer`` through the stage that it is setting up."""
        self._settle_folder(trainer)
        self._relay.join(trainer)

    def _settle_folder(self, trainer: Any) -> None:
        self._save_dir = self._save_dir or trainer.default_root_dir
        if trainer.logger is not self:
            self._version = trainer.logger.version  # The progress bar shows all that differ.
        elif self._version is None:
            self._version = self.version
            wanted = any(getattr(c, "dirpath", "") is None for c in trainer.checkpoint_callbacks)
            if wanted and trainer.is_global_zero and "://" not in self.save_dir:
                os.makedirs(self.log_dir, exist_ok=True)  # Or another job takes the same number.


class Experiment:
    """Lightning reads ``experiment`` before the checkpoint that says which run this is."""

    def __init__(self, relay: HubRelay) -> None:
        self._relay = relay

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._relay.open(), name)
