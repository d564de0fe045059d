"""Reads back what a run recorded by itself, and a tracker that notes the parts it gets."""

import threading
from pathlib import Path

from fake_trackers import Notebook, Options
from msgspec.structs import replace

import hub
from hub.events import Console
from hub.journal.folder import RunFolder


def recorded(id, kind=object):
    folder = RunFolder.of(Path("hub_runs"), id)
    return [event for event, _ in folder.events() if isinstance(event, kind)]


def printed(id, stream=None):
    return "".join(e.text for e in recorded(id, Console) if stream in (None, e.stream))


class Curious(Notebook):
    """Has a place for three parts, and gets the versions unasked."""

    name = "curious"

    @hub.hookimpl
    def hub_prepare(self, options: Options):
        return replace(super().hub_prepare(options), captures=["versions"])

    @hub.hookimpl
    def hub_log_console(self, console):
        self.note("console", console.text, threading.current_thread().name)

    @hub.hookimpl
    def hub_log_system(self, system):
        self.note("system", system.values)

    @hub.hookimpl
    def hub_log_versions(self, versions):
        self.note("versions", versions.python, threading.current_thread().name)
