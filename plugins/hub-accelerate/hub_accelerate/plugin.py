"""Makes ``log_with`` go through hub. A registered class would miss ``"all"``, so this wraps."""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

import hub
from hub.plugins import require
from hub.training import route, when_imported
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
    # These wait for a call: accelerate may be being imported for `HubTracker` itself.
    from accelerate.tracking import GeneralTracker

    from hub_accelerate.tracker import HubTracker

    known, installed = private.built_in_names()
    given = log_with if isinstance(log_with, list | tuple) else [log_with]
    given = [each for each in given if each is not None]
    objects = [each for each in given if isinstance(each, GeneralTracker)]
    names = [str(each) for each in given if each not in objects]
    # accelerate's names are case-sensitive, and `route` would lower these.
    cased = [n for n in names if n in known and n != n.lower()]
    ours = next((each for each in objects if isinstance(each, HubTracker)), None)
    routed = route(
        [n for n in names if n not in cased],
        known,
        always=_always and not ours,
        available=installed,
    )
    theirs = routed.built_in
    if ours:
        ours.stand_in_for([*routed.to_hub, "hub"])
    elif routed.to_hub:
        objects.append(ours := HubTracker())
        ours.stand_in_for(routed.to_hub)
    return [*built_in([*cased, *theirs], logging_dir), *objects]


def _wrap_accelerator(module: ModuleType) -> None:
    accelerator = module.Accelerator
    construct, find, log = accelerator.__init__, accelerator.get_tracker, accelerator.log

    def ours(trackers: list[Any]) -> list[Any]:
        from hub_accelerate.tracker import HubTracker

        return [each for each in trackers if isinstance(each, HubTracker)]

    @wraps(construct)
    def connected(self: Any, *args: Any, **kwargs: Any) -> None:
        """A script may load its state before it calls ``init_trackers``."""
        construct(self, *args, **kwargs)
        for tracker in ours(self.log_with) if self.is_main_process else ():
            tracker.connect(self)

    @wraps(find)
    def by_former_name(self: Any, name: str, unwrap: bool = False) -> Any:
        if all(tracker.name != name for tracker in self.trackers):
            name = next((t.name for t in ours(self.trackers) if t.answers_to(name)), name)
        return find(self, name, unwrap)

    @wraps(log)
    def started(self: Any, *args: Any, **kwargs: Any) -> None:
        """A script without ``log_with`` may have left out ``init_trackers`` too."""
        if _always and not self.trackers and self.log_with == ours(self.log_with):
            self.init_trackers(None)
        log(self, *args, **kwargs)

    accelerator.__init__, accelerator.get_tracker = connected, by_former_name
    accelerator.log = started
