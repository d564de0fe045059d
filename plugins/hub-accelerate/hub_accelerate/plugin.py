"""Makes ``log_with`` go through hub. A registered class would miss ``"all"``, so this wraps."""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

import hub
from hub.plugins import require
from hub.training import when_imported
from hub_accelerate import private

_always = False


class Accelerate:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("accelerate")

    @hub.hookimpl
    def hub_enable(self, always: bool) -> None:
        global _always
        _always |= always
        when_imported("accelerate.accelerator", _route_names)
        when_imported("accelerate.accelerator", _wrap_accelerator)


def _route_names(module: ModuleType) -> None:
    private.wrap_filter_trackers(module, _filter_trackers)


def _filter_trackers(
    built_in: Callable[..., Any], log_with: Any, logging_dir: Any = None
) -> list[Any]:
    if log_with is None and not _always:
        return []
    # This waits for a call: accelerate may be being imported for `HubTracker` itself.
    from hub_accelerate.routing import Routing

    return Routing(built_in, log_with, logging_dir, always=_always)


def _routing(accelerator: Any) -> Any:
    """``None`` where hub has no part, and on the processes that have no trackers."""
    log_with = accelerator.log_with
    return log_with if hasattr(log_with, "hub") and accelerator.is_main_process else None


def _wrap_accelerator(module: ModuleType) -> None:
    for name, wrapper in _WRAPPERS.items():
        setattr(module.Accelerator, name, _wrapped(getattr(module.Accelerator, name), wrapper))


def _wrapped(own: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(own)
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return wrapper(own, self, *args, **kwargs)

    return method


def _construct(own: Callable[..., None], self: Any, /, *args: Any, **kwargs: Any) -> None:
    """A script may load its state before it calls ``init_trackers``."""
    own(self, *args, **kwargs)
    if (routing := _routing(self)) is not None:
        routing.hub.connect(self)


def _init_trackers(
    own: Callable[..., None],
    self: Any,
    project_name: Any,
    config: Any = None,
    init_kwargs: Any = None,
) -> None:
    if (routing := _routing(self)) is None:
        own(self, project_name, config, init_kwargs or {})
    else:
        routing.start(self, own, project_name, config, init_kwargs or {})


def _get_tracker(own: Callable[..., Any], self: Any, name: str, unwrap: bool = False) -> Any:
    routing = _routing(self)
    listed = any(tracker.name == name for tracker in self.trackers)
    unlisted = routing is not None and routing.started and not listed
    if unlisted and (name == "hub" or routing.hub.answers_to(name)):
        return routing.hub.tracker if unwrap else routing.hub
    return own(self, name, unwrap)


def _log(
    own: Callable[..., None],
    self: Any,
    values: Any,
    step: int | None = None,
    log_kwargs: Any = None,
) -> None:
    routing = _routing(self)
    # A script without `log_with` may have left out `init_trackers` too.
    if _always and routing is not None and not routing.started and routing in ([], [routing.hub]):
        self.init_trackers(None)
    if routing is not None and routing.started:
        routing.log(self.trackers, values, step, log_kwargs or {})
    else:
        own(self, values, step, log_kwargs or {})


def _end_training(own: Callable[..., None], self: Any) -> None:
    routing = _routing(self)
    own(self)
    if routing is not None and routing.started:
        routing.hub.finish()


_WRAPPERS: dict[str, Callable[..., Any]] = {
    "__init__": _construct,
    "init_trackers": _init_trackers,
    "get_tracker": _get_tracker,
    "log": _log,
    "end_training": _end_training,
}
