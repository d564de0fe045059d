"""The logger that ``hub.enable()`` adds, and how it takes over from Lightning's own."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from hub.plugins import is_url, warn
from hub.training import route
from hub_lightning import private
from hub_lightning.logger import Experiment, HubLogger

_TRACKERS = {"TensorBoardLogger": "tensorboard", "MLFlowLogger": "mlflow", "WandbLogger": "wandb"}


class ImplicitLogger(HubLogger):
    """Leaves a script's paths as they were.

    A built-in logger that hub covers stays in the trainer, because scripts use its folders and its
    ``experiment``. Its metrics and hyperparameters come here, and reach its backend through hub.
    """

    def __init__(self, trainer: Any) -> None:
        # A remote folder may need credentials that live in this process alone.
        local = [each for each in trainer.loggers if not is_url(str(each.save_dir))]
        named = [(logger, name) for logger in local if (name := _tracker(logger))]
        routed = route([name for _, name in named], _TRACKERS.values(), always=True)
        covered = [(logger, name) for logger, name in named if name in routed.to_hub]
        arguments: dict[str, Any] = {"report_to": routed.to_hub, "options": {}}
        if all(_is_default(logger, trainer) for logger, _ in covered):
            arguments["report_to"] = [*routed.to_hub, "hub"]
        for logger, name in covered if trainer.is_global_zero else ():
            _inherit(arguments, logger, name)
        super().__init__(**arguments)
        self._covered = [logger for logger, _ in covered]
        self._alone = not trainer.loggers
        self._last: object = None
        self._heard_from: set[int] = set()
        self._missed: set[str] = set()

    @property
    def name(self) -> str:
        return "" if self._alone else super().name

    @property
    def log_dir(self) -> str:
        return self.save_dir if self._alone else super().log_dir

    @property
    def experiment(self) -> Any:
        return _TolerantExperiment(self._callback, self._missed)

    def connect(self, trainer: Any) -> None:
        # With no name and no version, checkpoints lie where they do with no logger.
        if self._alone:
            self._version = ""
        super().connect(trainer)
        for logger in self._covered:
            logger.log_metrics = partial(self._log_once, logger)
            logger.log_hyperparams = partial(self._log_params_of, logger)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self._log_once(self, metrics, step)

    def _log_once(self, source: Any, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Lightning hands the same dict to each logger in turn, and a script may call any one."""
        if metrics is not self._last or id(source) in self._heard_from:
            self._last, self._heard_from = metrics, set()
            super().log_metrics(metrics, step)
        self._heard_from.add(id(source))

    def _log_params_of(self, source: Any, params: Any, *args: Any, **kwargs: Any) -> None:
        if private.is_a(source, "TensorBoardLogger"):
            _keep_for_hparams_file(source, params)
        self.log_hyperparams(params)


class _TolerantExperiment(Experiment):
    """``if self.logger: self.logger.experiment.add_image(...)`` must not raise for hub's sake."""

    def __init__(self, callback: Any, missed: set[str]) -> None:
        super().__init__(callback)
        self._missed = missed

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
        return self._nothing(name)

    def _nothing(self, name: str) -> Callable[..., None]:
        if name not in self._missed:
            self._missed.add(name)
            warn(f"Ignored logger.experiment.{name}: the script has no logger, and hub's lacks it.")
        return lambda *args, **kwargs: None


def _tracker(logger: Any) -> str | None:
    return next((ours for name, ours in _TRACKERS.items() if private.is_a(logger, name)), None)


def _keep_for_hparams_file(logger: Any, params: Any) -> None:
    """As the logger does. OmegaConf raises if a missing value is read, so it merges its own."""
    omegaconf = sys.modules.get("omegaconf")
    if omegaconf and isinstance(params, omegaconf.Container):
        logger.hparams = omegaconf.OmegaConf.merge(logger.hparams, params)
    elif params is not None:
        logger.hparams.update(params if isinstance(params, Mapping) else vars(params))


def _is_default(logger: Any, trainer: Any) -> bool:
    """Whether Lightning chose this logger, not the script."""
    return (logger.name, logger.save_dir) == ("lightning_logs", trainer.default_root_dir)


def _inherit(arguments: dict[str, Any], logger: Any, tracker: str) -> None:
    """By now, Lightning has had the logger open its backend's run. hub writes into that one."""
    if tracker == "tensorboard":
        arguments["options"][tracker] = {"log_dir": logger.root_dir}
    elif tracker == "mlflow":
        uri = logger.experiment.tracking_uri
        arguments["options"][tracker] = {"tracking_uri": uri, "run_id": logger.run_id}
        arguments["project"], arguments["name"] = private.mlflow_names(logger)
    else:  # hub-wandb finds the open run itself.
        arguments |= {"project": logger.experiment.project or None, "name": logger.experiment.name}
