"""Sends hub runs to Trackio, and reads runs out of it."""

from hub_trackio.tracker import TrackioTracker

__all__ = ["TrackioTracker"]
