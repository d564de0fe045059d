"""Tracks the Lightning ``Trainer``. Only ``HubLogger`` imports Lightning."""

from typing import TYPE_CHECKING

from hub.training import on_first_use
from hub_lightning.plugin import Lightning

if TYPE_CHECKING:
    from hub_lightning.logger import HubLogger

__all__ = ["HubLogger", "Lightning"]

__getattr__ = on_first_use(__name__, {"hub_lightning.logger": "HubLogger"})
