"""Which of the trackers that a script names hub serves, and which stay with the framework."""

from collections.abc import Collection, Iterable
from enum import Enum, auto
from typing import NamedTuple

from hub.discovery.entries import Entry, by_name, installed
from hub.discovery.plugin import TRACKER, Plugin
from hub.discovery.selection import Chosen, Options, choose, load, merge_options, tracker_names
from hub.errors import OptionError, SettingsError
from hub.events import RunInfo, Start
from hub.settings import Settings, env_text, load_settings, split_names
from hub.start import registry

_NO_RUN = "routing"


class Routed(NamedTuple):
    to_hub: list[str]
    """For the adapter's ``report_to``. Empty if hub has no part in this training."""
    built_in: list[str]
    """For the framework's own integrations."""


class _Fit(Enum):
    """Whether a tracker can do what its built-in was asked for."""

    CAN = auto()
    CANNOT = auto()
    NOT_READY = auto()
    """It lacks something, such as credentials, for which the built-in would prompt or fail."""


def route(
    names: Iterable[str],
    built_in: Iterable[str],
    *,
    always: bool = False,
    keep: Iterable[str] = (),
    available: Iterable[str] = (),
    options: Options | None = None,
) -> Routed:
    """Divide a framework's ``report_to`` between hub and the framework's ``built_in`` names.

    hub gets what it has a tracker for, and what neither knows, for which it has the better error.
    A built-in stays if its tracker has no native run, is not ready, or refuses a variable. Those in
    ``keep`` are at work whatever hub does. hub leaves the trackers of all these out.

    ``available`` are the built-ins that the framework takes for ``"all"``. One whose tracker is not
    ready is in neither list, and so is one that the user's standing choice leaves out, unless
    ``always``. ``options`` are the adapter's.
    """
    settings, built_in = load_settings(), set(built_in)
    covered = by_name(installed("tracker", settings))
    given = [name for name in dict.fromkeys(split_names(list(names))) if name != "none"]
    implied = [name for name in available if name not in given] if "all" in given else []
    replaceable, standing = replaceable_names([*given, *implied]), split_names(settings.report_to)
    kept = [name for name in keep if name in covered]
    theirs, ours = [], []
    for name in (*given, *implied):
        if name in kept or (name in built_in and name not in replaceable):
            fit = _Fit.CANNOT
        elif name not in built_in:
            fit = _Fit.CAN
        elif name in implied and not (always or {"all", "hub", covered[name].name} & {*standing}):
            continue
        else:
            fit = _fit(covered[name], options, settings)
        if fit is _Fit.CAN:
            ours.append(name)
        elif fit is _Fit.CANNOT or name in given:
            theirs.append(name)
    if always and (not ours or env_text("HUB_REPORT_TO")):
        ours.append("hub")
    left_out = (name for name in (*kept, *theirs) if name in covered and not covered[name].blocked)
    return Routed(ours and [*ours, *dict.fromkeys(f"-{name}" for name in left_out)], theirs)


def main_name(name: str) -> str:
    """What hub calls the tracker that a framework knows by this name, which may be an alias."""
    return tracker_names(load_settings()).get(name, name)


def replaceable_names(names: Collection[str]) -> list[str]:
    """Those for which hub has a tracker that can give a script the SDK's own run."""
    covered = by_name(installed("tracker", load_settings()))
    plugins = {name: load(TRACKER, covered[name]) for name in names if name in covered}
    return [
        name
        for name, plugin in plugins.items()
        if isinstance(plugin, Plugin) and plugin.implements("hub_native_run")
    ]


def _fit(entry: Entry, options: Options | None, settings: Settings) -> _Fit:
    own = merge_options(settings, options, {entry.name: entry}).get(entry.name, {})
    fit = _try(entry, own, settings)
    # A fault in the options that the user has given hub is hub's to report.
    return (
        _Fit.CAN if fit is not _Fit.CAN and own and _try(entry, {}, settings) is _Fit.CAN else fit
    )


def _try(entry: Entry, options: dict[str, object], settings: Settings) -> _Fit:
    """Prepare the tracker for a run that never starts."""
    registry.withdrawn[_NO_RUN] = {}  # So that it uses up no variable that serves one run.
    start = Start(time=0, host="", pid=0, process_start=0)
    run = RunInfo(
        id=_NO_RUN, project=settings.project, name="", created=0, dir="", start=start, resumed=True
    )
    try:
        result = choose(entry, options, run, checked=not settings.offline)
    except (OptionError, SettingsError):
        return _Fit.CANNOT
    if isinstance(result, Chosen):
        return _Fit.CANNOT if result.prepared.keeps_built_in else _Fit.CAN
    return _Fit.CANNOT if result.turned_off else _Fit.NOT_READY
