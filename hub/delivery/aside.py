"""Texts and files that cannot be delivered now are set aside, so that metrics do not wait."""

from collections.abc import Iterator, Mapping

import msgspec

from hub.events import Artifact, Event
from hub.journal.folder import RunFolder
from hub.journal.routes import Held


class Aside:
    def __init__(self, folder: RunFolder, earlier: list[Held]) -> None:
        self._folder = folder
        self._earlier = earlier
        self._held: list[Held] = []
        self._growing: dict[tuple[str, str], Held] = {}

    def earlier_events(self) -> Iterator[tuple[Event, int]]:
        """What other couriers set aside, each with the offset at which its line starts."""
        for held in self._earlier:
            start = held.start
            everything_else = self._folder.sizes() | {held.segment: start}
            for event, abandoned in self._folder.events(everything_else):
                if event.segment != held.segment:
                    continue
                if event.offset > held.end:
                    break
                if kind_of(event) == held.event and not abandoned:
                    yield event, start
                start = event.offset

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


def kind_of(event: Event) -> str:
    return str(event.__struct_config__.tag)
