"""Sends hub runs to Comet, or writes them as its offline archives."""

from hub_comet.tracker import CometTracker

__all__ = ["CometTracker"]
