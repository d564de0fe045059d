"""Sends hub runs to Weights & Biases, online or as offline files."""

from hub_wandb.tracker import WandbTracker

__all__ = ["WandbTracker"]
