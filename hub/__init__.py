"""Log once from any training framework; every tracker gets the data."""

from importlib import import_module
from typing import TYPE_CHECKING

from hub import events
from hub.callbacks.specs import Request, TrainerState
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
from hub.events import *  # noqa: F403  The kinds of event.
from hub.events import RunInfo, Status
from hub.hookspecs.markers import hookimpl
from hub.hookspecs.tracker import LogModel, Media, Native, Prepared, Unavailable, Watch
from hub.query.record import Point, RunRecord
from hub.query.search import list_runs, read_run
from hub.run import Run
from hub.start.init import init
from hub.start.registry import current_run

if TYPE_CHECKING:
    from hub.training.enabling import enable
    from hub.training.manager import MetricManager

__version__ = "0.1.0"

__all__ = [
    "HubError",
    "JournalError",
    "LogModel",
    "Media",
    "MetricManager",
    "Native",
    "OptionError",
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
__all__ += events.__all__

_LAZY = {"MetricManager": "hub.training.manager", "enable": "hub.training.enabling"}


def __getattr__(name: str) -> object:
    """A plain ``init``, and every courier, starts sooner without what adapters need."""
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
