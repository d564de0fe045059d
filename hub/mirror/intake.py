"""Where mirrored events wait, briefly, on their way to the journal."""

import os
from collections import deque
from time import monotonic

from hub.events import Captured, Data, Event
from hub.mirror.twins import WAIT_SECONDS, Twins
from hub.run.recorder import Recorder

BURST_SECONDS = 0.02
"""Rows that follow a write this closely wait for the next. A write lets the SDK's own thread take
the GIL, which costs the script more than its call."""


class Intake:
    """Passes one run's mirrored events to its recorder, in order.

    Once the run has a second source, each event waits a moment for its twin, so that neither
    backend is sent what the script is about to give it.
    """

    complete = True

    def __init__(self, recorder: Recorder) -> None:
        self.twins = Twins()
        self.waits = False
        self.fresh: deque[tuple[float, Data]] = deque()
        """Events, each with the monotonic time when it came. A row may be added without the lock:
        if ``burst_ends`` then lies before its time, call ``begin_burst``."""
        self.burst_ends = 0.0
        self._recorder = recorder
        self._waiting: deque[tuple[float, Data]] = deque()
        self._ready: list[Data] = []
        self._pid = os.getpid()

    def add(self, event: Data) -> None:
        """Take an event whose ``origin`` is its SDK. The caller holds the writer's lock."""
        if self._pid == os.getpid():
            self.fresh.append((monotonic(), event))
            self._pass_on(WAIT_SECONDS)
        else:
            self._recorder.record(event)

    def begin_burst(self) -> None:
        with self._recorder.writer.lock:
            self._pass_on(WAIT_SECONDS)
            if not self._recorder.ended:
                self.burst_ends = monotonic() + BURST_SECONDS

    def tend(self) -> None:
        if self.fresh or self._waiting:
            with self._recorder.writer.lock:
                self._pass_on(WAIT_SECONDS)

    def flush(self) -> bool:
        with self._recorder.writer.lock:
            self.burst_ends = 0.0  # First, or a row that another thread adds now would stay.
            self._pass_on(0)
        return True

    def admits(self, event: Event) -> bool:
        return not isinstance(event, Captured)

    def send(self, event: Event) -> None:
        """See what the recorder writes."""
        if not (isinstance(event, Data) and self.admits(event)):
            return
        if not event.origin or event.origin is self._recorder.origin:  # No mirror has made it.
            self.waits = True
            self.twins.note(event, None)

    def _pass_on(self, wait: float) -> None:
        """Events move one at a time, so that Ctrl-C leaves the rest for the run's end."""
        if self._pid != os.getpid():  # A forked child has only a copy.
            return
        fresh, waiting, twins = self.fresh, self._waiting, self.twins
        while fresh:
            _, event = entry = fresh.popleft()
            if self.waits:
                twins.note(event, event.origin[0])
                waiting.append(entry)
            else:
                self._ready.append(event)
        until = monotonic() - (0 if self._recorder.ended else wait)
        while waiting and waiting[0][0] <= until:
            self._ready += twins.parts(waiting.popleft()[1])
        if self._ready:
            self._write()

    def _write(self) -> None:
        recorder = self._recorder
        names = {getattr(each, "name", "") for each in recorder.inline if each is not self}
        is_heard = names and not all(names.issubset(event.origin) for event in self._ready)
        if recorder.ended:  # Another thread has ended the run while this one waited.
            recorder.late_is_delivered = True
        events, self._ready = self._ready, []
        if is_heard or recorder.ended:
            recorder.record(*events)
        elif events:
            recorder.writer.segment.append(events[-1], events[:-1])
