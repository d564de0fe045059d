"""Reads runs out of MLflow, for ``hub import`` and ``hub verify``."""

from hub_mlflow.source.hooks import MlflowSource

__all__ = ["MlflowSource"]
