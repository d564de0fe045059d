"""Writes hub runs as TensorBoard event files, with neither torch nor TensorFlow."""

from hub_tensorboard.tracker import TensorBoardTracker

__all__ = ["TensorBoardTracker"]
