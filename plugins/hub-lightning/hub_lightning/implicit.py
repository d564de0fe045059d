"""The logger that ``hub.enable()`` adds, and how it shares the work with Lightning's own."""

import os
from collections.abc import Mapping
from typing import Any

import hub
from hub.training import read_config, route
from hub_lightning import private
from hub_lightning.experiment import TolerantExperiment
from hub_lightning.logger import HubLogger
from hub_lightning.relay import Relay

_TRACKERS = {"TensorBoardLogger": "tensorboard", "MLFlowLogger": "mlflow", "WandbLogger": "wandb"}


class ImplicitLogger(HubLogger):
    """Reports to the trackers that the script's own loggers do not, and leaves its paths alone.

    Those loggers go on as they would without hub. Only an ``MLFlowLogger`` waits for a server at
    every step, so hub delivers its rows and params, into its run.
    """

    def __init__(self, trainer: Any) -> None:
        named = [(logger, name) for logger in trainer.loggers if (name := _tracker(logger))]
        chosen = [name for logger, name in named if not _is_default(logger, trainer)]
        routed = route(chosen, _TRACKERS.values(), always=True).to_hub
        mlflow = [logger for logger, name in named if name == "mlflow"]
        self._relieved = mlflow[0] if "mlflow" in routed and _can_relieve(mlflow) else None
        report_to = ["hub" if "hub" in routed else "none"]
        report_to += [name if logger is self._relieved else f"-{name}" for logger, name in named]
        arguments: dict[str, Any] = {"report_to": report_to}
        for logger, name in named if trainer.is_global_zero else ():
            arguments |= _names(logger, name)
        if self._relieved is not None and trainer.is_global_zero:
            uri, id = self._relieved.experiment.tracking_uri, self._relieved.run_id
            arguments["options"] = {"mlflow": {"tracking_uri": uri, "run_id": id}}
        super().__init__(**arguments)
        self._alone = not trainer.loggers
        self._relay = Relay(self._callback)
        self._missed: set[str] = set()
        for logger, name in named:
            if name == "tensorboard" and logger.hparams:  # The script has logged these already.
                self._callback.script.params.append(read_config(logger.hparams))

    @property
    def name(self) -> str:
        return "" if self._alone else super().name

    @property
    def log_dir(self) -> str:
        return self.save_dir if self._alone else super().log_dir

    @property
    def experiment(self) -> Any:
        return TolerantExperiment(self._callback, self._missed)

    def connect(self, trainer: Any) -> None:
        # With no name and no version, checkpoints lie where they do with no logger.
        if self._alone:
            self._version = ""
        super().connect(trainer)

    def accompany(self, logger: Any) -> None:
        self._relay.wrap(logger, silent=logger is self._relieved)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if private.origin_of_row() == "script":
            self._relay.log_metrics(self, metrics, step)
        else:
            super().log_metrics(metrics, step)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        if private.origin_of_row() == "script":
            self._relay.log_hyperparams(self, params)
        else:
            super().log_hyperparams(params)


def _tracker(logger: Any) -> str | None:
    return next((ours for name, ours in _TRACKERS.items() if private.is_a(logger, name)), None)


def _is_default(logger: Any, trainer: Any) -> bool:
    """Whether Lightning chose this logger, not the script."""
    default = "lightning_logs", trainer.default_root_dir
    return _tracker(logger) == "tensorboard" and (logger.name, logger.save_dir) == default


def _can_relieve(mlflow: list[Any]) -> bool:
    """Whether hub would store all that these loggers do, and in the same run."""
    elsewhere = hub.current_run() or {"MLFLOW_RUN_ID", "MLFLOW_NESTED_RUN"} & os.environ.keys()
    return len(mlflow) == 1 and private.logs_rows_as_given(mlflow[0]) and not elsewhere


def _names(logger: Any, tracker: str) -> dict[str, Any]:
    """By now, Lightning has had the logger open its backend's run."""
    if tracker == "mlflow":
        return dict(zip(("project", "name"), private.mlflow_names(logger), strict=True))
    if tracker == "wandb" and not (run := logger.experiment).disabled:
        return {"project": run.project or None, "name": run.name}
    return {}
