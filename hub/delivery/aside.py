"""Texts and files that cannot be delivered now are set aside, so that metrics do not wait."""

from collections.abc import Iterator, Mapping

import msgspec

from hub.events import Artifact, Event
from hub.journal.folder import RunFolder
from hub.journal.routes import Held, kind_of


class Aside:
    def __init__(self, folder: RunFolder, earlier: list[Held]) -> None:
        self._folder = folder
        self._earlier = self._taken_over = earlier
        self._held: list[Held] = []
        self._growing: dict[tuple[str, str], Held] = {}

    def earlier_events(self) -> Iterator[tuple[Event, int]]:
        """What other couriers set aside, in order, each with the offset where its line starts."""
        for segment in sorted({held.segment for held in self._taken_over}):
            stretches = [held for held in self._taken_over if held.segment == segment]
            start, end = min(held.start for held in stretches), max(held.end for held in stretches)
            for event, abandoned in self._folder.events(self._folder.sizes() | {segment: start}):
                if event.segment != segment:
                    continue
                if event.offset > end:
                    break
                if self.is_earlier(event) and not abandoned:
                    yield event, start
                else:
                    self.delivered(event)
                start = event.offset
        self._growing.clear()

    def is_earlier(self, event: Event) -> bool:
        return any(held.holds(event) for held in self._taken_over)

    def forget_earlier(self) -> None:
        """Each of those events is now confirmed, or set aside anew."""
        self._earlier = []

    def add(self, event: Event, start: int, reason: str) -> None:
        """Neighbours share an entry, or a text at every step would make the cursor huge."""
        key = event.segment, kind_of(event)
        if key in self._growing and not isinstance(event, Artifact):
            self._growing[key].end = event.offset
        else:
            self._growing[key] = Held(*key, start, event.offset, reason)
            self._held.append(self._growing[key])

    def delivered(self, event: Event) -> None:
        self._growing.pop((event.segment, kind_of(event)), None)

    def behind(self, offsets: Mapping[str, int]) -> list[Held]:
        """What to save with a cursor. What lies ahead of it will be read again anyway."""
        return self._earlier + [
            msgspec.structs.replace(held, end=min(held.end, offsets[held.segment]))
            for held in self._held
            if held.start < offsets.get(held.segment, 0)
        ]
