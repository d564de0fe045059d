"""A source's events, masked and held to the limits as if they had been logged."""

from collections.abc import Callable
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

import msgspec

from hub import limits
from hub.capture.config import to_params
from hub.capture.secrets import mask_text
from hub.capture.values import to_key, to_text
from hub.errors import SourceError, UsageError
from hub.events import Data, HasFile, Metrics, Params, System, Text, kind_of
from hub.hookspecs.source import LeftOut
from hub.journal.codec import Damaged, decode, encode
from hub.names import encodable
from hub.notices import Once

E = TypeVar("E", Metrics, System)
_TIME, _STEP, _VALUES = attrgetter("time"), attrgetter("step"), attrgetter("values")


class Cleaner:
    """For one run. An event without a usable time gets ``default_time``."""

    def __init__(self, default_time: float, leave_out: Callable[[LeftOut], None]) -> None:
        self._default_time = default_time
        self._leave_out = leave_out
        self._names: dict[str, str | None] = {}
        self._plain: set[str] = set()
        """The keys that stay as they are."""
        self._once = Once()

    def time(self, given: float) -> float:
        return given if 0 < given <= limits.TIME else self._default_time

    def key(self, given: str) -> str | None:
        if given not in self._names:
            if len(self._names) >= limits.KEYS_PER_IMPORT:
                raise SourceError(
                    f"it has over {limits.KEYS_PER_IMPORT:,} keys, which is the limit"
                )
            try:
                self._names[given] = to_key(given)
            except UsageError:
                self._names[given] = None
            if self._names[given] == given:
                self._plain.add(given)
        if (name := self._names[given]) is None:
            self._leave_out(LeftOut(f"values with keys of over {limits.KEY_LENGTH:,} characters"))
        return name

    def fits(self, step: int) -> bool:
        if not (fits := abs(step) <= limits.STEP):
            self._leave_out(LeftOut("values whose steps do not fit in 64 bits"))
        return fits

    def rows(self, rows: list[Metrics]) -> list[Metrics]:
        """Nearly always they are fine, which is found out for all at once."""
        times = list(map(_TIME, rows))
        if (
            self._plain.issuperset(chain.from_iterable(map(_VALUES, rows)))
            and min(times, default=1) > 0
            and max(times, default=1) <= limits.TIME
            and sum(times) >= 0  # Not with a NaN, which `min` and `max` may pass over.
            and max(map(abs, map(_STEP, rows)), default=0) <= limits.STEP
        ):
            return rows
        return [row for row in map(self._numbers, rows) if row.values and self.fits(row.step)]

    def event(self, event: Data) -> Data | None:
        """For any other event without a file."""
        if isinstance(event, HasFile):
            raise TypeError(
                f"a {kind_of(event)} must come as a SourceMedia, SourceArtifact or SourceDiff"
            )
        event.time = self.time(event.time)
        if isinstance(event, System):
            return self._numbers(event)
        if isinstance(event, Params):
            event.values = to_params(event.values, self._once)
            return event
        if hasattr(event, "key"):
            if (key := self.key(event.key)) is None:
                return None
            event.key = key
        if isinstance(event, Text):
            event.value = to_text(event.key, event.value, self._once)
        else:
            for name, value in msgspec.structs.asdict(event).items():
                if name != "key":
                    setattr(event, name, self._masked(name, value))
        if isinstance(decode(encode(event), 0), Damaged):
            self._leave_out(LeftOut(f"{kind_of(event)} events that are not well-formed"))
            return None
        return event

    def _numbers(self, event: E) -> E:
        event.time = self.time(event.time)
        if not self._plain.issuperset(event.values):
            named = ((self.key(key), value) for key, value in event.values.items())
            event.values = {key: value for key, value in named if key is not None}
        return event

    def _masked(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {encodable(key): self._masked(name, each) for key, each in value.items()}
        return mask_text(to_text(name, value, self._once)) if isinstance(value, str) else value
