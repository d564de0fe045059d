"""What a script finds in ``accelerator.trackers`` where hub has taken a built-in's place."""

import inspect
import time
from collections.abc import Callable, Mapping
from functools import cache, wraps
from pathlib import Path
from typing import Any

from accelerate.tracking import GeneralTracker

from hub.plugins import is_url
from hub_accelerate.tracker import HubTracker

_NATIVE = frozenset({"writer", "run", "active_run", "task", "live"})
"""Where the built-ins keep their SDK's run."""


class StandIn(GeneralTracker):
    """Mixed into a built-in tracker, whose own methods then work on hub's run in its backend.

    The SDK is imported, and its run opened, only when the script calls one or asks for the run.
    """

    built_in: Any
    _hub: HubTracker
    _unfinished: set[str]
    """The trackers that the run is still open for. The stand-ins of a run share it."""
    _has_own_run = False

    def __getattr__(self, name: str) -> Any:
        if name not in _NATIVE or self._has_own_run or not _keeps_run_in(self.built_in, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if (native := self._hub.native_run(self.name)) is None:  # hub could not open it.
            self._has_own_run = True
            self.built_in.start(self)
        else:
            setattr(self, name, native)
        return getattr(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (self.built_in,), {k: v for k, v in vars(self).items() if k not in _NATIVE}

    def start(self) -> None:
        """hub opens the run."""

    def store_init_configuration(self, values: Any) -> None:
        self._hub.store_init_configuration(values)

    def finish(self) -> None:
        if self._has_own_run:
            self.built_in.finish(self)
        self._unfinished.discard(self.name)
        if not self._unfinished:
            self._hub.finish()


def stand_in_for(
    built_in: Any, hub: HubTracker, unfinished: set[str], *args: Any, **kwargs: Any
) -> StandIn:
    """``args`` and ``kwargs`` are those that accelerate would make the built-in with."""
    tracker: StandIn = _mixed(built_in)(*args, **kwargs)
    tracker._hub, tracker._unfinished = hub, unfinished
    return tracker


def write_hparams_file(folder: str, params: Mapping[str, Any]) -> None:
    """accelerate's TensorBoard tracker leaves this file beside its events."""
    import yaml

    if not is_url(folder):
        (place := Path(folder, str(time.time()))).mkdir(parents=True, exist_ok=True)
        (place / "hparams.yml").write_text(yaml.safe_dump(dict(params)), encoding="utf-8")


@cache
def _mixed(built_in: Any) -> Any:
    methods = inspect.getmembers(built_in, inspect.isfunction)
    logging = {name: _with_run(method) for name, method in methods if name.startswith("log")}
    return type(built_in.__name__, (StandIn, built_in), {"built_in": built_in, **logging})


def _with_run(method: Callable[..., Any]) -> Callable[..., Any]:
    """Some call their SDK's functions, which log to whichever run is open."""

    @wraps(method)
    def call(self: StandIn, *args: Any, **kwargs: Any) -> Any:
        _ = self.tracker
        return method(self, *args, **kwargs)

    return call


def _keeps_run_in(built_in: Any, name: str) -> bool:
    return name in built_in.tracker.fget.__code__.co_names


def _blank(built_in: Any) -> Any:
    return object.__new__(_mixed(built_in))
