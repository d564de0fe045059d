"""Sends hub runs to MLflow. The SDK is imported only in the courier."""

from hub_mlflow.tracker import MlflowTracker

__all__ = ["MlflowTracker"]
