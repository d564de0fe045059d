"""Asks the tracker plugins what an object of their SDK is."""

from functools import cached_property
from typing import Any

from hub import notices
from hub.discovery.entries import installed
from hub.discovery.plugin import TRACKER, Plugin
from hub.discovery.selection import Selection, load
from hub.errors import PluginError, describe
from hub.hookspecs.tracker import Media
from hub.settings import load_settings


class Converters:
    """Every installed tracker's ``hub_convert``. They are loaded when the first value needs them.

    Those that were not chosen count too: a ``wandb.Image`` may well be meant for MLflow.
    """

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._once = notices.Once()

    def __call__(self, value: Any) -> Media | None:
        for plugin in self._plugins:
            try:
                media = plugin.call("hub_convert", value=value)
                if not isinstance(media, Media | None):
                    raise PluginError(f"hub_convert must return None or hub.Media, not {media!r}")
            except Exception as error:  # The plugin boundary.
                name = type(value).__name__
                self._once(
                    (plugin.name, name),
                    f"{plugin.name} could not convert a {name}: {describe(error)}",
                )
                continue
            if media is not None:
                return media
        return None

    @cached_property
    def _plugins(self) -> list[Plugin]:
        chosen = {each.name: each.plugin for each in self._selection.chosen}
        entries = installed("tracker", load_settings())
        others = (load(TRACKER, entry) for entry in entries if entry.name not in chosen)
        return [
            plugin
            for plugin in (*chosen.values(), *others)
            if isinstance(plugin, Plugin) and plugin.implements("hub_convert")
        ]
