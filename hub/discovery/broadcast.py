"""Calls a hook of every installed plugin of one kind."""

from typing import Any

from hub import notices
from hub.discovery.entries import installed
from hub.discovery.plugin import Plugin, Role
from hub.errors import describe
from hub.settings import Settings


def tell_plugins(role: Role, settings: Settings, hook: str, **arguments: Any) -> None:
    """One that fails is reported, and harms no other."""
    for entry in installed(role.kind, settings):
        if entry.blocked or entry.clash:
            continue
        try:
            Plugin.load(role, entry.name, entry.target).call(hook, **arguments)
        except Exception as error:  # The plugin boundary.
            notices.warn(f"Could not enable hub for {entry.name}: {describe(error)}")
