"""The rate limit. It merges what has to wait, so the latest note is never lost. No clock here."""

from hub_webhook.message import LEVELS, Note

BURST = 5
"""Messages that may go at once, after a quiet time."""
MOST_NOTES = 20
LONGEST_PAUSE = 300.0


class Outbox:
    """The notes that the next message will hold, and when it may go."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._notes: dict[tuple[str, str, str], Note] = {}
        self.left_out = 0
        self.failures = 0
        self._paid_until = self._retry_at = float("-inf")

    @property
    def notes(self) -> list[Note]:
        """Oldest first."""
        return list(self._notes.values())

    def add(self, note: Note) -> None:
        key = note.event, note.level, note.title
        if earlier := self._notes.pop(key, None):
            note.count += earlier.count
        elif len(self._notes) == MOST_NOTES:
            least = min(self._notes, key=lambda each: LEVELS.index(self._notes[each].level))
            self.left_out += self._notes.pop(least).count
        self._notes[key] = note

    def is_due(self, now: float) -> bool:
        allowed_at = self._paid_until - (BURST - 1) * self._interval
        return bool(self._notes) and now >= max(allowed_at, self._retry_at)

    def sent(self, now: float) -> None:
        self._notes, self.left_out, self.failures = {}, 0, 0
        self._paid_until = max(self._paid_until, now) + self._interval

    def failed(self, now: float, asked: float | None) -> None:
        """The endpoint is down, or has ``asked`` for a pause."""
        backoff = min(2.0 ** min(self.failures, 10), 60.0)
        self._retry_at = now + min(max(backoff, asked or 0), LONGEST_PAUSE)
        self.failures += 1
