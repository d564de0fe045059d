"""Log once from any training framework; every tracker gets the data."""

from importlib import import_module
from typing import TYPE_CHECKING

from hub.errors import (
    HubError,
    JournalError,
    OptionError,
    PluginError,
    RejectError,
    RetryError,
    RunExistsError,
    RunNotFoundError,
    SelectionError,
    SettingsError,
    StopError,
    TrackerError,
    UsageError,
)
from hub.events import Artifact, Event, Histogram, Image, Metrics, Params, RunInfo, Status, Text
from hub.history import Point, RunRecord, list_runs, read_run
from hub.hookspecs.markers import hookimpl
from hub.hookspecs.tracker import LogModel, Prepared, Unavailable, Watch
from hub.hookspecs.trainer import Request, TrainerState
from hub.run import Run, current_run, init

if TYPE_CHECKING:
    from hub.training.enabling import enable
    from hub.training.manager import MetricManager

__version__ = "0.1.0"

__all__ = [
    "Artifact",
    "Event",
    "Histogram",
    "HubError",
    "Image",
    "JournalError",
    "LogModel",
    "MetricManager",
    "Metrics",
    "OptionError",
    "Params",
    "PluginError",
    "Point",
    "Prepared",
    "RejectError",
    "Request",
    "RetryError",
    "Run",
    "RunExistsError",
    "RunInfo",
    "RunNotFoundError",
    "RunRecord",
    "SelectionError",
    "SettingsError",
    "Status",
    "StopError",
    "Text",
    "TrackerError",
    "TrainerState",
    "Unavailable",
    "UsageError",
    "Watch",
    "current_run",
    "enable",
    "hookimpl",
    "init",
    "list_runs",
    "read_run",
]

_LAZY = {"MetricManager": "hub.training.manager", "enable": "hub.training.enabling"}


def __getattr__(name: str) -> object:
    """A plain ``init``, and every courier, starts sooner without what adapters need."""
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
