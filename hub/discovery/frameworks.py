"""Calls a hook of every framework plugin."""

from typing import Any

from hub import notices
from hub.discovery.entries import installed
from hub.discovery.plugin import FRAMEWORK, Plugin
from hub.errors import describe
from hub.settings import Settings


def tell_frameworks(settings: Settings, hook: str, **arguments: Any) -> None:
    """One that fails is reported, and harms no other."""
    for entry in installed("framework", settings):
        if entry.blocked or entry.clash:
            continue
        try:
            Plugin.load(FRAMEWORK, entry.name, entry.target).call(hook, **arguments)
        except Exception as error:  # The plugin boundary.
            notices.warn(f"Could not enable hub for {entry.name}: {describe(error)}")
