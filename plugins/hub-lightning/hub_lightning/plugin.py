"""The entry points: hub's, and the one that Lightning calls for every ``Trainer``."""

from functools import wraps
from types import ModuleType
from typing import Any

import hub
from hub.plugins import require
from hub.training import own_calls, when_imported
from hub_lightning.in_use import loggers

_enabled = False


class Lightning:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("lightning")

    @hub.hookimpl
    def hub_enable(self) -> None:
        """Lightning has no ``report_to`` to opt in with, so ``always`` makes no difference."""
        global _enabled
        _enabled = True
        for package in ("lightning.pytorch", "pytorch_lightning"):
            when_imported(f"{package}.loggers.tensorboard", _hide_hp_metric)


def _hide_hp_metric(module: ModuleType) -> None:
    """Scripts log hyperparameters before ``fit``, which alone knows if a checkpoint's run goes on.

    The mirror would take the ``hp_metric`` that comes with them for the first row of a new run.
    """
    own = module.TensorBoardLogger.log_hyperparams

    @wraps(own)
    def log_hyperparams(self: Any, *args: Any, **kwargs: Any) -> Any:
        _ = self.experiment  # The mirror must see the writer open.
        with own_calls:
            return own(self, *args, **kwargs)

    module.TensorBoardLogger.log_hyperparams = log_hyperparams


def callbacks() -> list[Any]:
    """Nothing, unless hub is enabled or the program has made a ``HubLogger``."""
    if not (_enabled or loggers):
        return []
    from hub_lightning.connector import HubConnector, introduce

    introduce()
    return [HubConnector(adopts=_enabled)]
