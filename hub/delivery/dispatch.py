"""Turns events into calls of one tracker's hooks."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from hub import notices
from hub.delivery import edits
from hub.delivery.fallbacks import FALLBACKS, Replaceable, substitute
from hub.delivery.origins import set_apart
from hub.discovery.plugin import Plugin
from hub.errors import JournalError, RejectError, StopError
from hub.events import (
    KINDS,
    Alert,
    Artifact,
    Data,
    Event,
    HasFile,
    HasValues,
    Metrics,
    RunInfo,
    Start,
    Status,
    hook_of,
    kind_of,
)
from hub.journal import files
from hub.journal.folder import RunFolder
from hub.names import encodable


class FileError(StopError):
    """One logged file cannot be sent, as from a folder that is only half copied."""


class Answer(Struct, frozen=True):
    """Events that the tracker took, or with an ``error`` the one item that it rejected."""

    events: Sequence[Data]
    error: RejectError | None = None


class Dispatcher:
    """Calls one tracker's hooks.

    ``call`` makes each call, as often as it sees fit. ``on_upload`` is told a file's size first.
    """

    def __init__(
        self,
        plugin: Plugin,
        folder: RunFolder,
        call: Callable[[Callable[[], Any]], Any] = lambda once: once(),
        on_upload: Callable[[int], None] = lambda size: None,
    ) -> None:
        self.name = plugin.name
        self._plugin = plugin
        self._folder = folder
        self.rescue: RunFolder | None = None
        """Has the files that the run's own disk did not take."""
        self.sends_back = False
        """Whether the tracker gets the events that came from its own SDK."""
        self.shared = False
        """Whether it writes into a run of the script's own."""
        self.live_only = False
        self.untaken: Collection[str] = ()
        """The kinds that no tracker of the run takes."""
        self._call = call
        self._on_upload = on_upload
        self._say_once = notices.Once(notices.say)
        self._hook_for = cache(lambda cls: (kind_of(cls), plugin.caller(hook_of(kind_of(cls)))))
        self._has_hook = cache(lambda kind: plugin.implements(hook_of(kind)))
        self.takes = cache(lambda kind: takes(plugin, kind))

    def open(self, run: RunInfo, settings: dict[str, Any], state: dict[str, Any]) -> str | None:
        typed = self._plugin.typed("hub_open", "settings", settings)
        link = self._hook("hub_open", run=run, settings=typed, state=state)
        return None if link is None else encodable(str(link))

    def apply_edits(self, run: RunInfo, settings: dict[str, Any], state: dict[str, Any]) -> None:
        typed = self._plugin.typed(edits.HOOK, "settings", settings)
        self._hook(edits.HOOK, run=run, settings=typed, state=state)

    def has_already(self, event: Data) -> bool:
        """Whether the script gave the event to this tracker's SDK."""
        return self.name in event.origin and not self.sends_back

    def is_for_others(self, event: Event) -> bool:
        """Nobody is owed an alert, and a tracker that is live only is owed nothing."""
        if (self.live_only or isinstance(event, Alert)) and not self.takes(kind_of(event)):
            return True
        return (
            isinstance(event, Artifact) and event.only is not None and self.name not in event.only
        )

    def lacks_hook(self, event: Data) -> bool:
        """Whether the tracker has no place for this kind. If none has, the user is told once."""
        if self.takes(kind := kind_of(event)):
            return False
        if kind in self.untaken:
            self._say_once(
                kind, f"No tracker has a place for {kind} data. It stays in the journal."
            )
        return True

    def begin(self, start: Start) -> None:
        """An attempt begins here."""
        if start.from_step is not None:
            self._hook("hub_rewind", step=start.from_step)

    def send(self, events: Sequence[Data]) -> Iterator[Answer]:
        """Hand over rows of metrics, or one other event. What is rejected comes again in halves."""
        try:
            sent = self._call(partial(self._hand_over, events))
        except RejectError as error:
            if not (halves := _halves(events)):
                yield Answer(events, error)
            for half in halves:
                yield from self.send(half)
        else:
            if sent:
                yield Answer(events)

    def flush(self) -> Any:
        return self._hook("hub_flush")

    def close(self, status: Status, time: float) -> None:
        # For a tracker that buffers and has no close of its own, closing must still confirm.
        hook = "hub_close" if self._plugin.implements("hub_close") else "hub_flush"
        self._hook(hook, status=status, time=time)

    def rejection(self, answer: Answer) -> str:
        """What to tell the user."""
        (event,) = answer.events
        name = next(iter(event.values), "") if isinstance(event, HasValues) else event.subject
        return f"{self.name} rejected {name!r}"

    def _hook(self, hook: str, **arguments: Any) -> Any:
        if not self._plugin.implements(hook):
            return None
        return self._call(lambda: self._plugin.call(hook, **arguments))

    def _hand_over(self, events: Sequence[Data]) -> bool:
        """Returns false for a file that the run has withdrawn."""
        if self.shared:
            events = [*map(set_apart, events)]
        event, path = events[0], None
        if isinstance(event, HasFile):  # Sought anew for each try: in an outage it may change.
            logged = event.path
            try:
                rescued = self.rescue and (self.rescue.path / event.path).is_file()
                folder = self.rescue if self.rescue and rescued else self._folder
                if (path := files.locate(folder, event)) is None:
                    return False
                if isinstance(event, Replaceable) and not self._has_hook(kind_of(event)):
                    event, path = substitute(event, path, self._has_hook)
                self._on_upload(files.measure(path)[0])
            except JournalError as error:
                raise FileError(str(error)) from error
            except OSError as error:
                raise FileError(f"cannot read {logged}: {error.strerror}") from error
        kind, caller = self._hook_for(type(event))
        arguments: dict[str, Any] = {"batch": events} if type(event) is Metrics else {kind: event}
        if isinstance(event, HasFile):
            arguments["path"] = path
        caller(**arguments)
        return True


def takes(plugin: Plugin, kind: str) -> bool:
    """Whether this hub can give the tracker events of a kind, as they are or through a fallback."""
    hooks = map(hook_of, (kind, *FALLBACKS.get(kind, ())))
    return kind in KINDS and any(map(plugin.implements, hooks))


def _halves(events: Sequence[Data]) -> list[Sequence[Data]]:
    """Nothing, once a single item is left."""
    if len(events) > 1:
        return [events[: len(events) // 2], events[len(events) // 2 :]]
    (event,) = events
    items = list(event.values.items()) if isinstance(event, HasValues) else []
    parts = (items[: len(items) // 2], items[len(items) // 2 :]) if len(items) > 1 else ()
    # The halves share an offset, so in one stream the second would look like a repeat.
    return [
        [replace(event, values=dict(part), segment=f"{event.segment}+{index}")]
        for index, part in enumerate(parts)
    ]
