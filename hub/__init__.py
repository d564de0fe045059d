"""Log once from any training framework; every tracker gets the data."""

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
