"""Where mirrored events wait, briefly, on their way to the journal."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Sized
from time import monotonic

from msgspec import Struct

from hub.events import Captured, Data, Event, Params
from hub.journal.codec import encode_all
from hub.mirror.twins import WAIT_SECONDS, Twins
from hub.run.recorder import Recorder

BURST_SECONDS = 0.02
"""Rows that follow a write this closely wait for the next. A write lets the SDK's own thread take
the GIL, which costs the script more than its call."""


class Entry(Struct, gc=False):
    """Thousands may wait. If the collector saw them, they would set off its pauses."""

    came: float
    """By the monotonic clock."""
    event: Data
    is_alone: Sized = ()
    """What ``Twins.note`` has said of it."""


class Intake:
    """Passes one run's mirrored events to its recorder, in order.

    Once the run has a second source, each event waits a moment for its twin, so that neither
    backend is sent what the script is about to give it.
    """

    complete = True

    def __init__(self, recorder: Recorder, on_late: Callable[[], object]) -> None:
        """``on_late`` sees to the delivery of what is written after the run's end."""
        self.fresh: deque[Entry] = deque()
        """A row may be added without the lock. If it came after ``burst_ends``, as read once it is
        in, call ``begin_burst``: ``flush`` ends the burst first, so then none is left behind."""
        self.burst_ends = 0.0
        self._recorder, self._on_late = recorder, on_late
        self.twins = Twins()
        self._waits = self._is_busy = False
        self._waiting: deque[Entry] = deque()
        self._ready: list[Data] = []
        self._pid = os.getpid()

    def add(self, event: Data) -> None:
        """Take an event whose ``origin`` is its SDK."""
        if self._pid == os.getpid():
            if type(event) is Params and not self._waits:  # An SDK that starts later repeats them.
                self.twins.note(event, event.origin[0])
            self.fresh.append(Entry(monotonic(), event))
            self.tend()
        else:
            self._recorder.record(event)

    def takes_bursts_of(self, origin: tuple[str, ...]) -> bool:
        """Not after the end or a fork, nor if another inline tracker can have each row at once."""
        return bool(self._recorder.inline) and (self._waits or self._inline().issubset(origin))

    def begin_burst(self) -> None:
        with self._recorder.writer.lock:
            self.tend()
            if not self._recorder.ended:
                self.burst_ends = monotonic() + BURST_SECONDS

    def expect_twins(self) -> None:
        """The run has a second source. What came before it has no twin to wait for."""
        if not self._waits:
            with self._recorder.writer.lock:
                self.flush()
                self._waits = True

    def link(self, sdk: str, other: str) -> None:
        with self._recorder.writer.lock:
            self.twins.link(sdk, other)

    def tend(self) -> None:
        if not (self.fresh or self._waiting or self._ready):
            return
        with self._recorder.writer.lock:
            if self._is_busy:  # In a signal handler. The call that it interrupts will go on.
                return
            try:
                self._is_busy = True
                self._pass_on(0 if self._recorder.ended else WAIT_SECONDS)
            finally:
                self._is_busy = False

    def flush(self) -> bool:
        with self._recorder.writer.lock:
            self.burst_ends = 0.0
            self._pass_on(0)
        return True

    def admits(self, event: Event) -> bool:
        return not isinstance(event, Captured)

    def send(self, event: Event) -> None:
        """See what the recorder writes."""
        if isinstance(event, Data) and self.admits(event) and not event.came_from:
            self.expect_twins()
            self.twins.note(event, None)

    def _pass_on(self, wait: float) -> None:
        """An event leaves a queue only once the work on it is done, so Ctrl-C loses none.

        A signal handler that flushes may empty the queues between any two lines.
        """
        if self._pid != os.getpid():  # A forked child has only a copy.
            return
        fresh, waiting, twins = self.fresh, self._waiting, self.twins
        with contextlib.suppress(IndexError):
            while not self._waits:
                self._ready += [fresh[0].event]
                del fresh[0]
            while entry := fresh[0]:
                entry.is_alone = twins.note(entry.event, entry.event.origin[0])
                if fresh[0] is entry:
                    del fresh[0]
                    waiting.append(entry)
        until = monotonic() - wait
        with contextlib.suppress(IndexError):
            while (entry := waiting[0]).came <= until:
                parts = [entry.event] if entry.is_alone else twins.parts(entry.event)
                if waiting[0] is entry:
                    del waiting[0]
                    self._ready += parts
        if self._ready:
            self._write(self._ready)

    def _write(self, events: list[Data]) -> None:
        recorder, inline = self._recorder, self._inline()
        if recorder.ended:  # Another thread has ended the run while this one waited.
            recorder.late_is_delivered = True
            self._on_late()
        if recorder.ended or (inline and not all(inline.issubset(e.origin) for e in events)):
            with contextlib.suppress(IndexError):
                while True:
                    recorder.record(events.pop(0))
            return
        try:
            lines = encode_all(events)
        except TypeError:  # A plugin's wrong value must not hold up all later events.
            events.clear()
            raise
        self._append(events, lines)

    def _append(self, events: list[Data], lines: bytes) -> None:
        """Python handles a pending signal as it enters a function, so here before the swap."""
        if self._ready is events:
            self._ready = []
            self._recorder.writer.segment.write(lines)

    def _inline(self) -> set[str]:
        return {getattr(each, "name", "") for each in self._recorder.inline if each is not self}
