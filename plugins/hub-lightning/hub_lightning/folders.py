"""Where a ``Trainer`` keeps its output. Any of these may be a URL."""

import os
from typing import Any


def checkpoints(trainer: Any) -> str:
    chosen = getattr(trainer.checkpoint_callback, "dirpath", None)
    return str(chosen or os.path.join(trainer.default_root_dir, "checkpoints"))


def output(trainer: Any) -> str:
    """Trackers write here, so it is the folder above one that is for checkpoints alone."""
    parent, name = os.path.split(folder := checkpoints(trainer).rstrip("/"))
    return parent if name == "checkpoints" else folder


def chosen(trainer: Any) -> str | None:
    """The part of the output folder that the script chose. Each launch adds a new version."""
    parent, name = os.path.split(folder := output(trainer))
    version = trainer.logger.version if trainer.logger else None
    if name in (str(version), f"version_{version}"):
        folder = parent
    defaults = map(os.path.realpath, (".", "lightning_logs"))
    return None if os.path.realpath(folder) in defaults else folder
