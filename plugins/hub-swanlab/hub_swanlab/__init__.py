"""Sends hub runs to SwanLab."""

from hub_swanlab.tracker import SwanLabTracker

__all__ = ["SwanLabTracker"]
