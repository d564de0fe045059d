"""What framework adapters share, so that an adapter only translates."""

from hub.discovery.own_calls import own_calls
from hub.lazy import on_first_use
from hub.metric_names import metric_name
from hub.mirror.natives import native_run, stand_in
from hub.training.arguments import checked_arguments, given_arguments
from hub.training.enabling import when_imported
from hub.training.lifecycle import Lifecycle
from hub.training.model import Labels
from hub.training.rank_files import RankFiles
from hub.training.routing import Routed, main_name, route
from hub.training.setup import Setup, read_config
from hub.training.transformers_style.built_ins import BuiltInDefaults
from hub.training.transformers_style.callback import ControlAdapter
from hub.training.transformers_style.report_to import ReportToRouter

__all__ = [
    "BuiltInDefaults",
    "ControlAdapter",
    "Labels",
    "Lifecycle",
    "RankFiles",
    "ReportToRouter",
    "Routed",
    "Setup",
    "checked_arguments",
    "given_arguments",
    "main_name",
    "metric_name",
    "native_run",
    "on_first_use",
    "own_calls",
    "read_config",
    "route",
    "stand_in",
    "when_imported",
]
