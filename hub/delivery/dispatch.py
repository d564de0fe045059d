"""Turns events into calls of one tracker's hooks."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from hub.discovery.plugin import Plugin
from hub.errors import JournalError, RejectError, StopError
from hub.events import (
    Artifact,
    Event,
    Histogram,
    Image,
    Metrics,
    Offsets,
    Params,
    RunInfo,
    Start,
    Status,
    Text,
)
from hub.journal import files
from hub.journal.folder import RunFolder
from hub.names import encodable
from hub.notices import Once

_HOOKS: dict[type[Event], tuple[str, str]] = {
    Params: ("hub_log_params", "params"),
    Metrics: ("hub_log_metrics", "batch"),
    Text: ("hub_log_text", "text"),
    Image: ("hub_log_image", "image"),
    Histogram: ("hub_log_histogram", "histogram"),
    Artifact: ("hub_log_artifact", "artifact"),
}

Insist = Callable[[Callable[[], Any]], Any]
"""Makes one hook call, as often as it sees fit."""


class MissingFileError(StopError):
    """A logged file is not there, as in a folder that is only half copied."""


class Dispatcher:
    def __init__(
        self,
        plugin: Plugin,
        folder: RunFolder,
        warn: Callable[[str], None],
        say: Callable[[str], None],
        insist: Insist = lambda call: call(),
    ) -> None:
        self.rejected = 0
        self.handed: Offsets = {}
        """Where the last event that the tracker took ends, in each segment."""
        self._plugin = plugin
        self._folder = folder
        self._warn_once = Once(warn)
        self._say_once = Once(say)
        self._insist = insist

    def open(self, run: RunInfo, settings: dict[str, Any], state: dict[str, Any]) -> str | None:
        typed = self._plugin.typed("hub_open", "settings", settings)
        link = self._call("hub_open", run=run, settings=typed, state=state)
        return None if link is None else encodable(str(link))

    def wants(self, event: Event) -> bool:
        """Whether the tracker has a hook for this event."""
        name = self._plugin.name
        if isinstance(event, Start):
            return event.from_step is not None and self._plugin.implements("hub_rewind")
        if type(event) not in _HOOKS:
            return False
        if isinstance(event, Artifact) and event.only is not None and name not in event.only:
            return False
        hook, _ = _HOOKS[type(event)]
        if self._plugin.implements(hook):
            return True
        kind = hook.removeprefix("hub_log_")
        self._say_once(kind, f"{name} has no place for {kind} data; that stays in the journal.")
        return False

    def send_metrics(self, batch: Sequence[Metrics]) -> None:
        try:
            self._call("hub_log_metrics", batch=batch)
            self.handed.update((row.segment, row.offset) for row in batch)
        except RejectError as error:
            if len(batch) > 1:
                self.send_metrics(batch[: len(batch) // 2])
                self.send_metrics(batch[len(batch) // 2 :])
            else:
                self._split(batch[0], error)

    def send(self, event: Event) -> None:
        """Deliver one event that the tracker ``wants``."""
        if isinstance(event, Metrics):
            self.send_metrics([event])
            return
        if isinstance(event, Start):
            self._call("hub_rewind", step=event.from_step)
            return
        hook, argument = _HOOKS[type(event)]
        arguments: dict[str, Any] = {argument: event}
        try:
            if isinstance(event, Image | Artifact):
                self._insist(lambda: self._send_file(hook, event, arguments))
            else:
                self._call(hook, **arguments)
                self.handed[event.segment] = event.offset
        except RejectError as error:
            self._split(event, error)

    def flush(self) -> Any:
        return self._call("hub_flush")

    def close(self, status: Status, time: float) -> None:
        # For a tracker that buffers and has no close of its own, closing must still confirm.
        hook = "hub_close" if self._plugin.implements("hub_close") else "hub_flush"
        self._call(hook, status=status, time=time)

    def _call(self, hook: str, **arguments: Any) -> Any:
        if not self._plugin.implements(hook):
            return None
        return self._insist(lambda: self._plugin.call(hook, **arguments))

    def _send_file(self, hook: str, event: Image | Artifact, arguments: dict[str, Any]) -> None:
        """The file is sought anew for each try: in an outage it may change or be superseded."""
        try:
            path = files.locate(self._folder, event)
        except JournalError as error:
            name = _subject(event)
            self._warn_once(name, f"{self._plugin.name} does not get {name!r}: {error}.")
            return
        except OSError as error:
            raise MissingFileError(f"cannot read {event.path}: {error.strerror}") from error
        self._plugin.call(hook, path=path, **arguments)
        self.handed[event.segment] = event.offset

    def _split(self, event: Event, error: RejectError) -> None:
        """Halve a rejected event until the item at fault is alone."""
        if isinstance(event, Metrics | Params) and len(event.values) > 1:
            items = list(event.values.items())
            for half in (items[: len(items) // 2], items[len(items) // 2 :]):
                self.send(msgspec.structs.replace(event, values=dict(half)))
            return
        self.rejected += 1
        name = _subject(event)
        self._warn_once(
            name, f"{self._plugin.name} rejected {name!r}, which stays in the journal: {error}"
        )


def _subject(event: Event) -> str:
    if isinstance(event, Metrics | Params):
        return next(iter(event.values), "")
    return str(getattr(event, "key", None) or getattr(event, "name", ""))
