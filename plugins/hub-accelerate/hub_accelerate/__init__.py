"""Tracks accelerate's training loops. Only ``HubTracker`` imports accelerate."""

from typing import TYPE_CHECKING

from hub_accelerate.plugin import Accelerate

if TYPE_CHECKING:
    from hub_accelerate.tracker import HubTracker

__all__ = ["Accelerate", "HubTracker"]


def __getattr__(name: str) -> object:
    if name != "HubTracker":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hub_accelerate.tracker import HubTracker

    return HubTracker
