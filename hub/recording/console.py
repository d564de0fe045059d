"""What the process prints, as events: masked, with bars in their last state, and bounded."""

from collections import deque
from itertools import groupby
from operator import itemgetter
from time import time

from hub import limits
from hub.capture.secrets import LineMasker
from hub.events import Console
from hub.names import encodable, shortened
from hub.recording import streams
from hub.recording.screen import Screen
from hub.recording.streams import Stream

_EVENT_BYTES = 80
"""What a line of the journal takes besides its text."""
_PIECE = 2**14
"""An event's text ends with the first newline after this many characters."""
_LONGEST_TEXT = 2**17
_FULL = "hub: The output is too long to keep. From here on, only its last lines are kept.\n"
_MOST_WRITES = 2**21
"""That wait in memory, while a disk that hangs keeps them from being collected."""


class ConsoleRecorder:
    """One attempt's console. A ``print`` only queues its text, and ``collect`` does the rest.

    Once the start of the output has filled its limit, the latest lines gather in ``end``.
    """

    def __init__(self) -> None:
        self.end: deque[Console] = deque()
        self._writes: streams.Writes = deque(maxlen=_MOST_WRITES)
        self._screens: dict[Stream, Screen] = {"stdout": Screen(), "stderr": Screen()}
        self._maskers = {stream: LineMasker() for stream in self._screens}
        self._room = limits.CONSOLE_START_BYTES
        self._end_bytes = 0
        streams.listen(self._writes)

    def tick(self) -> None:
        for screen in self._screens.values():
            screen.tick()

    def collect(self) -> list[Console]:
        """What is ready for the journal."""
        events: list[Console] = []
        writes = [self._writes.popleft() for _ in range(len(self._writes))]
        for stream, group in groupby(writes, itemgetter(0)):
            screen = self._screens[stream]
            screen.write("".join([text for _, text in group if isinstance(text, str)]))
            events += self._keep(stream, screen.take())
        for stream, screen in self._screens.items():
            events += self._keep(stream, screen.take())
        return events

    def stop(self) -> list[Console]:
        """All that is left, with the end of a long output."""
        streams.stop_listening(self._writes)
        events = self.collect()
        for stream, screen in self._screens.items():
            events += self._keep(stream, screen.take_all())
        return [*events, *self.end]

    def _keep(self, stream: Stream, lines: str) -> list[Console]:
        events, start = [], 0
        while start < len(lines):
            if self._room <= 0:  # Masking is not spent on what would be dropped at once.
                start = max(start, lines.rfind("\n", 0, -limits.CONSOLE_END_BYTES) + 1)
            stop = lines.find("\n", start + _PIECE) + 1 or len(lines)
            # Cut twice: masking must see more than is kept, lest half of a secret remain.
            text = encodable(shortened(lines[start:stop], 2 * _LONGEST_TEXT))
            text = shortened(self._maskers[stream](text), _LONGEST_TEXT)
            event, start = Console(time=time(), stream=stream, text=text), stop
            if self._room <= 0:
                self._keep_at_end(event)
                continue
            events.append(event)
            self._room -= _size(event)
            if self._room <= 0:
                events.append(Console(time=time(), stream="stderr", text=_FULL))
        return events

    def _keep_at_end(self, event: Console) -> None:
        self.end.append(event)
        self._end_bytes += _size(event)
        while self._end_bytes - _size(self.end[0]) >= limits.CONSOLE_END_BYTES:
            self._end_bytes -= _size(self.end.popleft())


def _size(event: Console) -> int:
    return len(event.text.encode()) + _EVENT_BYTES
