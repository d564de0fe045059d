"""Tracks the transformers ``Trainer``. Only ``HubCallback`` imports transformers."""

from typing import TYPE_CHECKING

from hub.training import on_first_use
from hub_transformers.plugin import Transformers

if TYPE_CHECKING:
    from hub_transformers.callback import HubCallback

__all__ = ["HubCallback", "Transformers"]

__getattr__ = on_first_use(__name__, {"hub_transformers.callback": "HubCallback"})
