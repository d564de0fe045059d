"""What framework adapters share, so that an adapter only translates."""

from hub.training.control import ControlAdapter
from hub.training.enabling import Routed, route, when_imported
from hub.training.lifecycle import Lifecycle
from hub.training.naming import metric_name
from hub.training.report_to import ReportToRouter
from hub.training.setup import Setup

__all__ = [
    "ControlAdapter",
    "Lifecycle",
    "ReportToRouter",
    "Routed",
    "Setup",
    "metric_name",
    "route",
    "when_imported",
]
