"""Sends hub runs to MLflow. Only the courier imports the SDK, unless the script does."""

from hub_mlflow.tracker import MlflowTracker

__all__ = ["MlflowTracker"]
