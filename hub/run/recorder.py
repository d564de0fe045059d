"""Gives events their steps and times, writes them, and hands them on to the inline trackers."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import time
from typing import Protocol

from hub import limits, notices
from hub.capture.values import to_step
from hub.events import Captured, Data, Event, Metrics, Status, Text
from hub.journal.attempt_writer import AttemptWriter
from hub.journal.codec import encode_finite


class Listener(Protocol):
    """Gets each event as it is written, as an inline tracker does."""

    complete: bool

    def admits(self, event: Event) -> bool: ...

    def send(self, event: Event) -> None: ...

    def flush(self) -> bool: ...


class Recorder:
    """The one way from a ``Run`` into its journal, safe in threads, signal handlers and forks."""

    def __init__(self, writer: AttemptWriter, step: int | None) -> None:
        self.writer = writer
        self.step = step
        self.ended = False
        self.late_is_delivered = False
        """Whether this process will yet send what is logged after the end."""
        self.inline: Sequence[Listener] = ()
        self.origin: tuple[str, ...] = ()
        """The trackers that have what is logged now. It is set only while the lock is held."""
        self._inline_had_all = True
        self._unoffered: deque[Event] = deque()
        self._once = notices.Once()
        _recorders.add(self)

    def log(self, numbers: dict[str, float], texts: dict[str, str], step: int | None) -> None:
        with self.writer.lock:
            if step is None:
                step = 0 if self.step is None else self.step + 1
            if type(step) is not int or abs(step) > limits.STEP:
                step = to_step(step)
            self.step = step
            now = time()
            row = Metrics(time=now, step=step, values=numbers)
            notes: Sequence[Text] = ()
            if texts:
                notes = [Text(time=now, step=step, key=k, value=v) for k, v in texts.items()]
            if numbers and not (self.inline or self.ended or self.origin):
                self.writer.segment.append(row, notes)
            else:
                self.record(*notes, *([row] if numbers else []))

    def log_ready(self, numbers: dict[str, float], step: int | None) -> None:
        """As ``log``, by the shortest way, for the caller's own dict of finite numbers."""
        with self.writer.lock:
            is_heard = self.inline or self.ended or self.origin
            if is_heard or type(step) is not int or abs(step) > limits.STEP:
                self.log({**numbers}, {}, step)
            else:
                self.step = step
                row = Metrics(time=time(), step=step, values=numbers)
                self.writer.segment.write(encode_finite((row,)))

    def step_or_last(self, step: int | None) -> int:
        return (self.step or 0) if step is None else to_step(step)

    def record(self, *events: Event) -> None:
        with self.writer.lock:
            if self.ended and events and not self.late_is_delivered:
                self._once(
                    "late",
                    f"The run in {self.writer.folder.path} is finished. What is logged now goes to"
                    " its journal, and reaches the trackers only with `hub sync`.",
                )
            for event in events:
                if self.origin and isinstance(event, Data) and not event.origin:
                    event.origin = self.origin
                self.writer.append(event)
            if self.inline:  # Only now: an inline tracker may end the process.
                self.offer(*events)

    @contextmanager
    def already_in(self, trackers: tuple[str, ...]) -> Iterator[None]:
        """What this thread logs within is not sent to these trackers."""
        with self.writer.lock:
            earlier = self.origin
            self.origin = tuple(dict.fromkeys(("hub", *earlier, *trackers)))
            try:
                yield
            finally:
                self.origin = earlier

    def record_captured(self, event: Captured) -> None:
        """From hub's own threads, in which no inline tracker is called: it gets the event later."""
        with self.writer.lock:
            if not self.ended:
                self.writer.append(event)
                if any(tracker.admits(event) for tracker in self.inline):
                    self._unoffered.append(event)

    def offer(self, *events: Event) -> None:
        with self.writer.lock:
            earlier = [self._unoffered.popleft() for _ in range(len(self._unoffered))]
            for event in (*earlier, *events):
                for tracker in self.inline:
                    tracker.send(event)

    def flush_inline(self) -> bool:
        with self.writer.lock:
            self.offer()
            answers = [tracker.flush() for tracker in self.inline]
            return all(answers) and self._inline_had_all

    def end(self, status: Status, patience: float) -> threading.Event:
        """Write the end record. Returns an event that is set once all is on the disk."""
        with self.writer.lock:
            self.offer()
            self._inline_had_all = all(tracker.complete for tracker in self.inline)
            self.ended, self.inline = True, ()
            return self.writer.end(status, time(), patience)

    def _forked(self) -> None:
        self.inline = ()
        self.writer.forked()


def _after_fork() -> None:
    for recorder in _recorders:
        recorder._forked()


_recorders: weakref.WeakSet[Recorder] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
