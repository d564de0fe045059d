"""``Run``, and the parts behind it."""

from hub.run.handle import Run

__all__ = ["Run"]
