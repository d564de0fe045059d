"""Notices that a run has stopped logging, and that it has gone on. No clock here."""

DEFAULT_MINUTES = 30


class Silence:
    """Without a limit from the user, it learns the run's rhythm: long epochs are told of once."""

    def __init__(self, minutes: float | None, now: float) -> None:
        self._limit = 60 * (DEFAULT_MINUTES if minutes is None else minutes)
        self._adapts = minutes is None
        self._heard_at = now
        self._told = False

    def heard(self, now: float) -> float | None:
        """Returns the length of the silence that this ends, if that was told of."""
        pause, told = now - self._heard_at, self._told
        self._heard_at, self._told = now, False
        if self._adapts:
            self._limit = max(self._limit, 2 * pause)
        return pause if told else None

    def overdue(self, now: float) -> float | None:
        """Returns the length of the silence, once, when it has passed the limit."""
        if self._told or not 0 < self._limit <= (pause := now - self._heard_at):
            return None
        self._told = True
        return pause
