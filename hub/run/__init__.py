"""``hub.init`` and the ``Run`` that it returns."""

from hub.run.handle import Run
from hub.run.registry import current_run
from hub.run.start import init

__all__ = ["Run", "current_run", "init"]
