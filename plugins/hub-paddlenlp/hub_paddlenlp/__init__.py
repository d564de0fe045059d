"""Tracks the PaddleNLP ``Trainer``. Only ``HubCallback`` imports PaddleNLP."""

from typing import TYPE_CHECKING

from hub_paddlenlp.plugin import PaddleNLP

if TYPE_CHECKING:
    from hub_paddlenlp.callback import HubCallback

__all__ = ["HubCallback", "PaddleNLP"]


def __getattr__(name: str) -> object:
    if name != "HubCallback":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hub_paddlenlp.callback import HubCallback

    return HubCallback
