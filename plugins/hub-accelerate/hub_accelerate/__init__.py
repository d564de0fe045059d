"""Tracks accelerate's training loops. Only ``HubTracker`` imports accelerate."""

from typing import TYPE_CHECKING

from hub.training import on_first_use
from hub_accelerate.plugin import Accelerate

if TYPE_CHECKING:
    from hub_accelerate.tracker import HubTracker

__all__ = ["Accelerate", "HubTracker"]

__getattr__ = on_first_use(__name__, {"hub_accelerate.tracker": "HubTracker"})
