"""The writers that Ray Tune opens unasked: one for each trial, all in the driver."""

import os
import sys

from hub.capture.secrets import mask_text
from hub.query.search import list_runs
from hub.settings import TUNE_DRIVERS, TUNE_WORKERS

_LOGGERS = [f"ray.air.integrations.{name}" for name in ("comet", "mlflow", "wandb")]
_LEEWAY_SECONDS = 60.0
"""By which a trial's own run may be older than its writer."""


def search_of(folder: str) -> str | None:
    """The name of the search, if the folder is a trial's."""
    search, parent = os.path.split(os.path.dirname(folder))
    return os.path.basename(search) if parent == TUNE_DRIVERS else None


def has_other_logger() -> bool:
    """Whether the script gives its trials' results to a tracker's SDK too."""
    return any(name in sys.modules for name in _LOGGERS)


def has_own_run(folder: str, since: float) -> bool:
    """Whether the trial has opened a hub run itself. It works in a folder of the same name."""
    place = mask_text(os.path.join(TUNE_WORKERS, os.path.basename(folder)))
    recent = (run for run in list_runs() if run.created > since - _LEEWAY_SECONDS)
    return any(run.folder.info().start.cwd.endswith(place) for run in recent)
