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
    SourceError,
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
    from hub.hookspecs.source import (
        Copy,
        Damage,
        LeftOut,
        Restart,
        SourceArtifact,
        SourceDiff,
        SourceItem,
        SourceMedia,
        SourceRun,
        Wanted,
    )
    from hub.importing.differences import Verdict
    from hub.importing.places import import_runs
    from hub.importing.report import Imported
    from hub.importing.verify import verify
    from hub.training.enabling import enable
    from hub.training.manager import MetricManager

__version__ = "0.1.0"

__all__ = [
    "Copy",
    "Damage",
    "HubError",
    "Imported",
    "JournalError",
    "LeftOut",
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
    "Restart",
    "RetryError",
    "Run",
    "RunExistsError",
    "RunInfo",
    "RunNotFoundError",
    "RunRecord",
    "SelectionError",
    "SettingsError",
    "SourceArtifact",
    "SourceDiff",
    "SourceError",
    "SourceItem",
    "SourceMedia",
    "SourceRun",
    "Status",
    "StopError",
    "TrackerError",
    "TrainerState",
    "Unavailable",
    "UsageError",
    "Verdict",
    "Wanted",
    "Watch",
    "current_run",
    "enable",
    "hookimpl",
    "import_runs",
    "init",
    "list_runs",
    "read_run",
    "verify",
]
__all__ += events.__all__

_LAZY = {
    "Imported": "hub.importing.report",
    "MetricManager": "hub.training.manager",
    "Verdict": "hub.importing.differences",
    "enable": "hub.training.enabling",
    "import_runs": "hub.importing.places",
    "verify": "hub.importing.verify",
} | dict.fromkeys(
    (
        "Copy",
        "Damage",
        "LeftOut",
        "Restart",
        "SourceArtifact",
        "SourceDiff",
        "SourceItem",
        "SourceMedia",
        "SourceRun",
        "Wanted",
    ),
    "hub.hookspecs.source",
)


def __getattr__(name: str) -> object:
    """A plain ``init``, and every courier, starts sooner without what adapters and sources need."""
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
