"""Tracks the Lightning ``Trainer``. Only ``HubLogger`` imports Lightning."""

from typing import TYPE_CHECKING

from hub_lightning.plugin import Lightning

if TYPE_CHECKING:
    from hub_lightning.logger import HubLogger

__all__ = ["HubLogger", "Lightning"]


def __getattr__(name: str) -> object:
    if name != "HubLogger":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hub_lightning.logger import HubLogger

    return HubLogger
