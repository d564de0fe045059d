"""Where a script looks for W&B's run, it finds the one that hub fills in a built-in's place."""

import sys
from collections.abc import Callable
from functools import wraps
from types import FrameType, ModuleType
from typing import Any

from hub_wandb import private
from hub_wandb.follower import MIRROR, status_of
from hub_wandb.open_runs import global_run

_OBJECTS = ("run", "config", "summary")
_FUNCTIONS = (
    *("log", "define_metric", "watch", "unwatch", "save", "alert", "mark_preempting"),
    *("log_artifact", "use_artifact", "log_model", "use_model", "link_model"),
)
_ACTS_FOR_THE_SCRIPT = {
    ("wandb.sdk.artifacts.artifact", "save"),
    ("wandb.sdk.data_types.trace_tree", "log"),
    ("wandb.sdk.internal.profiler", "torch_trace_handler"),
    ("wandb.sdk.wandb_run", "restore"),
}
"""Besides its integrations, where the SDK needs the run and does not just peek."""

_look = MIRROR.guarded(MIRROR.native_run)
_finish_unopened = MIRROR.guarded(MIRROR.finish_native_run)


def install(wandb: ModuleType) -> None:
    """While no run is open, its names are taken out of the module, so that a look is noticed."""
    names, idle = vars(wandb), {}
    find_other = names["__getattr__"]

    def take_out() -> None:
        if global_run() is None:
            idle.update({name: names.pop(name) for name in _OBJECTS if name in names})
            names.update({name: _on_demand(name, names[name]) for name in _FUNCTIONS})

    def find(name: str) -> Any:
        if name not in _OBJECTS:
            return find_other(name)
        if _is_scripts(sys._getframe(1)):
            _look()
        return names.get(name, idle.get(name))

    owner, unset = private.seams().globals_unset
    unset_globals = getattr(owner, unset)

    def unset_and_take_out() -> None:
        unset_globals()
        take_out()

    setattr(owner, unset, unset_and_take_out)
    names["__getattr__"] = find
    names["init"] = _joining(names["init"])
    names["finish"] = names["join"] = _finishing(names["finish"])
    take_out()


def _is_scripts(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    if not module.startswith("wandb."):
        return True
    is_integration = module.startswith(("wandb.integration.", "wandb.sdk.integration_utils."))
    return is_integration or (module, frame.f_code.co_name) in _ACTS_FOR_THE_SCRIPT


def _on_demand(name: str, idle: Callable[..., Any]) -> Callable[..., Any]:
    if hasattr(idle, "opens_run"):
        return idle

    @wraps(idle)
    def call(*args: Any, **kwargs: Any) -> Any:
        native = global_run() or _look()
        return (idle if native is None else getattr(native, name))(*args, **kwargs)

    vars(call)["opens_run"] = True
    return call


def _joining(init: Callable[..., Any]) -> Callable[..., Any]:
    """With the built-in's run open, the SDK would return it, end it, or start one beside it."""

    @wraps(init)
    def call(*args: Any, **kwargs: Any) -> Any:
        if global_run() is None:
            _open_or_finish(kwargs)
        return init(*args, **kwargs)

    return call


@MIRROR.guarded
def _open_or_finish(arguments: dict[str, Any]) -> None:
    reinit, settings = arguments.get("reinit"), arguments.get("settings")
    if reinit is None:
        reinit = settings.get("reinit") if isinstance(settings, dict) else None
        reinit = reinit or getattr(settings, "reinit", None)
    in_notebook = "ipykernel" in sys.modules and reinit in (None, "default")
    if reinit in (True, "finish_previous") or in_notebook:
        MIRROR.finish_native_run()
    elif reinit != "create_new" and arguments.get("mode") != "disabled":
        MIRROR.native_run()


def _finishing(finish: Callable[..., None]) -> Callable[..., None]:
    @wraps(finish)
    def call(exit_code: int | None = None, *args: Any, **kwargs: Any) -> None:
        if global_run() is None:
            _finish_unopened(status_of(exit_code))
        finish(exit_code, *args, **kwargs)

    return call
