"""From ``report_to`` and ``options`` to trackers that are ready and prepared."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from hub import notices
from hub.capture.secrets import mask_text
from hub.discovery import catalog
from hub.discovery.entries import Entry, Kind, by_name, installed
from hub.discovery.own_calls import own_calls
from hub.discovery.plugin import TRACKER, Plugin, Role
from hub.errors import (
    NoWorkingFolderError,
    OptionError,
    PluginError,
    SelectionError,
    SettingsError,
    describe,
)
from hub.events import RunInfo
from hub.hookspecs.tracker import Prepared, Unavailable
from hub.names import suggest
from hub.settings import Settings, env_text, split_names, under_hub_run

Options = Mapping[str, Mapping[str, Any]]

_UNASKED = Unavailable("it would change what the script does", "Name it.", usual=True)
_OFFLINE = Unavailable(
    "it takes only live runs, and hub is offline", "Turn HUB_OFFLINE off for it."
)


@dataclass(frozen=True)
class Chosen:
    """A tracker that is ready and prepared."""

    plugin: Plugin
    prepared: Prepared
    """Its settings are a plain dict."""
    target: str | None
    """What a courier imports; ``None`` for an object, which can only run inline."""

    @property
    def name(self) -> str:
        return self.plugin.name

    @property
    def inline(self) -> bool:
        return self.target is None or self.prepared.inline


@dataclass
class Selection:
    """The trackers that a run has, and those that ``"all"`` left out."""

    chosen: list[Chosen] = field(default_factory=list)
    skipped: dict[str, Unavailable] = field(default_factory=dict)

    def share(self, names: Collection[str]) -> None:
        """These were prepared to write into runs of the script's own."""
        for index, each in enumerate(self.chosen):
            if each.name in names:
                prepared = msgspec.structs.replace(each.prepared, shared=True)
                self.chosen[index] = replace(each, prepared=prepared)


def select_trackers(
    report_to: object,
    options: Options | None,
    run: RunInfo,
    settings: Settings,
    *,
    strict: bool = True,
    only: str | None = None,
    projects: Mapping[str, str] | None = None,
) -> Selection:
    """Raises for a tracker that was named and cannot be used; ``strict=False`` warns instead.

    A name after ``-`` is left out. With ``only``, so is every tracker but that one. A tracker
    in ``projects`` is prepared with that project.
    """
    names, objects = _expand(report_to, settings)
    entries = installed("tracker", settings)
    known = by_name(entries)
    merged = merge_options(settings, options, known)
    selection = Selection()
    seen = {known[name[1:]].name for name in names if name[0] == "-" and name[1:] in known}
    switches = {name: env_text(variable) for name, variable in catalog.SWITCHES.items()}
    switched_on = [name for name, on in switches.items() if on and f"-{name}" not in names]
    names = [name for name in names if name[0] != "-"]
    bare = under_hub_run() and (run.start.framework or run.start.mirrored)
    if only:
        names = [n for n in names if n == "all" or (n in known and known[n].name == only)]
        entries, objects = [entry for entry in entries if entry.name == only], []

    def add(name: str, *, named: bool) -> None:
        try:
            entry = find("tracker", name, known)
            if entry.name not in seen:
                seen.add(entry.name)
                # Offline, credentials need only be there when the run is synced.
                checked = not (named and settings.offline)
                project = (projects or {}).get(entry.name, run.project)
                info = msgspec.structs.replace(run, project=project)
                result = choose(entry, merged.get(entry.name, {}), info, checked=checked)
                if isinstance(result, Chosen) and result.prepared.live_only and settings.offline:
                    selection.skipped[entry.name] = _OFFLINE
                elif isinstance(result, Chosen) and result.prepared.steers and bare and not named:
                    selection.skipped[entry.name] = _UNASKED
                elif isinstance(result, Chosen):
                    selection.chosen.append(result)
                elif named:
                    raise SelectionError(f"The tracker {name!r} is not ready: {result}")
                else:
                    selection.skipped[entry.name] = result
        except (SelectionError, SettingsError) as error:
            if strict:
                raise
            notices.warn(f"Going on without {name}. {error}")

    for name in names:
        if name != "all":
            add(name, named=True)
    if "all" in names:
        for entry in entries:
            if not entry.clash and known[entry.name] is entry and entry.name not in switches:
                add(entry.name, named=False)
    # Whoever has asked to hear of dead jobs must hear of those that name their trackers too.
    for name in switched_on if (names or objects) and not only else ():
        if name in known:
            add(name, named=False)
        else:
            reason = f"{catalog.SWITCHES[name]} is set, and the plugin is not installed"
            selection.skipped[name] = Unavailable(reason, catalog.install_hint(name))
    for entry in entries:
        if entry.clash and not entry.blocked and (entry.name in seen or "all" in names):
            notices.warn(f"Ignored the tracker of {entry.distribution}: {entry.clash}.")
    for given in objects:
        plugin = Plugin.wrap(TRACKER, given)
        result = _prepare(plugin, None, merged.get(plugin.name.lower(), {}), run, checked=True)
        if isinstance(result, Unavailable):
            raise SelectionError(f"The tracker {plugin.name!r} is not ready: {result}")
        selection.chosen.append(result)
    used = {*known, *catalog.TRACKERS, *(chosen.name.lower() for chosen in selection.chosen)}
    for name in () if only else merged.keys() - used:
        notices.warn(f"Ignored the options for {name!r}: no such tracker.{suggest(name, known)}")
    return selection


def tracker_names(settings: Settings, chosen: Iterable[Chosen] = ()) -> dict[str, str]:
    """For each name and alias of a shipped, installed or chosen tracker, its main name."""
    names = {name: name for name in (*catalog.TRACKERS, *(each.name.lower() for each in chosen))}
    return names | {n: each.name for n, each in by_name(installed("tracker", settings)).items()}


def find(kind: Kind, name: str, known: Mapping[str, Entry]) -> Entry:
    if name in known:
        return known[name]
    shipped = {"tracker": {*catalog.TRACKERS}, "source": catalog.SOURCES}.get(kind, set())
    hint = (
        f" {catalog.install_hint(name)}" if name in shipped else suggest(name, [*known, *shipped])
    )
    names = ", ".join(sorted({entry.name for entry in known.values()})) or "none"
    raise SelectionError(f"Unknown {kind} {name!r}.{hint} Installed: {names}.")


def choose(
    entry: Entry, options: Mapping[str, Any], run: RunInfo, *, checked: bool = True
) -> Chosen | Unavailable:
    """Load, check and prepare one tracker. Raises only for options that are wrong."""
    plugin = load(TRACKER, entry)
    if isinstance(plugin, Unavailable):
        return plugin
    return _prepare(plugin, entry.target, options, run, checked=checked)


def check(role: Role, entry: Entry, options: Mapping[str, Any]) -> Unavailable | None:
    """Why a plugin of any kind is not ready, or ``None``."""
    plugin = load(role, entry)
    if isinstance(plugin, Unavailable):
        return plugin
    try:
        return None if entry.kind == "callback" else _check(plugin, options)
    except (OptionError, SettingsError) as error:
        return Unavailable(str(error), "Correct it.")
    except Exception as error:  # The plugin boundary.
        return _crashed(error)


def merge_options(
    settings: Settings, options: Options | None, known: Mapping[str, Entry]
) -> dict[str, dict[str, Any]]:
    """Each tracker's options: the argument's on top of those in ``hub.toml``."""
    merged: dict[str, dict[str, Any]] = {}
    example = "options={'tracker': {'key': value}}"
    if not isinstance(options, Mapping | None):
        raise OptionError(f"options must be a mapping, as in {example}.")
    for given, values in (*settings.options.items(), *(options or {}).items()):
        if not isinstance(values, Mapping):
            raise OptionError(f"The options under {given!r} are no mapping. Write {example}.")
        name = str(given).strip().lower()
        merged.setdefault(known[name].name if name in known else name, {}).update(
            (key, os.fspath(value) if isinstance(value, os.PathLike) else value)
            for key, value in values.items()
        )
    return merged


BLOCKED = Unavailable(
    "it is disabled", "Take it out of HUB_DISABLE_PLUGINS or disable_plugins.", usual=True
)


def load(role: Role, entry: Entry) -> Plugin | Unavailable:
    """The plugin, or why it cannot be had."""
    if entry.blocked:
        return BLOCKED
    if entry.clash:
        return Unavailable(entry.clash, "Uninstall or disable one of the two.")
    try:
        return Plugin.load(role, entry.name, entry.target)
    except PluginError as error:
        return Unavailable(str(error), f"Upgrade or uninstall {entry.distribution}.")


def _check(plugin: Plugin, options: Mapping[str, Any]) -> Unavailable | None:
    with own_calls:
        verdict = plugin.call("hub_check", options=plugin.options("hub_check", "options", options))
    if not isinstance(verdict, Unavailable | None):
        raise TypeError(f"hub_check must return None or hub.Unavailable, not {verdict!r}")
    return verdict


def _prepare(
    plugin: Plugin, target: str | None, options: Mapping[str, Any], run: RunInfo, *, checked: bool
) -> Chosen | Unavailable:
    try:
        verdict = _check(plugin, options)
        if verdict and checked:
            return verdict
        typed = plugin.options("hub_prepare", "options", options)
        with own_calls:
            prepared = plugin.call("hub_prepare", run=run, options=typed)
        if prepared is None:
            settings = _plain(plugin.options("hub_open", "settings", options))
            if settings and not plugin.takes("hub_open", "settings"):
                raise OptionError(f"The tracker {plugin.name!r} takes no options. Remove them.")
            destination = ", ".join(f"{k}={v}" for k, v in sorted(settings.items())) or "default"
            prepared = Prepared(destination=destination, settings=settings)
        if not isinstance(prepared, Prepared):
            raise TypeError(
                f"hub_prepare must return a hub.Prepared, not {type(prepared).__name__}"
            )
        prepared = msgspec.structs.replace(prepared, settings=_plain(prepared.settings))
    except (OptionError, SettingsError):
        raise
    except Exception as error:  # The plugin boundary.
        return _crashed(error)
    if verdict and (prepared.inline or prepared.live_only):  # No later sync could make up for it.
        return verdict
    return Chosen(plugin, prepared, target)


def _plain(settings: Any) -> dict[str, Any]:
    return dict(msgspec.to_builtins(settings, str_keys=True, enc_hook=os.fspath))


def _crashed(error: Exception) -> Unavailable:
    if isinstance(error, NoWorkingFolderError):
        return Unavailable("the working folder is deleted", "Give it an absolute path.")
    return Unavailable(f"it raised {mask_text(describe(error))}", "Tell the plugin's authors.")


def _expand(report_to: object, settings: Settings) -> tuple[list[str], list[object]]:
    """Names and objects, with the user's standing choice in place of ``"all"`` and ``"hub"``."""
    given, objects = parse_plugins("all" if report_to is None else report_to, "report_to")
    names: list[str] = []
    for name in given:
        names += split_names(settings.report_to) if name in ("all", "hub") else [name]
    names = ["all" if name == "hub" else name for name in names if name != "none"]
    return list(dict.fromkeys(names)), objects


def parse_plugins(given: object, argument: str) -> tuple[list[str], list[object]]:
    if given is None:
        return [], []
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    items: list[object] = list(given) if several else [given]  # type: ignore[call-overload]
    for item in items:
        if item is None or isinstance(item, int | float | bytes | Mapping | list | tuple):
            raise SelectionError(f"{argument} takes names and plugin objects, not {item!r}.")
    names = split_names([item for item in items if isinstance(item, str)])
    objects = {id(item): item for item in items if not isinstance(item, str)}
    return list(dict.fromkeys(names)), list(objects.values())
