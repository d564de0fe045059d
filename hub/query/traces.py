"""Curves that need every point: smoothed, over another x axis, or averaged across runs."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

from hub.query.curve import BUCKETS
from hub.query.record import RunRecord

Axis = Literal["step", "time"] | tuple[Literal["metric"], str]
"""What is along the bottom: steps, the seconds for which the run has been going, or a metric."""


@dataclass
class Trace:
    """Finite points, in the order in which a line joins them."""

    xs: Sequence[float]
    ys: Sequence[float]
    non_finite: int = 0
    band: tuple[Sequence[float], Sequence[float]] | None = None
    """Of a mean: at each x, the lowest and the highest of its runs."""

    def thinned(self, buckets: int) -> "Trace":
        """Both ends, and the extremes of each stretch, so that a spike stays."""
        if (count := len(self.xs)) <= 2 * buckets or self.band:
            return self
        kept = {0, count - 1}
        for start, end in pairwise(count * index // buckets for index in range(buckets + 1)):
            part = self.ys[start:end]
            kept |= {start + part.index(min(part)), start + part.index(max(part))}
        order = sorted(kept)
        return Trace([self.xs[i] for i in order], [self.ys[i] for i in order], self.non_finite)


def read_trace(record: RunRecord, key: str, axis: Axis = "step", smoothing: float = 0) -> Trace:
    """``smoothing`` is the weight of the past in a moving average, from 0 up to 1."""
    points = record.history(key)
    finite = [point for point in points if math.isfinite(point.value)]
    finite.sort(key=lambda point: point.time if axis == "time" else point.step)
    ys = smoothed([point.value for point in finite], smoothing)
    xs: list[float]
    if axis == "step":
        xs = [point.step for point in finite]
    elif axis == "time":
        clock = _clock(record, finite[0].time if finite else math.inf)
        xs = [clock(point.time) for point in finite]
    else:
        value_at = _by_step(record, axis[1])
        xs = [value_at(point.step) for point in finite]
    placed = [index for index, x in enumerate(xs) if math.isfinite(x)]
    return Trace(
        array("d", map(xs.__getitem__, placed)),
        array("d", map(ys.__getitem__, placed)),
        len(points) - len(finite),
    )


def smoothed(values: Sequence[float], weight: float) -> Sequence[float]:
    """An exponential moving average that does not start from zero, as TensorBoard draws it.

    It spans at most a tenth of the values. A weight that suits a loss at every step would make
    a few evaluations lag far behind.
    """
    if (weight := min(weight, 1 - 10 / max(len(values), 10))) == 0:
        return values
    means, mean, total = [], 0.0, 0.0
    for value in values:
        total = total * weight + 1
        if value != mean:  # Rounding must not make a constant move.
            mean = mean * (1 - 1 / total) + value / total
        means.append(mean)
    return means


def mean_of(traces: Sequence[Trace]) -> Trace:
    """At each x, of the runs that reach there. They need not have logged at the same places."""
    non_finite = sum(trace.non_finite for trace in traces)
    lines = [_Line(trace) for trace in traces if trace.xs]
    if not lines:
        return Trace([], [], non_finite)
    places = {x for line in lines for x in line.xs}
    if len(places) > BUCKETS:
        first, last = min(places), max(places)
        places = {first * (1 - n / BUCKETS) + last * (n / BUCKETS) for n in range(1, BUCKETS)}
        places |= {first, last}
    xs = sorted(places)
    edges = [xs[0], *(a / 2 + b / 2 for a, b in pairwise(xs)), math.inf]
    columns = {
        x: values
        for x, (start, end) in zip(xs, pairwise(edges), strict=True)
        if (values := [y for line in lines if (y := line.at(x, start, end)) is not None])
    }
    return Trace(
        list(columns),
        [mean(values) for values in columns.values()],
        non_finite,
        (list(map(min, columns.values())), list(map(max, columns.values()))),
    )


def mean(values: Sequence[float]) -> float:
    """Divided first, because the sum may be more than a float holds."""
    return min(max(sum(value / len(values) for value in values), min(values)), max(values))


class _Line:
    """One run's trace as a function of x."""

    def __init__(self, trace: Trace) -> None:
        order = sorted(range(len(trace.xs)), key=trace.xs.__getitem__)
        self.xs, self._ys = [trace.xs[i] for i in order], [trace.ys[i] for i in order]

    def at(self, x: float, start: float, end: float) -> float | None:
        """The mean of its points from ``start`` up to ``end``, or else what lies between two."""
        xs, ys = self.xs, self._ys
        if (low := bisect_left(xs, start)) < (high := bisect_left(xs, end)):
            return mean(ys[low:high])
        if not 0 < low < len(xs):
            return None
        share = (x / 2 - xs[low - 1] / 2) / (xs[low] / 2 - xs[low - 1] / 2 or 1)
        return ys[low - 1] * (1 - share) + ys[low] * share


def _clock(record: RunRecord, first: float) -> Callable[[float], float]:
    """The time between attempts, such as a night in a cluster's queue, does not count."""
    attempts = [(a.start.time, a.outcome().time) for a in record.folder.attempts() if a.start]
    starts = [start for start, _ in attempts[1:]]
    waits = (max(0.0, start - end) for (_, end), (start, _) in pairwise(attempts))
    zeros = list(accumulate(waits, initial=min(record.created, first)))
    return lambda time: time - zeros[bisect_right(starts, time)]


def _by_step(record: RunRecord, key: str) -> Callable[[int], float]:
    """A metric's value at a step, or else its last before that. NaN before its first."""
    known = {point.step: point.value for point in record.history(key)}
    steps = sorted(known)
    values = [math.nan, *map(known.__getitem__, steps)]
    return lambda step: values[bisect_right(steps, step)]
