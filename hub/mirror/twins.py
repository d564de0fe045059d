"""A script that gives one value to two SDKs, or to an SDK and to hub, has logged it once."""

from array import array
from collections import defaultdict, deque
from collections.abc import Hashable, Sized
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from hub.events import Data, HasValues, Image, Metrics, Text
from hub.metric_names import metric_name

WAIT_SECONDS = 1.0
REMEMBERED = 4_096
"""Of each key's values."""
REMEMBERED_IN_ALL = 2**18
"""With many keys, each gets a share of this."""


@dataclass
class _Key:
    owner: str | None
    """The SDK whose values go under the key's own name, or ``None`` for the run itself."""
    sdks: set[str] = field(default_factory=set)
    """Those that have been given the key."""
    values: dict[Hashable, int | None] = field(default_factory=dict)
    """The owner's, each with its latest step."""
    time: float = 0.0
    """Of the owner's latest."""
    unmatched: dict[str, Hashable] = field(default_factory=dict)
    """Other SDKs' first values, until the owner has them too. So far, theirs is another curve."""


class Twins:
    """What the sources of one run have logged.

    A key belongs to the source that logs it first. Another's equal values are dropped, and its
    different ones go under ``SDK/key``.
    """

    def __init__(self) -> None:
        self._keys: dict[tuple[type, str], _Key] = {}
        self.apart: set[str] = set()
        """The SDKs whose backends keep others' keys apart, and so can have two curves of a name."""
        self._kept = REMEMBERED
        self._linked: dict[str, set[str]] = {}
        self._alone: defaultdict[str, dict[str, deque[float]]] = defaultdict(dict)
        """For each SDK, the metrics that only it has logged, as with most, and their latest values.
        Their rows need no comparing, so these join their keys' only when that may have changed."""

    def link(self, sdk: str, other: str) -> None:
        """What one SDK takes from another by itself is sent to neither."""
        self._linked.setdefault(sdk, set()).add(other)
        self._linked.setdefault(other, set()).add(sdk)
        self._end_alone()

    def note(self, event: Data, sdk: str | None) -> Sized:
        """Remember an SDK's event, or one that was logged to the run itself.

        For as long as the result is not empty, the event has no twin, and needs no ``parts``.
        """
        alone = self._alone[sdk] if sdk else {}
        if type(event) is Metrics and alone.keys() >= event.values.keys():
            for name, number in event.values.items():
                alone[name].append(number)
            return alone
        kind, step = type(event), getattr(event, "step", None)
        for name, value in _items(event):
            key = self._keys.get((kind, name)) or self._add_key(kind, name, sdk)
            if sdk != key.owner and sdk not in key.sdks:
                self._end_alone()
                if sdk and kind is Metrics and key.owner:
                    key.unmatched[sdk] = value
            if sdk:
                key.sdks.add(sdk)
            elif key.owner:  # It is written already, so it takes the key over.
                key.owner, key.values, key.unmatched = None, {}, {}
            if sdk == key.owner:
                key.values[value], key.time = step, event.time
                self._trim(key)
        return ()

    def parts(self, event: Data) -> list[Data]:
        """What is left of a noted event without its twins, in one part for each origin.

        A metric that turns out to have one source is spared the comparing from then on.
        """
        source = event.origin[0]
        if type(event) is Metrics and self._alone[source].keys() >= event.values.keys():
            return [event]
        names: dict[tuple[str, ...], dict[str, str]] = {}
        for name, value in _items(event):
            key = self._keys[type(event), name]
            others = key.sdks.union(*(self._linked.get(sdk, ()) for sdk in key.sdks)) - {source}
            if type(event) is Metrics:
                adapters = self._keys.get((Metrics, metric_name(name.removeprefix("train/"))))
                if adapters and adapters.owner is None:
                    # A built-in has logged what an adapter has too, under hub's name for it.
                    if adapters.values.get(value) == event.step:
                        continue
                elif source == key.owner and not others:
                    self._alone[source].setdefault(name, deque(maxlen=self._kept))
                if key.unmatched:
                    others -= self._with_another_curve(key, source)
            # Two SDKs encode one image differently, so only its time can tell.
            twin = key.time > event.time - WAIT_SECONDS if value is None else value in key.values
            if source == key.owner or not twin:
                new = name if source == key.owner else f"{source}/{name}"
                names.setdefault((source, *sorted(others)), {})[name] = new
        return [_renamed(event, origin, new) for origin, new in names.items()]

    def _with_another_curve(self, key: _Key, source: str) -> set[str]:
        """The SDKs that were given the key, and still lack the source's values of it."""
        key.unmatched = {sdk: it for sdk, it in key.unmatched.items() if it not in key.values}
        if source == key.owner:
            lacking = self.apart.intersection(key.unmatched)
        else:
            lacking = self.apart & {key.owner} if source in key.unmatched else set()
        return lacking - self._linked.get(source, set())

    def _add_key(self, kind: type, name: str, sdk: str | None) -> _Key:
        same = self._same_images(name, sdk) if kind is Image else None
        key = self._keys[kind, name] = same or _Key(sdk)
        self._kept = max(16, min(REMEMBERED, REMEMBERED_IN_ALL // len(self._keys)))
        if sdk is None:
            self._end_alone()
        return key

    def _end_alone(self) -> None:
        while self._alone:
            _, alone = self._alone.popitem()
            while alone:
                name, numbers = alone.popitem()
                key = self._keys[Metrics, name]
                key.values.update(dict.fromkeys(map(_as_float32, numbers)))
                self._trim(key)

    def _trim(self, key: _Key) -> None:
        if len(key.values) > 2 * self._kept:
            key.values = dict(list(key.values.items())[-self._kept :])

    def _same_images(self, name: str, sdk: str | None) -> _Key | None:
        """Scripts give a batch to one SDK as a grid, ``key``, and to another as ``key/N``."""
        stem, _, index = name.rpartition("/")
        if not (stem and index.isdecimal()):
            return self._keys.get((Image, f"{name}/0"))
        first = self._keys.get((Image, f"{stem}/0"))
        return self._keys.get((Image, stem)) or (first if first and sdk in first.sdks else None)


def _items(event: Data) -> list[tuple[str, Hashable]]:
    """Each key, with what its twin would have in common with it."""
    if type(event) is Metrics:
        return [(key, _as_float32(number)) for key, number in event.values.items()]
    if isinstance(event, HasValues):  # MLflow has only text, and W&B drops a float's ".0".
        return [(key, str(value).removesuffix(".0")) for key, value in event.values.items()]
    return [(event.subject, hash(event.value) if type(event) is Text else None)]


def _as_float32(number: float) -> bytes:
    """TensorBoard has no more than that."""
    return array("f", [number]).tobytes()


def _renamed(event: Data, origin: tuple[str, ...], names: dict[str, str]) -> Data:
    changes: dict[str, Any] = {}
    if isinstance(event, HasValues):
        changes["values"] = {new: event.values[old] for old, new in names.items()}
    elif hasattr(event, "key"):
        changes["key"] = names[event.subject]
    return replace(event, origin=origin, **changes)
