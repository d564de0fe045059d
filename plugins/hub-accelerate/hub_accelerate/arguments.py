"""From the ``init_kwargs`` of ``init_trackers`` to the arguments of ``hub.init``."""

from collections.abc import Callable, Mapping
from typing import Any

from hub.plugins import warn

_ARGUMENTS = {
    "wandb": {key: key for key in ("name", "id", "tags", "notes", "group", "config")},
    "mlflow": {"run_name": "name", "description": "notes"},
}
"""For each of accelerate's own trackers, its keys that are about the run, and hub's for them."""
_OPTIONS = {
    "wandb": {key: key for key in ("entity", "dir", "mode", "resume")},
    "mlflow": {key: key for key in ("experiment_name", "run_id", "tags", "nested_run")}
    | {"logging_dir": "artifact_location"},
    "tensorboard": {},
}


def merge(
    own: Mapping[str, Any], init_kwargs: Mapping[str, Any], covers: Callable[[str], bool]
) -> dict[str, Any]:
    """The tracker's ``own`` win over the entry ``"hub"``, and that over the trackers' entries."""
    arguments: dict[str, Any] = {}
    options: dict[str, dict[str, Any]] = {}
    for name, given in init_kwargs.items():
        if name == "hub" or not covers(name):
            continue
        for key, value in given.items():
            if value is None:
                continue
            if key in _ARGUMENTS.get(name, ()):
                arguments[_ARGUMENTS[name][key]] = value
            elif name not in _OPTIONS or key in _OPTIONS[name]:
                options.setdefault(name, {})[_OPTIONS.get(name, {}).get(key, key)] = value
            else:
                warn(f"Ignored init_kwargs[{name!r}][{key!r}]: hub has no counterpart for it.")
    if "id" in arguments:  # Whether the run may exist is for W&B's own `resume` to say.
        arguments["resume"] = True
    for layer in (init_kwargs.get("hub", {}), own):
        arguments |= {key: value for key, value in layer.items() if value is not None}
        for name, values in (layer.get("options") or {}).items():
            options[name] = {**options.get(name, {}), **values}
    return arguments | {"options": options}
