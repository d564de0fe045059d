"""All that this plugin uses of accelerate's private names."""

import inspect
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from hub.plugins import private_api

_private = private_api("accelerate")

RANDOM_STATE = "random_states_{}.pkl"
"""The last file that each rank writes in ``save_state``."""


class InitCall(NamedTuple):
    accelerator: Any = None
    project: str | None = None
    init_kwargs: dict[str, Any] | None = None


@_private
def init_call() -> InitCall:
    """The ``init_trackers`` call under way. accelerate passes none of it to a tracker object."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        ours = frame.f_globals.get("__name__") == "accelerate.accelerator"
        if ours and frame.f_code.co_name == "init_trackers":
            given = frame.f_locals
            return InitCall(given["self"], given["project_name"], given["init_kwargs"])
    return InitCall()


@_private
def models(accelerator: Any) -> list[Any]:
    """Those that went through ``prepare``."""
    return list(accelerator._models)


@_private
def optimizers(accelerator: Any) -> list[Any]:
    """Those that went through ``prepare``, without accelerate's wrapper."""
    return [each.optimizer for each in accelerator._optimizers]


@_private
def trigger_is_unread(accelerator: Any) -> bool:
    return bool(accelerator.flag_tensor)


@_private
def wrap_filter_trackers(module: ModuleType, wrapper: Callable[..., list[Any]]) -> None:
    """``Accelerator`` has this function choose from ``log_with``. ``wrapper`` gets it first."""
    vars(module)["filter_trackers"] = partial(wrapper, module.filter_trackers)


@_private
def tracker_classes() -> dict[str, Any]:
    """accelerate's own trackers and the registered ones, by name."""
    from accelerate import tracking

    return dict(tracking.LOGGER_TYPE_TO_CLASS)
