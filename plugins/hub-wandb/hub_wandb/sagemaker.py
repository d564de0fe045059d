"""What the SDK takes from a SageMaker job, found without importing it."""

import contextlib
import json
import os
from pathlib import Path

from hub.plugins import absolute, env_flag

HYPERPARAMETERS = Path("/opt/ml/input/config/hyperparameters.json")


def in_job() -> bool:
    found = "SM_TRAINING_ENV" in os.environ or os.path.exists(HYPERPARAMETERS)
    return found and not env_flag("WANDB_SAGEMAKER_DISABLE")


def variables() -> dict[str, str]:
    """W&B's variables in ``secrets.env``, which ``wandb.sagemaker_auth`` writes, and the key."""
    found: dict[str, str] = {}
    if not in_job():
        return found
    with contextlib.suppress(OSError, UnicodeError):
        for line in Path(absolute("secrets.env")).read_text().splitlines():
            name, _, value = line.strip().partition("=")
            if name.startswith("WANDB_") and value:
                found[name] = value
    with contextlib.suppress(OSError, ValueError, KeyError):  # A search quotes its values.
        key = json.loads(HYPERPARAMETERS.read_bytes())["wandb_api_key"]
        found["WANDB_API_KEY"] = key.strip('"')
    return found


def job_name() -> str | None:
    return os.getenv("TRAINING_JOB_NAME") if in_job() else None
