"""One metric's outline and totals, in a space that does not grow with the run."""

import math
from array import array
from bisect import bisect_left

BUCKETS = 512
"""At least half as many are in use: more than the dots across a chart."""


class Curve:
    """Of the points in each range of steps it keeps the lowest and the highest, so spikes stay."""

    def __init__(self) -> None:
        self.count = 0
        self.last_step, self.last = 0, math.nan
        self.non_finite = 0
        self.first_non_finite_step: int | None = None
        self._steps, self._values = array("q"), array("d")

    def extend(self, steps: list[int], values: list[float]) -> None:
        self.count += len(steps)
        self.last_step, self.last = steps[-1], values[-1]
        if not math.isfinite(sum(values)):
            steps, values = self._without_non_finite(steps, values)
        self._steps.fromlist(steps)
        self._values.fromlist(values)
        if len(self._steps) > 4 * BUCKETS:
            steps, values = thin(*self.points(), BUCKETS)
            self._steps, self._values = array("q", steps), array("d", values)

    def points(self) -> tuple[list[int], list[float]]:
        """The finite points that were kept, by step."""
        steps, values = self._steps.tolist(), self._values.tolist()
        if steps != (ordered := sorted(steps)):
            values = [values[i] for i in sorted(range(len(steps)), key=steps.__getitem__)]
        return ordered, values

    @property
    def lowest(self) -> float | None:
        return min(self._values, default=None)

    @property
    def highest(self) -> float | None:
        return max(self._values, default=None)

    @property
    def moves(self) -> bool:
        return self.lowest != self.highest

    def _without_non_finite(
        self, steps: list[int], values: list[float]
    ) -> tuple[list[int], list[float]]:
        finite = list(map(math.isfinite, values))
        self.non_finite += finite.count(False)
        if self.non_finite and self.first_non_finite_step is None:
            self.first_non_finite_step = steps[finite.index(False)]
        kept = [index for index, ok in enumerate(finite) if ok]
        return [steps[index] for index in kept], [values[index] for index in kept]


def thin(steps: list[int], values: list[float], buckets: int) -> tuple[list[int], list[float]]:
    """Of points in order of step: both ends, and the extremes of about ``buckets`` ranges."""
    if len(steps) <= 2 * buckets:
        return steps, values
    # Widths are powers of two, so a later, wider bucket is made of whole earlier ones.
    shift = ((steps[-1] - steps[0]) // buckets).bit_length()
    kept, start = {0, len(steps) - 1}, 0
    while start < len(steps):
        end = bisect_left(steps, ((steps[start] >> shift) + 1) << shift, start)
        bucket = values[start:end]
        kept.add(start + bucket.index(min(bucket)))
        kept.add(start + bucket.index(max(bucket)))
        start = end
    order = sorted(kept)
    return [steps[index] for index in order], [values[index] for index in order]
