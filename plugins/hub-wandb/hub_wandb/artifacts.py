"""A logged file or folder as a W&B artifact."""

import json
from pathlib import Path
from typing import Any

import hub
from hub.plugins import to_json
from hub_wandb import names
from hub_wandb.failures import error_for, translated

METADATA_KEYS = 100


def log_artifact(native: Any, artifact: hub.Artifact, path: Path, *, wait: bool) -> None:
    """Upload from ``path`` and ``wait``, or else leave the SDK a copy: hub may delete its own."""
    import wandb

    how = {"policy": "immutable", "skip_cache": True} if wait else {"policy": "mutable"}
    try:
        with translated(content=True):
            draft = wandb.Artifact(
                names.artifact(artifact.name),
                names.artifact_type(artifact.kind),
                metadata=_fit(artifact.metadata),
            )
            (draft.add_dir if path.is_dir() else draft.add_file)(str(path), **how)
            native.log_artifact(draft, aliases=[names.alias(each) for each in artifact.aliases])
            if wait:
                draft.wait()
    except ValueError as error:  # Also how a failed upload is reported.
        raise error_for(str(error)) or hub.RejectError(str(error)) from error


def _fit(metadata: dict[str, Any]) -> dict[str, Any]:
    """W&B takes no NaN, and limits the keys at the top only."""
    items = list(json.loads(to_json(metadata)).items())
    if len(items) <= METADATA_KEYS:
        return dict(items)
    return dict(items[: METADATA_KEYS - 1]) | {"hub/more": dict(items[METADATA_KEYS - 1 :])}
