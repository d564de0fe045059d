"""Writes hub runs as VisualDL records, without Paddle."""

from hub_visualdl.tracker import VisualDLTracker

__all__ = ["VisualDLTracker"]
