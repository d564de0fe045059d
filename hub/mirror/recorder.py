"""Marks what a mirror logs with its origin."""

from collections.abc import Callable
from time import monotonic, time

from hub.capture.values import to_step
from hub.events import Data, Event, Metrics, Text
from hub.limits import STEP, TIME
from hub.mirror.intake import Entry, Intake
from hub.run.recorder import Recorder

Shortcut = Callable[[dict[str, float], int, float], bool]
"""A recorder's ``log_alone``."""


class MirrorRecorder(Recorder):
    """Writes through the run's own recorder, and leaves that one's step where it is."""

    def __init__(
        self, own: Recorder, intake: Intake, tracker: str, on_first_row: Callable[[], None]
    ) -> None:
        self.writer, self.step, self.inline, self.ended = own.writer, None, (), False
        self.time: float | None = None
        """Of the row that is being logged, if the script gave one."""
        self._own, self._intake, self._origin = own, intake, (tracker,)
        self._on_first_row: Callable[[], None] | None = on_first_row
        self._checked: object = None
        """The run's listeners, once it is known that they let rows take the short way."""

    def log(self, numbers: dict[str, float], texts: dict[str, str], step: int | None) -> None:
        if type(step) is not int or abs(step) > STEP:
            step = self.step_or_last(step)
        if numbers and not texts and self.log_alone(numbers, step, self.time or time()):
            return
        with self.writer.lock:
            self.step, origin, intake = step, self._origin, self._intake
            now = self.time or time()
            for key, value in texts.items():
                intake.add(Text(time=now, step=step, key=key, value=value, origin=origin))
            if not numbers:
                return
            intake.add(Metrics(time=now, step=step, values=numbers, origin=origin))
            if intake.takes_bursts_of(origin):
                self._checked = self._own.inline
        if self._on_first_row:
            call, self._on_first_row = self._on_first_row, None
            call()

    def log_ready(self, numbers: dict[str, float], step: int | None) -> None:
        self.log({**numbers}, {}, step)

    def log_alone(self, numbers: dict[str, float], step: int, time: float) -> bool:
        """Take a later row the short way, without the lock, unless it needs checks. Says if so."""
        if self._own.inline is not self._checked or not 0.0 < time < TIME or abs(step) > STEP:
            return False
        self.step, intake = step, self._intake
        row = Metrics(time=time, step=step, values=numbers, origin=self._origin)
        intake.fresh.append(Entry(now := monotonic(), row))
        if now > intake.burst_ends:
            intake.begin_burst()
        return True

    def step_or_last(self, step: int | None) -> int:
        return to_step(step) if step is not None else self._own.step or self.step or 0

    def flush_inline(self) -> bool:
        return self._own.flush_inline()

    def record(self, *events: Event) -> None:
        with self.writer.lock:
            for event in events:
                assert isinstance(event, Data)
                event.origin, event.time = self._origin, self.time or event.time
                self._intake.add(event)
