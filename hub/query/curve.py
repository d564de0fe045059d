"""One metric's outline and totals, in a space that does not grow with the run."""

import math
from array import array
from bisect import bisect_left
from itertools import compress
from typing import Annotated

from msgspec import Meta, Struct, field

from hub.events import Step

BUCKETS = 512
"""At least half as many are in use: more than the dots across a chart."""
_MOST_BYTES = 8 * 4 * BUCKETS

Count = Annotated[int, Meta(ge=0)]


class Curve(Struct, array_like=True):
    """Of the points in each range of steps it keeps the lowest and the highest, so spikes stay.

    What it tells does not depend on how many points each ``extend`` brought.
    """

    count: Count = 0
    last_step: Step = 0
    last: float = math.nan
    lowest: float | None = None
    """Of the finite values, as is ``highest``."""
    highest: float | None = None
    non_finite: Count = 0
    first_non_finite_step: Step | None = None
    _span: tuple[Step, Step] | None = None
    _steps: bytearray = field(default_factory=bytearray)
    _values: bytearray = field(default_factory=bytearray)

    def __post_init__(self) -> None:
        """It may come from an index file."""
        values = array("d", self._values)
        sound = len(self._steps) == len(self._values) and all(map(math.isfinite, values))
        if not sound or (self.non_finite and self.first_non_finite_step is None):
            raise ValueError("not a curve")

    def extend(self, steps: list[int], values: list[float]) -> None:
        self.count += len(steps)
        self.last_step, self.last = steps[-1], values[-1]
        if not math.isfinite(sum(values)):
            steps, values = self._without_non_finite(steps, values)
        if not steps:
            return
        steps, values = _by_step(steps, values)
        first, last = self._span or (steps[0], steps[-1])
        self._span = min(first, steps[0]), max(last, steps[-1])
        steps, values = self._thinned(steps, values)
        # Adding zero makes -0.0 the same as 0.0, whichever of them came first.
        low, high = min(values) + 0.0, max(values) + 0.0
        self.lowest = low if self.lowest is None else min(low, self.lowest)
        self.highest = high if self.highest is None else max(high, self.highest)
        self._steps += array("q", steps)
        self._values += array("d", values)
        if len(self._steps) > _MOST_BYTES:
            steps, values = self.points()
            self._steps, self._values = bytearray(array("q", steps)), bytearray(array("d", values))

    def points(self) -> tuple[list[int], list[float]]:
        """The finite points that are kept, by step."""
        steps, values = array("q", self._steps).tolist(), array("d", self._values).tolist()
        return self._thinned(*_by_step(steps, values))

    @property
    def moves(self) -> bool:
        return self.lowest != self.highest

    def _thinned(self, steps: list[int], values: list[float]) -> tuple[list[int], list[float]]:
        if self.count - self.non_finite <= 2 * BUCKETS or not (self._span and steps):
            return steps, values
        return _extremes(steps, values, (self._span[1] - self._span[0]) // BUCKETS)

    def _without_non_finite(
        self, steps: list[int], values: list[float]
    ) -> tuple[list[int], list[float]]:
        finite = list(map(math.isfinite, values))
        self.non_finite += finite.count(False)
        if self.non_finite and self.first_non_finite_step is None:
            self.first_non_finite_step = steps[finite.index(False)]
        return list(compress(steps, finite)), list(compress(values, finite))


def thin(steps: list[int], values: list[float], buckets: int) -> tuple[list[int], list[float]]:
    """Of points in order of step: both ends, and the extremes of about ``buckets`` ranges."""
    if len(steps) <= 2 * buckets:
        return steps, values
    return _extremes(steps, values, (steps[-1] - steps[0]) // buckets)


def _extremes(steps: list[int], values: list[float], width: int) -> tuple[list[int], list[float]]:
    # Widths are powers of two, so a later, wider bucket is made of whole earlier ones.
    shift = width.bit_length()
    kept, start = {0, len(steps) - 1}, 0
    while start < len(steps):
        end = bisect_left(steps, ((steps[start] >> shift) + 1) << shift, start)
        bucket = values[start:end]
        kept.add(start + bucket.index(min(bucket)))
        kept.add(start + bucket.index(max(bucket)))
        start = end
    order = sorted(kept)
    return [steps[index] for index in order], [values[index] for index in order]


def _by_step(steps: list[int], values: list[float]) -> tuple[list[int], list[float]]:
    if steps != (ordered := sorted(steps)):
        values = [values[i] for i in sorted(range(len(steps)), key=steps.__getitem__)]
    return ordered, values
