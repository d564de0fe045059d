"""Whether a backend has a run. ``flush``, ``finish``, ``hub sync`` and ``hub ls`` all ask here."""

from collections.abc import Mapping

import msgspec

from hub.errors import JournalError
from hub.journal.attempt import Outcome
from hub.journal.destinations import NOT_CHOSEN, Destination, InlineDestination, SavedCursor
from hub.journal.edits import NO_EDITS, read_edits
from hub.journal.folder import RunFolder


class Backlog(msgspec.Struct, kw_only=True):
    """What one backend lacks of a run."""

    bytes_behind: int
    held: list[str]
    """Why events are held back."""
    rejected: int
    skipped: list[str]
    """The kinds that the tracker had no place for. They do not count as undelivered."""
    lacks_status: bool
    lacks_edits: bool = False
    closed: bool
    """Whether the backend's run was closed, or left open, with the run's present status."""

    @classmethod
    def of(
        cls,
        cursor: SavedCursor,
        sizes: Mapping[str, int],
        outcome: Outcome | None = None,
        *,
        lost: int = 0,
        lacks_edits: bool = False,
    ) -> "Backlog":
        """Of a journal with these sizes. Without an ``outcome``, only the data counts."""
        # `hub ls` asks this of thousands of cursors, of which hardly any has a gap.
        held = list(dict.fromkeys(gap.reason for gap in cursor.held)) if cursor.held else []
        skipped = cursor.skipped and {g.kind for g in cursor.skipped if g.reason != NOT_CHOSEN}
        if cursor.rejected and (unplaced := cursor.unplaced()):
            held.append(f"{unplaced:,} items were rejected, which only --from-start can find")
        if outcome is not None:
            outcome, lost = cursor.known(outcome), outcome.lost
        if lost > cursor.excused:
            held.append(f"{lost - cursor.excused:,} events could not be written to the journal")
        closed = outcome is not None and cursor.closed == (outcome.attempt, outcome.status)
        return cls(
            bytes_behind=cursor.behind(sizes),
            held=held,
            rejected=cursor.rejected,
            skipped=sorted(skipped or ()),
            lacks_status=outcome is not None and outcome.status != "running" and not closed,
            lacks_edits=lacks_edits,
            closed=closed,
        )

    @property
    def delivered(self) -> bool:
        """Whether the backend has all that its tracker has a place for."""
        return self.has_data and not self.lacks_edits

    @property
    def has_data(self) -> bool:
        """Whether it lacks nothing, or only a new name or tags."""
        return not (self.bytes_behind or self.held or self.lacks_status)

    def is_settled(self) -> bool:
        """Whether a courier would have nothing to do, unless it can now send what was skipped."""
        return self.delivered and self.closed

    def amount(self) -> str:
        """What is undelivered, in words."""
        if self.bytes_behind:
            return f"{self.bytes_behind:,} bytes of the journal"
        if self.has_data and self.lacks_edits:
            return "the new name or tags"
        return "what is held back" if self.held else "the run's status"


class Delivery(msgspec.Struct, kw_only=True):
    """One of a run's destinations, as people are shown it."""

    tracker: str
    destination: str | None
    link: str | None
    problem: str | None
    backlog: Backlog

    def to_data(self) -> dict[str, object]:
        """For ``--json``."""
        fields = msgspec.structs.asdict(self) | msgspec.structs.asdict(self.backlog)
        del fields["backlog"], fields["closed"], fields["lacks_status"], fields["lacks_edits"]
        return fields | {"delivered": self.backlog.delivered}


def backlog_of(destination: Destination) -> Backlog:
    """Going by its saved cursor."""
    folder = destination.folder
    outcome = folder.outcome()  # First: whatever was logged before an end then counts too.
    cursor = destination.cursor()
    lacks_edits = destination.lacks_edits(cursor)
    if isinstance(destination, InlineDestination):  # No sync can give it anything else.
        return Backlog.of(cursor, {}, lacks_edits=lacks_edits)
    return Backlog.of(cursor, folder.sizes(), outcome, lacks_edits=lacks_edits)


def deliveries(folder: RunFolder, outcome: Outcome, sizes: Mapping[str, int]) -> list[Delivery]:
    """Each of the run's destinations."""
    found, is_edited = [], read_edits(folder.path) is not NO_EDITS
    for destination in Destination.all(folder):
        cursor = destination.cursor()
        tracker, place, problem = destination.tracker, None, cursor.problem
        try:
            address = destination.address()
            tracker, place = address.tracker, address.destination
        except JournalError as error:
            problem = str(error)
        found.append(
            Delivery(
                tracker=tracker or "?",
                destination=place,
                link=cursor.link,
                problem=problem,
                backlog=Backlog.of(
                    cursor,
                    sizes,
                    outcome,
                    lacks_edits=is_edited and destination.lacks_edits(cursor),
                ),
            )
        )
    return found
