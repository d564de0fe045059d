"""Finds installed plugins, loads those that are wanted, and chooses trackers and callbacks."""
