"""Which of the parts that a run records by itself may go to one destination."""

from collections.abc import Callable

from hub.capture.parts import PARTS, Audience
from hub.events import PartChoices
from hub.journal.attempt import attempt_of
from hub.journal.destinations import SavedCursor
from hub.journal.folder import RunFolder


class PartFilter:
    """Goes by the attempt that recorded a part, so that no later one lets out what it kept in."""

    def __init__(self, folder: RunFolder, tracker: str, audience: Audience) -> None:
        self._folder = folder
        self._tracker = tracker
        self._audience = audience
        self._recorded: dict[str, PartChoices] = {}

    def admits(self, kind: str, segment: str) -> bool:
        """True of every kind that users log."""
        if kind not in PARTS:
            return True
        if (attempt := attempt_of(segment)) not in self._recorded:
            attempts = self._folder.attempts()
            self._recorded = {each.id: each.start.capture for each in attempts if each.start}
        return self._audience.includes(self._tracker, kind, self._recorded.get(attempt))

    def owes(self, cursor: SavedCursor, takes: Callable[[str], bool]) -> bool:
        """Whether something that was left out may go now, to a tracker that ``takes`` its kind."""
        return any(self.admits(gap.kind, gap.segment) and takes(gap.kind) for gap in cursor.skipped)
