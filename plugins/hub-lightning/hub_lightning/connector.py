"""Introduces a ``Trainer`` to its ``HubLogger``, which after ``hub.enable()`` it may first add."""

from typing import Any

from lightning.pytorch import Callback

from hub_lightning import private
from hub_lightning.callback import LoggerCallback, follow_model
from hub_lightning.implicit import ImplicitLogger
from hub_lightning.logger import HubLogger


class HubConnector(Callback):
    """Lightning puts this before its checkpoint callbacks, whose folder depends on the loggers."""

    def __init__(self, *, adopts: bool) -> None:
        self._adopts = adopts

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if trainer.fast_dev_run or trainer.barebones:  # Both promise that nothing is logged.
            return
        # The loggers may have changed since the last stage. Those that remain add theirs again.
        trainer.callbacks = [
            each for each in trainer.callbacks if not isinstance(each, LoggerCallback)
        ]
        ours = [logger for logger in trainer.loggers if isinstance(logger, HubLogger)]
        if self._adopts and not ours:
            ours = [ImplicitLogger(trainer)]
            trainer.loggers = [*trainer.loggers, *ours]
            follow_model(trainer)
        for logger in ours:
            logger.connect(trainer)
        for logger in trainer.loggers if self._adopts else ():
            if not isinstance(logger, HubLogger):
                ours[0].accompany(logger)


def introduce() -> None:
    """Tell a ``HubLogger`` of the ``Trainer`` that is being made with it."""
    trainer, given = private.trainer_being_made()
    for logger in given if isinstance(given, list | tuple) else [given]:
        if isinstance(logger, HubLogger):
            logger.expect(trainer)
