"""Makes ``log_with`` go through hub. A registered class would miss ``"all"``, so this wraps."""

from functools import wraps
from types import ModuleType
from typing import Any

import hub
from hub.plugins import require
from hub.training import route, when_imported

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
    """accelerate is still being imported, perhaps for ``HubTracker``: imports wait for a call."""
    built_in = module.filter_trackers

    def filter_trackers(log_with: Any, logging_dir: Any = None) -> list[Any]:
        from accelerate import tracking

        from hub_accelerate.tracker import HubTracker

        given = log_with if isinstance(log_with, list | tuple) else [log_with]
        given = [each for each in given if each is not None]
        objects = [each for each in given if isinstance(each, tracking.GeneralTracker)]
        names = [str(each) for each in given if each not in objects]
        # accelerate's names are case-sensitive, and `route` would lower these.
        cased = [n for n in names if n in tracking.LOGGER_TYPE_TO_CLASS and n != n.lower()]
        ours = next((each for each in objects if isinstance(each, HubTracker)), None)
        known = tracking.LOGGER_TYPE_TO_CLASS
        routed = route([n for n in names if n not in cased], known, always=_always and not ours)
        theirs = routed.built_in
        if "all" in routed.to_hub:
            theirs += route(map(str, tracking.get_available_trackers()), known).built_in
        if ours:
            ours.stand_in_for([*routed.to_hub, "hub"])
        elif routed.to_hub:
            objects.append(ours := HubTracker())
            ours.stand_in_for(routed.to_hub)
        return [*built_in([*cased, *theirs], logging_dir), *objects]

    vars(module)["filter_trackers"] = filter_trackers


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
