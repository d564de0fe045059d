"""What a courier reads of a journal: first its cursor's gaps, then whatever is new."""

from collections.abc import Iterator

from hub.delivery.batches import Entry
from hub.delivery.cursor import Cursor
from hub.delivery.followed import FollowedFolder
from hub.events import Offsets
from hub.journal.folder import RunFolder
from hub.journal.ranks import RankView
from hub.journal.reader import complete_size


class Feed:
    """Reads one run's folder for one cursor."""

    def __init__(self, folder: RunFolder, cursor: Cursor) -> None:
        self.folder = FollowedFolder(folder)
        self._cursor = cursor
        self._view = RankView(self.folder)
        self.end: Offsets = {}
        """Of the journal, at the latest look."""
        self._sizes: Offsets = {}

    def look(self, *, last: bool, thorough: bool = True) -> None:
        """See how far the journal can be read now. The ``last`` look waits for no rank."""
        self.folder.refresh(thorough=thorough or last)
        if self.end != self.folder.sizes():
            self.end = self._view.look()
        self._sizes = self.end if last else self._view.decided(self.end)

    def has_passed(self, offsets: Offsets) -> bool:
        handled = self._cursor.forward.handled
        return all(handled.get(name, 0) >= at for name, at in offsets.items())

    def left(self) -> int:
        """The bytes that were seen, and are still to be handed over."""
        handled = self._cursor.forward.handled
        if handled == self._sizes:  # The quick answer for an idle courier.
            return 0
        return sum(max(0, size - handled.get(name, 0)) for name, size in self._sizes.items())

    def new_entries(self) -> Iterator[Entry]:
        cursor, handled = self._cursor, dict(self._cursor.forward.handled)
        grown = {name: size for name, size in self._sizes.items() if size > handled.get(name, 0)}
        for event, part in self._view.events(handled, grown):
            yield Entry(event, part and cursor.new_part(part))

    def owed_entries(self) -> Iterator[Entry]:
        """The stretches of the journal in which earlier couriers left gaps."""
        spans, sizes = self._cursor.owed_spans(), self.end
        until = {name: min(end, sizes[name]) for name, (_, end) in spans.items() if name in sizes}
        after = {
            name: complete_size(self.folder.journal / name, min(spans[name][0], end))
            for name, end in until.items()
        }
        for event, part in self._view.events(after, until):
            yield Entry(event, part and self._cursor.owed_part(part))
