"""Trackers that live in the training process: same hooks, no retries, errors contained."""

from collections.abc import Callable

from hub import notices
from hub.capture.secrets import Scrubber
from hub.delivery.dispatch import Dispatcher
from hub.discovery.selection import Chosen
from hub.errors import StopError, describe
from hub.events import Event, RunInfo, Status
from hub.journal.folder import RunFolder


class Inline:
    def __init__(self, chosen: Chosen, folder: RunFolder, run: RunInfo) -> None:
        self.name = chosen.name
        self.link: str | None = None
        self._scrub = Scrubber(chosen.prepared.settings)
        self._dispatcher = Dispatcher(
            chosen.plugin, folder, lambda text: notices.warn(self._scrub(text)), notices.say
        )
        self._warned = False
        self._stopped = False

        def open_() -> None:
            self.link = self._dispatcher.open(run, chosen.prepared.settings, {})

        self._stopped = not self._contain(open_)

    def send(self, event: Event) -> None:
        if self._dispatcher.wants(event):
            self._contain(lambda: self._dispatcher.send(event))

    def flush(self) -> bool:
        return self._contain(self._dispatcher.flush) and not self._warned

    def close(self, status: Status, time: float) -> None:
        self._contain(lambda: self._dispatcher.close(status, time))
        self._stopped = True

    def _contain(self, call: Callable[[], object]) -> bool:
        """``SystemExit`` and ``KeyboardInterrupt`` pass: Ray Tune stops a trial with the first."""
        if self._stopped:
            return False
        try:
            call()
        except Exception as error:  # The plugin boundary.
            self._stopped = type(error) is StopError
            if not self._warned:
                self._warned = True
                notices.warn(
                    f"{self.name} failed: {self._scrub(describe(error))}. Training goes on, and"
                    " the journal has what it misses."
                )
            return False
        return True
