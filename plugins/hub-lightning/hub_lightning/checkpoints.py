"""Notices the checkpoints that a ``Trainer`` has saved, and saves the final model."""

from pathlib import Path
from typing import Any

from hub.training import Lifecycle
from hub_lightning import private


class NewCheckpoints:
    """Only rank 0's logger is told of a checkpoint, and hooks must fire on every rank."""

    def __init__(self, trainer: Any) -> None:
        self._seen = {id(each): private.last_save(each) for each in trainer.checkpoint_callbacks}

    def paths(self, trainer: Any) -> list[str]:
        """What each ``ModelCheckpoint`` has saved last, if that was since the last call."""
        paths = []
        for callback in trainer.checkpoint_callbacks:
            latest = private.last_save(callback)
            if latest and latest != self._seen.get(id(callback), latest):
                paths.append(latest[1])
            self._seen[id(callback)] = latest
        return paths


def end_with_model(lifecycle: Lifecycle, trainer: Any) -> None:
    """Only rank 0 knows whether the model is wanted, and every rank must help to save it."""
    asked = False

    def save(folder: Path) -> None:
        nonlocal asked
        asked = True
        trainer.save_checkpoint(trainer.strategy.broadcast(str(folder / "model.ckpt")), True)
        private.wait_for_checkpoints(trainer)

    lifecycle.end(save)
    if not asked and (path := trainer.strategy.broadcast(None)):
        trainer.save_checkpoint(path, True)
