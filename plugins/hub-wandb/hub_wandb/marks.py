"""How far into the journal a W&B run's data goes, written into that data.

W&B neither confirms a row nor ignores a repeat. So each row carries its place in the journal, and
the summary the places of all segments: whatever is read back says what need not be sent again.
"""

import hashlib
import re
from functools import lru_cache

import hub

IN_ROW, IN_SUMMARY = "_hub_mark", "_hub_marks"


class Marks:
    """For each segment, an offset. A segment goes by a digest, which keeps rows short."""

    def __init__(self) -> None:
        self._offsets: dict[str, int] = {}

    def __str__(self) -> str:
        return " ".join(f"{segment}:{offset}" for segment, offset in self._offsets.items())

    def add(self, text: object) -> None:
        """Take in what ``str`` or ``mark`` gave. Anything else counts for nothing."""
        for segment, offset in re.findall(r"\b([0-9a-f]{12}):(\d{1,18})\b", str(text)):
            self._offsets[segment] = max(self._offsets.get(segment, 0), int(offset))

    def offset(self, segment: str) -> int:
        return self._offsets.get(_digest(segment), 0)

    def covers(self, other: "Marks") -> bool:
        return all(self._offsets.get(segment, 0) >= at for segment, at in other._offsets.items())


def mark(event: hub.Event) -> str:
    return f"{_digest(event.segment)}:{event.offset}"


def stamped(marks: object, rows: int) -> str:
    """Marks that count only once the server has this many rows: a summary can overtake them."""
    return f"{marks} @{rows}"


def rows_needed(text: object) -> int | None:
    found = re.search(r"@(\d{1,18})\Z", str(text))
    return int(found[1]) if found else None


@lru_cache(maxsize=1024)
def _digest(segment: str) -> str:
    return hashlib.blake2s(segment.encode(errors="surrogatepass"), digest_size=6).hexdigest()
