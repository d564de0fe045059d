"""Sends hub runs to ClearML."""

from hub_clearml.tracker import ClearMLTracker

__all__ = ["ClearMLTracker"]
