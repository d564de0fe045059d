"""Writes mirrored rows that come in quick succession together."""

import os
from time import monotonic

from hub.events import Metrics
from hub.journal.attempt_writer import AttemptWriter

BURST_SECONDS = 0.02


class Burst:
    """A write lets the SDK's own thread take the GIL, which costs the script more than the call.

    So a row that closely follows a write waits for the next. Callers hold the writer's lock.
    """

    def __init__(self, writer: AttemptWriter) -> None:
        self.rows: list[Metrics] = []
        self._writer = writer
        self._due = 0.0
        self._pid = os.getpid()

    def add(self, row: Metrics) -> None:
        self.rows.append(row)
        if (now := monotonic()) > self._due:
            self._due = now + BURST_SECONDS
            self.write()

    def write(self) -> None:
        rows, self.rows = self.rows, []
        if rows and self._pid == os.getpid():  # A forked child has only a copy.
            self._writer.segment.append(rows[-1], rows[:-1])
