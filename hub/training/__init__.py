"""What framework adapters share, so that an adapter only translates."""

from hub.training.enabling import Routed, route, when_imported
from hub.training.lifecycle import Lifecycle
from hub.training.naming import metric_name
from hub.training.setup import Setup
from hub.training.transformers_style.callback import ControlAdapter
from hub.training.transformers_style.report_to import ReportToRouter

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
