"""How far delivery to one destination has got. It is bookkeeping only: no files, no clock.

A courier makes two passes over the journal. The first reads the gaps that earlier couriers left,
and the second everything after the saved offsets. Each event that a pass reads ends up in one of
three ways: the backend confirms it, it is held back, or it is skipped, for want of a hook or
because it is a part that is not meant for this tracker.

Trackers may skip what lies before the last offset that they have seen of a segment. Events that
can overtake each other therefore go in separate streams, which a tracker sees as segments.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace

from hub.events import Event, HasValues, Metrics, Offsets, Params, kind_of
from hub.journal.codec import Unknown
from hub.journal.destinations import NOT_CHOSEN, Gap, SavedCursor

E = TypeVar("E", bound=Event)


class Cursor:
    """A saved cursor, as one courier moves it on.

    ``takes`` says which kinds the tracker has a hook for now. ``token`` names the streams of the
    first pass, and must be new each time: a tracker has seen later offsets under any earlier name.
    ``admits`` says whether a segment's events of a kind are meant for the tracker.
    """

    def __init__(
        self,
        saved: SavedCursor,
        takes: Callable[[str], bool],
        token: str,
        admits: Callable[[str, str], bool] = lambda kind, segment: True,
    ) -> None:
        self._held = [gap for gap in saved.held if admits(gap.kind, gap.segment)]
        barred = [gap for gap in saved.held if not admits(gap.kind, gap.segment)]
        self._skipped = saved.skipped + [replace(g, reason=NOT_CHOSEN, rejected=0) for g in barred]
        self._unplaced = saved.unplaced()
        self.admits = admits
        self._has_hook = takes
        self._earlier = _Index([*saved.held, *saved.skipped])
        self.retry = Pass({}, self._earlier, f"+{token}")
        self.forward = Pass(saved.offsets, self._earlier)

    def owed_spans(self) -> dict[str, tuple[int, int]]:
        """For each segment with gaps to try again, where the first starts and the last ends."""
        spans: dict[str, tuple[int, int]] = {}
        for gap in (*self._held, *self._skipped):
            if self._takes(gap.kind, gap.segment):
                start, end = spans.get(gap.segment, (gap.start, gap.end))
                spans[gap.segment] = min(start, gap.start), max(end, gap.end)
        return spans

    def owed_part(self, event: E) -> E | None:
        """What the first pass has to do of an event."""
        keys = self._earlier.keys_of(event)
        if not keys or not self._takes(_kind(event), event.segment):
            return None
        return event if None in keys else _only(event, keys.__contains__)

    def new_part(self, event: E) -> E | None:
        """What the second pass has to do of an event: all that is in no earlier gap."""
        if not (keys := self._earlier.keys_of(event)):
            return event
        return None if None in keys else _only(event, lambda key: key not in keys)

    def taken(self, pass_: "Pass", events: Sequence[Event]) -> None:
        """The tracker's hook has returned for these, which ``in_stream`` gave, or their parts."""
        pass_.taken(events)
        if isinstance(events[0], Params):  # Sent later, a rejected value would undo this one.
            for each in (self.retry, pass_):
                each.release_params(events[0].values)

    def confirm(self, stored: Mapping[str, int] | None) -> None:
        """The backend has each stream up to these offsets, or with ``None`` all that it took."""
        self.retry.confirm(stored)
        self.forward.confirm(stored)

    def is_confirmed(self, up_to: Offsets | None = None) -> bool:
        """Whether nothing is still on its way, of all that was handled or ``up_to`` a place."""
        return self.retry.is_confirmed() and self.forward.is_confirmed(up_to)

    def update(self, saved: SavedCursor) -> SavedCursor:
        """``saved`` with the present offsets and gaps.

        Gaps count at once, even ahead of the offsets. Otherwise, after a crash, a tracker that
        has taken a later event would pass over this one as a repeat.
        """
        new = [replace(gap) for gap in (*self.retry.held, *self.forward.held)]
        held = [*self._not_retried(self._held), *new]
        return replace(
            saved,
            offsets=dict(self.forward.confirmed),
            held=held,
            skipped=[*self._not_retried(self._skipped), *map(replace, self.forward.skipped)],
            rejected=self._unplaced + sum(gap.rejected for gap in held),
        )

    def _takes(self, kind: str, segment: str) -> bool:
        return self._has_hook(kind) and self.admits(kind, segment)

    def _not_retried(self, gaps: list[Gap]) -> list[Gap]:
        rest = []
        for gap in gaps:
            retried = self._takes(gap.kind, gap.segment)
            done = self.retry.confirmed.get(gap.segment, 0) if retried else 0
            if done < gap.end:
                rest.append(replace(gap, start=max(gap.start, done)))
        return rest


def rewound(saved: SavedCursor) -> SavedCursor:
    """To send everything again. The gaps stay, so that their events come in a new stream."""
    rejected = saved.rejected - saved.unplaced()
    return SavedCursor(held=saved.held, skipped=saved.skipped, rejected=rejected)


def without_held(saved: SavedCursor, lost: int = 0) -> SavedCursor:
    """To give up on what is held back, and on the events that the journal has ``lost``."""
    return replace(saved, held=[], rejected=0, excused=lost)


class Pass:
    """One reading of the journal: what it has handed to the tracker, and the gaps that it left."""

    def __init__(self, offsets: Mapping[str, int], earlier: "_Index", suffix: str = "") -> None:
        self.confirmed = dict(offsets)
        self.handled = dict(offsets)
        """Every event before this has been taken, held back or skipped."""
        self.held: list[Gap] = []
        self.skipped: list[Gap] = []
        self._earlier = earlier
        self._suffix = suffix
        self._unconfirmed: dict[str, tuple[int, int]] = {}
        """For each stream, between which offsets events are taken and not confirmed."""
        # Neighbours share a gap, or a text at every step would make the cursor huge.
        self._growing: dict[tuple[str, str], dict[str | None, Gap]] = {}

    def in_stream(self, event: E) -> E:
        """The event as the tracker is to get it."""
        suffix = self._suffix if type(event) is Metrics else f"{self._suffix}+{kind_of(event)}"
        return replace(event, segment=event.segment + suffix) if suffix else event

    def taken(self, events: Sequence[Event]) -> None:
        for event in events:
            stream = event.segment
            waiting = self._unconfirmed.pop(stream, None)  # They stay in the order of use.
            after = waiting[0] if waiting else self.handled.get(_segment_of(stream), 0)
            self._unconfirmed[stream] = after, event.offset
        for event in events if self.held else ():
            growing = self._growing.get((_segment_of(event.segment), kind_of(event)), {})
            for key in (None, *(event.values if isinstance(event, HasValues) else ())):
                growing.pop(key, None)

    def hold(self, event: Event, reason: str, *, rejected: bool = False) -> None:
        """The tracker did not get this event, or did not take it."""
        for key in event.values if isinstance(event, HasValues) else [None]:
            self._gap(self.held, event, reason, key).rejected += rejected

    def skip(self, event: Event, reason: str = "no hook") -> None:
        """The tracker cannot take this event, or is not to have it."""
        self._gap(self.skipped, event, reason, None)

    def release_params(self, keys: Collection[str]) -> None:
        kind = kind_of(Params)
        if stale := [gap for gap in self.held if gap.kind == kind and gap.key in keys]:
            self.held = [gap for gap in self.held if gap not in stale]
            for gap in stale:
                self._growing[gap.segment, kind].pop(gap.key, None)

    def advance(self, event: Event) -> None:
        """This event has been dealt with, and so have all before it in its segment."""
        self.handled[event.segment] = event.offset

    def confirm(self, stored: Mapping[str, int] | None) -> None:
        self.confirmed = dict(self.handled)
        complete: set[str] = set()
        for stream, (after, last) in reversed(list(self._unconfirmed.items())):
            segment = _segment_of(stream)
            # A tracker may name only the last event that it has, meaning all that came before.
            implied = stored is None or (stream not in stored and segment in complete)
            reached = last if implied else (stored or {}).get(stream, 0)
            if reached >= last:
                del self._unconfirmed[stream]
                complete.add(segment)
                continue
            after = max(after, reached)
            self._unconfirmed[stream] = after, last
            self.confirmed[segment] = min(self.confirmed.get(segment, 0), after)

    def is_confirmed(self, up_to: Offsets | None = None) -> bool:
        wanted = self.handled if up_to is None else up_to
        reached = (self.confirmed.get(segment, 0) >= at for segment, at in wanted.items())
        return self.confirmed == wanted or all(reached)

    def _gap(self, gaps: list[Gap], event: Event, reason: str, key: str | None) -> Gap:
        """The gap that now ends with this event."""
        place = _segment_of(event.segment), _kind(event)
        growing = self._growing.setdefault(place, {})
        gap = growing.get(key)
        # Beyond the edge of an earlier gap lie events that are the other pass's.
        if gap is None or gap.reason != reason or self._earlier.has_edge(gap, event.offset):
            gap = growing[key] = Gap(*place, event.offset - 1, event.offset, reason, key)
            gaps.append(gap)
        gap.end = event.offset
        return gap


class _Index:
    """Finds an event's gaps quickly: a backend that rejects every other value leaves many."""

    def __init__(self, gaps: Iterable[Gap]) -> None:
        self._gaps: dict[tuple[str, str], dict[str | None, list[Gap]]] = {}
        self._edges: dict[tuple[str, str], list[int]] = {}
        for gap in sorted(gaps, key=attrgetter("start")):
            self._edges.setdefault((gap.segment, gap.kind), []).extend((gap.start, gap.end))
            row = self._gaps.setdefault((gap.segment, gap.kind), {}).setdefault(gap.key, [])
            if row and gap.start < row[-1].end:  # An interrupted first pass leaves overlaps.
                row[-1] = replace(row[-1], end=max(row[-1].end, gap.end))
            else:
                row.append(gap)
        for edges in self._edges.values():
            edges.sort()

    def keys_of(self, event: Event) -> Collection[str | None]:
        """The keys of the gaps that the event is in; ``None`` stands for all of it."""
        if not (rows := self._gaps and self._gaps.get((event.segment, _kind(event)))):
            return ()
        keys = set()
        for key, row in rows.items():
            index = bisect_left(row, event.offset, key=attrgetter("end"))
            if index < len(row) and row[index].start < event.offset:
                keys.add(key)
        return keys

    def has_edge(self, gap: Gap, offset: int) -> bool:
        """Whether a gap of the same kind starts or ends between ``gap`` and ``offset``."""
        edges = self._edges.get((gap.segment, gap.kind), [])
        return bisect_left(edges, gap.end) != bisect_left(edges, offset)


def _only(event: E, wanted: Callable[[str], bool]) -> E | None:
    values: dict[str, object] = event.values if isinstance(event, HasValues) else {}
    kept = {key: value for key, value in values.items() if wanted(key)}
    return replace(event, values=kept) if kept else None


def _kind(event: Event) -> str:
    return event.kind if isinstance(event, Unknown) else kind_of(event)


def _segment_of(stream: str) -> str:
    return stream.partition("+")[0]
