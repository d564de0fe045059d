"""Log once from any training framework; every tracker gets the data."""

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
from hub.events import Edits, RunInfo, Status
from hub.hookspecs.markers import hookimpl
from hub.hookspecs.tracker import LogModel, Media, Native, Prepared, Unavailable, Watch
from hub.lazy import on_first_use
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
    from hub.query.index.history import Point
    from hub.query.record import RunRecord
    from hub.query.runs_table import runs_frame
    from hub.query.search import list_runs, read_run
    from hub.training.enabling import enable
    from hub.training.manager import MetricManager

__version__ = "0.1.0"

__all__ = [
    "Copy",
    "Damage",
    "Edits",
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
    "runs_frame",
    "verify",
]
__all__ += events.__all__

# A plain `init`, and every courier, starts sooner without readers, adapters and sources.
__getattr__ = on_first_use(
    __name__,
    {
        "hub.hookspecs.source": "Copy Damage LeftOut Restart Wanted"
        " SourceArtifact SourceDiff SourceItem SourceMedia SourceRun",
        "hub.importing.differences": "Verdict",
        "hub.importing.places": "import_runs",
        "hub.importing.report": "Imported",
        "hub.importing.verify": "verify",
        "hub.query.index.history": "Point",
        "hub.query.record": "RunRecord",
        "hub.query.runs_table": "runs_frame",
        "hub.query.search": "list_runs read_run",
        "hub.training.enabling": "enable",
        "hub.training.manager": "MetricManager",
    },
)
