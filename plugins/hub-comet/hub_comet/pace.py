"""Keeps within a limit for each minute."""

import time
from collections import deque

from hub.plugins import report_progress


class Pace:
    """What was sent in the last minute. Comet throttles an experiment that sends more."""

    def __init__(self, per_minute: int) -> None:
        self._limit = per_minute
        self._recent: deque[tuple[float, int]] = deque()
        self._total = 0

    def wait_for(self, count: int) -> None:
        while self._recent and self._total + count > self._limit:
            if (left := self._recent[0][0] + 60 - time.monotonic()) > 0:
                time.sleep(min(left, 1))
                report_progress()
            else:
                self._total -= self._recent.popleft()[1]

    def note(self, count: int) -> None:
        self._recent.append((time.monotonic(), count))
        self._total += count
