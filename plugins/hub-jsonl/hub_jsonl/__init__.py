"""Appends a run's losses to the JSON Lines file that fine-tuning services tail."""

from hub_jsonl.tracker import JsonlTracker

__all__ = ["JsonlTracker"]
