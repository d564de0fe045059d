"""How far into the journal a W&B run's data goes, written into that data.

W&B neither confirms a row nor ignores a repeat. So the rows and the summary carry positions in the
journal: whatever is read back says what need not be sent again.
"""

import hashlib
import itertools
import re
from functools import lru_cache

import hub

ROW_KEY, SUMMARY_KEY = "_hub_mark", "_hub_marks"
IN_A_ROW, IN_THE_SUMMARY = 8, 200
"""How many segments each names. Every attempt, worker, kind and retry brings a new one."""


class Positions:
    """For each segment an offset, in the order in which they last moved.

    A segment goes by a digest, which keeps rows short.
    """

    def __init__(self) -> None:
        self._offsets: dict[str, int] = {}

    def offset(self, segment: str) -> int:
        return self._offsets.get(_digest(segment), 0)

    def move_to(self, event: hub.Event) -> None:
        self._move(_digest(event.segment), event.offset)

    def read(self, text: object) -> None:
        """Take in what ``text`` gave. Anything else counts for nothing."""
        for segment, offset in re.findall(r"\b([0-9a-f]{12}):(\d{1,18})\b", str(text)):
            self._move(segment, int(offset))

    def text(self, latest: int, rows: int) -> str:
        """The ``latest`` positions. They count once W&B has ``rows``: a summary can be early."""
        newest = list(itertools.islice(reversed(self._offsets.items()), latest))
        return " ".join([*(f"{segment}:{at}" for segment, at in reversed(newest)), f"@{rows}"])

    def copy(self) -> "Positions":
        other = Positions()
        other._offsets = dict(self._offsets)
        return other

    def covers(self, other: "Positions") -> bool:
        return all(self._offsets.get(segment, 0) >= at for segment, at in other._offsets.items())

    def fill_in(self, sent: "Positions") -> None:
        """W&B stores in order, so it also has what was sent before the last that it names."""
        reached = False
        for segment, at in reversed(sent._offsets.items()):
            if reached := reached or self._offsets.get(segment, 0) >= at:
                self._move(segment, at)

    def _move(self, segment: str, offset: int) -> None:
        if offset > self._offsets.get(segment, 0):
            self._offsets.pop(segment, None)
            self._offsets[segment] = offset


def rows_needed(text: object) -> int | None:
    """How many rows W&B must have for the positions in ``text`` to count."""
    found = re.search(r"@(\d{1,18})\Z", str(text))
    return int(found[1]) if found else None


@lru_cache(maxsize=1024)
def _digest(segment: str) -> str:
    return hashlib.blake2s(segment.encode(errors="surrogatepass"), digest_size=6).hexdigest()
