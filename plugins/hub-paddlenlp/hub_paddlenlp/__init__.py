"""Tracks the PaddleNLP ``Trainer``. Only ``HubCallback`` imports PaddleNLP."""

from typing import TYPE_CHECKING

from hub.training import on_first_use
from hub_paddlenlp.plugin import PaddleNLP

if TYPE_CHECKING:
    from hub_paddlenlp.callback import HubCallback

__all__ = ["HubCallback", "PaddleNLP"]

__getattr__ = on_first_use(__name__, {"hub_paddlenlp.callback": "HubCallback"})
