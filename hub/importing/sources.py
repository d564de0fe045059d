"""Chooses the source for a place."""

import os

from hub.capture.secrets import mask_text
from hub.discovery import catalog
from hub.discovery.entries import by_name, installed
from hub.discovery.plugin import Plugin, Role
from hub.discovery.selection import find, load
from hub.errors import SelectionError, SourceError
from hub.hookspecs.source import SourceSpecs
from hub.hookspecs.tracker import Unavailable
from hub.settings import Settings

SOURCE = Role("source", SourceSpecs)


def named_source(name: str, settings: Settings) -> Plugin:
    plugin = load(SOURCE, find("source", name.lower(), by_name(installed("source", settings))))
    if why := plugin if isinstance(plugin, Unavailable) else plugin.call("hub_check"):
        raise SelectionError(f"The source {name!r} is not ready: {why}")
    assert isinstance(plugin, Plugin)
    return plugin


def source_for(place: str, settings: Settings) -> Plugin:
    """The one source that recognises the place."""
    entries = installed("source", settings)
    plugins = [plugin for each in entries if isinstance(plugin := load(SOURCE, each), Plugin)]
    names = [plugin.name for plugin in plugins if _recognises(plugin, place)]
    if len(names) == 1:
        return named_source(names[0], settings)
    shown = mask_text(place)
    if names:
        raise SourceError(
            f"{shown} has runs of {' and '.join(names)}. Choose with --from, one at a time."
        )
    if ":" not in place and not os.path.exists(place):
        raise SourceError(f"There is no file or folder {shown}.")
    lacking = sorted(catalog.SOURCES - {each.name for each in entries})
    raise SourceError(
        f"No source recognises {shown}. Name one with --from."
        f" Installed: {', '.join(plugin.name for plugin in plugins) or 'none'}."
        + "".join(f" hub-{name} has another." for name in lacking)
    )


def _recognises(plugin: Plugin, place: str) -> bool:
    try:
        return bool(plugin.call("hub_recognises", place=place))
    except OSError:
        return False
