"""From the ``init_kwargs`` of ``init_trackers`` to the arguments of ``hub.init``."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from hub.plugins import env_text

_ARGUMENTS = {
    "wandb": {key: key for key in ("name", "id", "tags", "notes", "group", "config")},
    "mlflow": {"run_name": "name", "description": "notes"},
    "swanlab": {key: key for key in ("name", "id", "tags", "notes", "group", "config")}
    | {"experiment_name": "name", "description": "notes"},
    "trackio": {key: key for key in ("name", "group", "config")},
}
"""For each of accelerate's own trackers, its keys that are about the run, and hub's for them."""
_OPTIONS = {
    "wandb": {key: key for key in ("entity", "dir", "mode", "resume", "job_type", "save_code")}
    | {key: key for key in ("fork_from", "resume_from", "allow_val_change", "reinit", "force")},
    "mlflow": {key: key for key in ("experiment_name", "run_id", "tags", "nested_run")}
    | {"logging_dir": "artifact_location"},
    "swanlab": {key: key for key in ("workspace", "mode", "log_dir", "resume", "job_type")}
    | {"logdir": "log_dir"},
}
_VARIABLES = {"name": "NAME", "group": "RUN_GROUP", "notes": "NOTES", "tags": "TAGS"}
"""W&B's arguments win over these variables of its own, and hub's would not."""
_NEEDLESS = {"tensorboard": {"flush_secs", "max_queue"}}
"""A courier writes each row within a second or so."""


def are_known(name: str, given: Mapping[str, Any]) -> bool:
    """Whether hub has a counterpart for each of the arguments for the built-in ``name``."""
    known = {*_ARGUMENTS.get(name, ()), *_OPTIONS.get(name, ()), *_NEEDLESS.get(name, ())}
    if given.get("mode") not in (None, "online", "offline") or isinstance(given.get("config"), str):
        return False
    return all(key in known or value is None for key, value in given.items())


def places(project: str | None, logging_dir: Any) -> dict[str, dict[str, Any]]:
    """The options that put a run where each built-in does, whatever hub's defaults are."""
    found: dict[str, dict[str, Any]] = {}
    if project is not None and logging_dir:
        found["tensorboard"] = {"run_dir": os.path.join(logging_dir, project)}
    if project and not env_text("HUB_RUN_PROJECT"):
        if env_text("WANDB_PROJECT"):
            found["wandb"] = {"project": project}
        if env_text("COMET_PROJECT_NAME"):
            found["comet"] = {"project": project}
        if any(env_text(f"SWANLAB_{name}") for name in ("PROJECT", "PROJECT_NAME", "PROJ_NAME")):
            found["swanlab"] = {"project": project}
        if env_text("MLFLOW_EXPERIMENT_ID"):
            found["mlflow"] = {"experiment_name": project}
    return found


def merge(
    own: Mapping[str, Any],
    init_kwargs: Mapping[str, Any],
    covers: Callable[[str], bool],
    places: Mapping[str, Mapping[str, Any]],
) -> dict[str, Any]:
    """The tracker's ``own`` win over the entry ``"hub"``, and that over the trackers' entries."""
    arguments: dict[str, Any] = {}
    options: dict[str, dict[str, Any]] = {}
    for name, given in init_kwargs.items():
        if name == "hub" or not covers(name):
            continue
        for key, value in given.items():
            if value is None or key in _NEEDLESS.get(name, ()):
                continue
            if key in _ARGUMENTS.get(name, ()):
                arguments[_ARGUMENTS[name][key]] = value
                if name == "wandb" and key in _VARIABLES and env_text(f"WANDB_{_VARIABLES[key]}"):
                    options.setdefault(name, {})[key] = value
            else:
                value = os.fspath(value) if isinstance(value, os.PathLike) else value
                options.setdefault(name, {})[_OPTIONS.get(name, {}).get(key, key)] = value
    if "id" in arguments:  # Whether the run may exist is for W&B's own `resume` to say.
        arguments["resume"] = True
    for layer in (init_kwargs.get("hub", {}), own):
        arguments |= {key: value for key, value in layer.items() if value is not None}
        for name, values in (layer.get("options") or {}).items():
            options[name] = {**options.get(name, {}), **values}
    for name, place in places.items():
        chosen = options.get(name, {})
        moved = {"log_dir", "dir"} & chosen.keys() if "run_dir" in place else "project" in arguments
        if not moved:
            options[name] = {**place, **chosen}
    return arguments | {"options": options}
