"""From ``callbacks=`` to plugins."""

from hub.callbacks.specs import TrainerSpecs
from hub.discovery.entries import by_name, installed
from hub.discovery.plugin import Plugin, Role
from hub.discovery.selection import BLOCKED, find, parse_plugins
from hub.errors import SelectionError
from hub.settings import Settings

CALLBACK = Role("callback", TrainerSpecs)


def select_callbacks(callbacks: object, settings: Settings) -> list[Plugin]:
    names, objects = parse_plugins(callbacks, "callbacks")
    known = by_name(installed("callback", settings)) if names else {}
    plugins = []
    for name in names:
        entry = find("callback", name, known)
        if entry.blocked:
            raise SelectionError(f"The callback {name!r} is not ready: {BLOCKED}")
        plugins.append(Plugin.load(CALLBACK, entry.name, entry.target))
    return plugins + [Plugin.wrap(CALLBACK, given) for given in objects]
