"""Tracks the transformers ``Trainer``. Only ``HubCallback`` imports transformers."""

from typing import TYPE_CHECKING

from hub_transformers.plugin import Transformers

if TYPE_CHECKING:
    from hub_transformers.callback import HubCallback

__all__ = ["HubCallback", "Transformers"]


def __getattr__(name: str) -> object:
    if name != "HubCallback":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hub_transformers.callback import HubCallback

    return HubCallback
