"""All that this plugin uses of Lightning's private names.

Classes are told by name, since ``pytorch_lightning`` has its own copy of each.
"""

import sys
from collections.abc import Iterator
from importlib import import_module
from types import FrameType
from typing import Any, Literal

from hub.plugins import private_api

_private = private_api("lightning")
_MONITORS = ("callbacks.lr_monitor", "callbacks.device_stats_monitor")
_CONNECTOR = "trainer.connectors.logger_connector.logger_connector"
_HPARAMS = "pytorch.loggers.utilities", "pytorch_lightning.loggers.utilities"
_VALIDATE_NOW = {"val_check_batch": 1, "check_val_every_n_epoch": None}
_VALIDATE_NOW |= {"_val_check_time_interval": None}


def is_a(value: object, name: str) -> bool:
    """Whether ``value`` is an instance of Lightning's class ``name``."""
    return _package(value, name) is not None


@_private
def check(trainer: Any) -> None:
    """Raise before training, rather than in the middle of it, if a name is gone."""
    batches_that_stepped(trainer)
    for callback in trainer.checkpoint_callbacks:
        last_save(callback)
    for module in (*_MONITORS, _CONNECTOR):
        import_module(f"{_package(trainer, 'Trainer')}.{module}")


@_private
def batches_that_stepped(trainer: Any) -> int:
    """The step that Lightning gives its loggers."""
    return int(trainer.fit_loop.epoch_loop._batches_that_stepped)


def origin_of_row() -> Literal["loop", "monitor", "script"]:
    """Who is calling the logger. The step that it gives cannot tell."""
    for frame in _frames():
        module = frame.f_globals.get("__name__", "")
        if module.endswith(_CONNECTOR) or module.endswith(_HPARAMS):
            return "loop"
        if module.endswith(_MONITORS):
            return "monitor"
    return "script"


@_private
def trainer_being_made() -> tuple[Any, Any]:
    """The ``Trainer`` that is asking for callbacks, and its ``logger`` argument."""
    for frame in _frames():
        package = frame.f_globals.get("__name__", "").removesuffix(".trainer.trainer")
        if package in ("lightning.pytorch", "pytorch_lightning"):
            return frame.f_locals["self"], frame.f_locals["logger"]
    return None, None


@_private
def share_log_dir(trainer: Any, logger: type) -> None:
    """``trainer.log_dir`` is a logger's ``log_dir`` only for two classes, so pass for one."""
    import_module(f"{_package(trainer, 'Trainer')}.loggers").CSVLogger.register(logger)


@_private
def trainer_of(model: Any) -> Any:
    """``model.trainer`` raises if there is none, and is a stand-in under Fabric."""
    return model._trainer if is_a(model, "LightningModule") else None


@_private
def loaded_checkpoint(trainer: Any) -> Any:
    return trainer._checkpoint_connector._loaded_checkpoint


@_private
def last_save(callback: Any) -> tuple[int, str] | None:
    """The step and path of a ``ModelCheckpoint``'s latest file."""
    if not is_a(callback, "ModelCheckpoint"):
        return None
    step, path = callback._last_global_step_saved, callback._last_checkpoint_saved
    return (step, path) if path else None


@_private
def wait_for_checkpoints(trainer: Any) -> None:
    """``AsyncCheckpointIO`` writes in one thread, so an empty task ends after all before it."""
    writer = trainer.strategy.checkpoint_io
    while is_a(writer, "_WrappingCheckpointIO"):
        if is_a(writer, "AsyncCheckpointIO") and writer._executor is not None:
            writer._executor.submit(int).result()
        writer = writer.checkpoint_io


@_private
def validate_after_this_batch(trainer: Any) -> dict[str, Any]:
    """Returns the attributes of the trainer that bring its own schedule back."""
    schedule = {name: getattr(trainer, name) for name in _VALIDATE_NOW}
    vars(trainer).update(_VALIDATE_NOW)
    return schedule


@_private
def mlflow_names(logger: Any) -> tuple[str, str | None]:
    """The names of an ``MLFlowLogger``'s experiment and run. Its public ones are ids."""
    return logger._experiment_name, logger._run_name


@_private
def logs_rows_as_given(logger: Any) -> bool:
    """Whether an ``MLFlowLogger`` has neither a prefix nor a subclass's ways."""
    own = import_module(f"{_package(logger, 'MLFlowLogger')}.loggers").MLFlowLogger
    methods = "log_metrics", "log_hyperparams"
    return not logger._prefix and all(getattr(type(logger), m) is getattr(own, m) for m in methods)


def _package(value: object, name: str) -> str | None:
    for base in type(value).__mro__:
        for package in ("lightning.pytorch", "pytorch_lightning"):
            if base.__name__ == name and base.__module__.startswith(f"{package}."):
                return package
    return None


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        yield frame
