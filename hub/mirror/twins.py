"""A script that gives one value to two SDKs, or to an SDK and to hub, has logged it once."""

import os
import time
from array import array
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from hub.events import Captured, Data, Event, HasValues, Image, Metrics, Text, kind_of
from hub.metric_names import metric_name
from hub.mirror.bursts import Burst
from hub.run.recorder import Recorder

WAIT_SECONDS = 1.0
REMEMBERED = 4_096
"""Of each key's values."""
REMEMBERED_IN_ALL = 2**18
"""With many keys, each gets a share of this."""
_METRICS = kind_of(Metrics)
_HUB = ""
"""In the place of an SDK's name, for what was logged to the run itself."""


@dataclass
class _Key:
    owner: str
    """Whose values go under the key's own name."""
    sdks: set[str] = field(default_factory=set)
    """Those that have been given the key."""
    values: dict[Hashable, int | None] = field(default_factory=dict)
    """The owner's, each with its latest step."""
    time: float = 0.0
    """Of the owner's latest."""


class Twins:
    """Passes one run's mirrored events to its recorder.

    Once the run has a second source, each event waits a moment for its twin, so that neither
    backend is sent what the script is about to give it. A key belongs to the source that logs it
    first. Another's equal values are dropped, and its different ones go under ``SDK/key``.
    """

    complete = True

    def __init__(self, recorder: Recorder) -> None:
        self.waits = False
        self.linked: dict[str, set[str]] = {}
        """For an SDK, those that read its data or whose data it reads."""
        self.burst = Burst(recorder.writer)
        self._recorder = recorder
        self._keys: dict[tuple[str, str], _Key] = {}
        self._waiting: deque[tuple[float, Data]] = deque()
        self._pid = os.getpid()

    def add(self, event: Data) -> None:
        """Take an event whose ``origin`` is its SDK. The caller holds the writer's lock."""
        self.burst.write()
        if self._recorder.ended:  # Another thread has ended the run while this one waited.
            self._recorder.late_is_delivered = True
        if not self.waits or self._recorder.ended or self._pid != os.getpid():
            self._recorder.record(event)
            return
        self._note(event, event.origin[0])
        self._waiting.append((now := time.monotonic(), event))
        self._release(now - WAIT_SECONDS)

    def admits(self, event: Event) -> bool:
        return not isinstance(event, Captured)

    def send(self, event: Event) -> None:
        """See what the recorder writes."""
        if not (isinstance(event, Data) and self.admits(event)):
            return
        if not event.origin or event.origin is self._recorder.origin:  # No mirror has made it.
            self.waits = True
            self._note(event, _HUB)

    def tend(self) -> None:
        if self._waiting or self.burst.rows:
            with self._recorder.writer.lock:
                self.burst.write()
                self._release(time.monotonic() - WAIT_SECONDS)

    def flush(self) -> bool:
        with self._recorder.writer.lock:
            self.burst.write()
            self._release(float("inf"))
        return True

    def _note(self, event: Data, source: str) -> None:
        kind = kind_of(event)
        kept = max(16, min(REMEMBERED, REMEMBERED_IN_ALL // (len(self._keys) + 1)))
        for name, value in _items(event):
            if (key := self._keys.get((kind, name))) is None:
                same = self._same_images(kind, name, source) if type(event) is Image else None
                key = self._keys[kind, name] = same or _Key(source)
            if source == _HUB:  # It is written already.
                key.owner = _HUB
            else:
                key.sdks.add(source)
            if source == key.owner:
                key.values[value], key.time = getattr(event, "step", None), event.time
                if len(key.values) > 2 * kept:
                    key.values = dict(list(key.values.items())[-kept:])

    def _same_images(self, kind: str, name: str, source: str) -> _Key | None:
        """Scripts give a batch to one SDK as a grid, ``key``, and to another as ``key/N``."""
        stem, _, index = name.rpartition("/")
        if not (stem and index.isdecimal()):
            return self._keys.get((kind, f"{name}/0"))
        first = self._keys.get((kind, f"{stem}/0"))
        return self._keys.get((kind, stem)) or (first if first and source in first.sdks else None)

    def _release(self, until: float) -> None:
        while self._waiting and self._waiting[0][0] <= until and self._pid == os.getpid():
            self._recorder.record(*self._parts(self._waiting.popleft()[1]))

    def _is_adapters(self, name: str, value: Hashable, step: int) -> bool:
        """Whether a built-in has logged what an adapter has too, under hub's name for it."""
        key = self._keys.get((_METRICS, metric_name(name.removeprefix("train/"))))
        return key is not None and key.owner == _HUB and key.values.get(value) == step

    def _parts(self, event: Data) -> list[Data]:
        """What is left of an event without its twins, in one part for each origin."""
        kind, source = kind_of(event), event.origin[0]
        names: dict[tuple[str, ...], dict[str, str]] = {}
        for name, value in _items(event):
            if type(event) is Metrics and self._is_adapters(name, value, event.step):
                continue
            key = self._keys[kind, name]
            # Two SDKs encode one image differently, so only its time can tell.
            twin = key.time > event.time - WAIT_SECONDS if value is None else value in key.values
            if source == key.owner or not twin:
                others = key.sdks.union(*(self.linked.get(sdk, ()) for sdk in key.sdks)) - {source}
                new = name if source == key.owner else f"{source}/{name}"
                names.setdefault((source, *sorted(others)), {})[name] = new
        return [_renamed(event, origin, new) for origin, new in names.items()]


def _items(event: Data) -> list[tuple[str, Hashable]]:
    """Each key, with what its twin would have in common with it."""
    if type(event) is Metrics:  # TensorBoard has only float32.
        return [(key, array("f", [value]).tobytes()) for key, value in event.values.items()]
    if isinstance(event, HasValues):  # MLflow has only text.
        return [(key, str(value)) for key, value in event.values.items()]
    return [(event.subject, hash(event.value) if type(event) is Text else None)]


def _renamed(event: Data, origin: tuple[str, ...], names: dict[str, str]) -> Data:
    changes: dict[str, Any] = {}
    if isinstance(event, HasValues):
        changes["values"] = {new: event.values[old] for old, new in names.items()}
    elif hasattr(event, "key"):
        changes["key"] = names[event.subject]
    return replace(event, origin=origin, **changes)
