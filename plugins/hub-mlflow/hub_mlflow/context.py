"""The tags with which ``mlflow.start_run`` says who started a run, and from what."""

import contextlib
import getpass
import json
import sys

from hub.plugins import env_text
from hub_mlflow import private


def context_tags() -> dict[str, str]:
    """Of this process. Those of git come with the run's own record of it, which is not waited for.

    If MLflow is imported anyway, it adds those of notebooks, Databricks and its plugins.
    """
    if hasattr(sys.modules.get("mlflow"), "active_run"):
        return {key: str(value) for key, value in private.context_tags().items()}
    tags = {"mlflow.source.name": sys.argv[0] or "<console>", "mlflow.source.type": "LOCAL"}
    with contextlib.suppress(KeyError, OSError):  # A container's user may have no name.
        tags["mlflow.user"] = env_text("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    with contextlib.suppress(ValueError, AttributeError):  # MLflow goes on without these too.
        given = json.loads(env_text("MLFLOW_RUN_CONTEXT") or "{}")
        tags |= {key: str(value) for key, value in given.items()}
    return tags
