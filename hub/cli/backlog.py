"""How far a run's delivery to each tracker has got, read from its cursors."""

import msgspec

from hub.cli import formats
from hub.errors import JournalError
from hub.events import Status
from hub.journal.folder import RunFolder
from hub.journal.routes import Route


class Backlog(msgspec.Struct, kw_only=True):
    tracker: str
    destination: str | None
    link: str | None
    delivered: bool
    bytes_behind: int
    held: list[str]
    """Why texts or files were set aside."""
    rejected: int
    problem: str | None

    def amount(self) -> str:
        """What is undelivered, in a word or two."""
        if self.bytes_behind:
            return formats.size(self.bytes_behind)
        return "texts or files" if self.held else "status"


def backlogs(folder: RunFolder, attempt: str, status: Status) -> list[Backlog]:
    routes = Route.all(folder)
    sizes = folder.sizes() if routes else {}
    found = []
    for route in routes:
        cursor = route.cursor()
        tracker, destination, problem = route.key.rpartition("-")[0], None, cursor.problem
        try:
            address = route.address()
            tracker, destination = address.tracker, address.destination
        except JournalError as error:
            problem = str(error)
        behind = cursor.behind(sizes)
        told = status == "running" or cursor.closed == (attempt, status)
        found.append(
            Backlog(
                tracker=tracker or "?",
                destination=destination,
                link=cursor.link,
                delivered=told and not behind and not cursor.held,
                bytes_behind=behind,
                held=list(dict.fromkeys(each.reason for each in cursor.held)),
                rejected=cursor.rejected,
                problem=problem,
            )
        )
    return found
