"""Trackers that live in the training process: same hooks, no retries, errors contained."""

import contextlib
from collections.abc import Callable

from msgspec.structs import replace

from hub import notices
from hub.capture.parts import Audience
from hub.capture.secrets import Scrubber
from hub.delivery import edits
from hub.delivery.dispatch import Dispatcher
from hub.discovery.own_calls import own_calls
from hub.discovery.selection import Chosen
from hub.errors import JournalError, StopError, describe
from hub.events import Captured, Data, Event, RunInfo, Start, Status, kind_of
from hub.journal.destinations import Address, InlineDestination
from hub.journal.folder import RunFolder


class Inline:
    """One inline tracker. It gets each event as it is logged, and has no cursor."""

    def __init__(
        self, chosen: Chosen, folder: RunFolder, run: RunInfo, untaken: tuple[str, ...]
    ) -> None:
        self.name, self.shared = chosen.name, chosen.prepared.shared
        self.link: str | None = None
        self._scrub = Scrubber(chosen.prepared.settings)
        self._dispatcher = Dispatcher(chosen.plugin, folder)
        self._dispatcher.untaken, self._dispatcher.shared = untaken, self.shared
        self._once = notices.Once(lambda text: notices.warn(self._scrub(text)))
        self._say_once = notices.Once(notices.say)
        self._audience, self._choices = Audience(chosen.prepared.captures), run.start.capture
        self.complete = True
        self.script_has_left = False
        """Whether the script has finished its own run in this tracker, which then takes no more."""
        self._stopped = False

        def open_() -> None:
            self.link = self._dispatcher.open(run, chosen.prepared.settings, {})

        self._stopped = not self._contain(open_)

    def admits(self, event: Event) -> bool:
        """False of a part that the run records by itself, unless it is meant for this tracker."""
        return not isinstance(event, Captured) or self._audience.includes(
            self.name, kind_of(event), self._choices
        )

    def send(self, event: Event) -> None:
        dispatcher = self._dispatcher
        if not self.admits(event):
            return
        if isinstance(event, Start):
            self._contain(lambda: dispatcher.begin(event))
        elif isinstance(event, Data) and not (
            dispatcher.has_already(event)
            or dispatcher.is_for_others(event)
            or dispatcher.lacks_hook(event)
        ):
            self._contain(lambda: self._send(event))

    def flush(self) -> bool:
        """Returns whether the tracker has all that it was sent."""
        return self._contain(self._dispatcher.flush) and self.complete

    def close(self, status: Status, time: float) -> None:
        self._contain(lambda: self._dispatcher.close(status, time))
        self._stopped = True

    def _send(self, event: Data) -> None:
        if self.script_has_left and (sdk := event.came_from):
            self.complete = False
            self._say_once(
                "left",
                f"The script has finished its {self.name} run, so that one lacks what"
                f" {sdk} gets from now on.",
            )
            return
        for answer in self._dispatcher.send([event]):
            if answer.error is not None:
                self.complete, rejection = False, self._dispatcher.rejection(answer)
                self._once(rejection, f"{rejection}: {answer.error}. It stays in the journal.")

    def _contain(self, call: Callable[[], object]) -> bool:
        """``SystemExit`` and ``KeyboardInterrupt`` pass: Ray Tune stops a trial with the first."""
        if self._stopped:
            return False
        try:
            with own_calls:
                call()
        except Exception as error:  # The plugin boundary.
            self.complete, self._stopped = False, type(error) is StopError
            self._once(
                "failed",
                f"{self.name} failed: {describe(error)}. Training goes on, and the journal has"
                " what it misses.",
            )
            return False
        return True


def note_destination(chosen: Chosen, folder: RunFolder, attempt: str, link: str | None) -> None:
    prepared = chosen.prepared
    editable = prepared.editable and chosen.plugin.implements(edits.HOOK)
    address = replace(Address.of(chosen.name, prepared), editable=editable)
    with contextlib.suppress(JournalError, OSError):  # The journal reports a full disk itself.
        InlineDestination.of(folder, chosen.name, address.destination).note_attempt(
            address, attempt, link and Scrubber(prepared.settings)(link)
        )
