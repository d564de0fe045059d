"""Cuts a journal into batches, so that the calls to a backend are few and of a bounded size."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from hub.events import Event, Offsets, Start

BATCH_POINTS = 1_000
BATCH_BYTES = 4 * 2**20


class Entry(NamedTuple):
    event: Event
    part: Event | None
    """What is to be sent of it."""


def batches(entries: Iterable[Entry], points: Callable[[Event], int]) -> Iterator[list[Entry]]:
    """Stretches of entries with up to ``BATCH_POINTS``, or one larger entry.

    Events without points end no batch. But nothing may overtake the start of an attempt, which
    rewinds the backend.
    """
    batch: list[Entry] = []
    offsets: Offsets = {}
    total = size = 0
    for entry in entries:
        event, part = entry
        more = 0 if part is None else points(part)
        full = (total and more and total + more > BATCH_POINTS) or size > BATCH_BYTES
        if batch and (full or type(event) is Start):
            yield batch
            batch, total, size = [], 0, 0
        batch.append(entry)
        total += more
        size += event.offset - offsets.get(event.segment, event.offset)
        offsets[event.segment] = event.offset
    if batch:
        yield batch
