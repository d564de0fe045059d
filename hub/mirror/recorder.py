"""Marks what a mirror logs with its origin."""

from collections.abc import Callable
from time import time

from hub import limits
from hub.capture.values import to_step
from hub.events import Data, Event, Metrics, Text
from hub.mirror.twins import Twins
from hub.run.recorder import Recorder


class MirrorRecorder(Recorder):
    """Writes through the run's own recorder, and leaves that one's step where it is."""

    def __init__(
        self, own: Recorder, twins: Twins, tracker: str, on_first_row: Callable[[], None]
    ) -> None:
        self.writer, self.step, self.inline, self.ended = own.writer, None, (), False
        self.time: float | None = None
        """Of the row that is being logged, if the script gave one."""
        self._own, self._twins, self._origin = own, twins, (tracker,)
        self._on_first_row: Callable[[], None] | None = on_first_row
        self._listeners: object = None
        self._heard = False
        """Whether each row must go to the recorder at once, as for another inline tracker."""

    def log(self, numbers: dict[str, float], texts: dict[str, str], step: int | None) -> None:
        if type(step) is not int or abs(step) > limits.STEP:
            step = self.step_or_last(step)
        if numbers and not texts and self.log_alone(numbers, step, self.time or time()):
            return
        with self.writer.lock:
            self.step, origin, twins = step, self._origin, self._twins
            now = self.time or time()
            for key, value in texts.items():
                twins.add(Text(time=now, step=step, key=key, value=value, origin=origin))
            if not numbers:
                return
            twins.add(Metrics(time=now, step=step, values=numbers, origin=origin))
        if self._on_first_row:
            call, self._on_first_row = self._on_first_row, None
            call()

    def log_ready(self, numbers: dict[str, float], step: int | None) -> None:
        self.log({**numbers}, {}, step)

    def log_alone(self, numbers: dict[str, float], step: int, time: float) -> bool:
        """Take a later row the short way, unless it may have a twin or needs checks. Says if so."""
        own, twins = self._own, self._twins
        with self.writer.lock:
            if own.inline is not self._listeners:
                self._note_listeners()
            if twins.waits or self._heard or own.ended or self._on_first_row:
                return False
            if not 0.0 < time < limits.TIME or abs(step) > limits.STEP:
                return False
            self.step = step
            twins.burst.add(Metrics(time=time, step=step, values=numbers, origin=self._origin))
        return True

    def _note_listeners(self) -> None:
        self._listeners = listeners = self._own.inline
        others = (each for each in listeners if each is not self._twins)
        self._heard = any(getattr(each, "name", "") not in self._origin for each in others)
        self._heard |= not listeners  # In a forked child, nothing would write a burst.

    def step_or_last(self, step: int | None) -> int:
        return to_step(step) if step is not None else self._own.step or self.step or 0

    def record(self, *events: Event) -> None:
        with self.writer.lock:
            for event in events:
                assert isinstance(event, Data)
                event.origin, event.time = self._origin, self.time or event.time
                self._twins.add(event)
