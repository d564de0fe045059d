"""Curves as charts: their scales, ticks and titles."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from hub.cli import formats
from hub.cli.canvas import Canvas
from hub.cli.layout import remark, sections, side_by_side
from hub.cli.plotting import Plotting
from hub.cli.screen import Line, Screen, Span, width_of
from hub.query.curve import Curve, thin
from hub.query.traces import Trace

HEIGHT, TALL = 11, 17
"""Lines of a chart: title, frame, an odd number of rows so that one is the middle, and steps."""
_NARROWEST = 38
_GAP = 2
_COLOURS = (6, 3, 5, 2, 4, 1, 208, 141, 37, 168)
_FAINT = (23, 58, 53, 22, 17, 52, 94, 60, 30, 95)
"""For the spread around a mean in each of the colours."""
_TIME_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))
_SYMBOLS = "*o+x#@%=&~"
_BARS = "▁▂▃▄▅▆▇█"


class Pen(NamedTuple):
    colour: int
    symbol: str | None
    """``None`` draws with fine dots, which only colour can tell apart."""

    def sample(self) -> Span:
        return Span(self.symbol or "●", f"color({self.colour})")

    def faint(self) -> "Pen":
        return Pen(_FAINT[_COLOURS.index(self.colour)], self.symbol and ".")


Series = Sequence[tuple[Pen, Curve | Trace]]


def pens(screen: Screen, count: int) -> list[Pen]:
    fine = screen.has_unicode and (count == 1 or screen.has_colour)
    return [
        Pen(_COLOURS[i % len(_COLOURS)], None if fine else _SYMBOLS[i % len(_SYMBOLS)])
        for i in range(count)
    ]


def per_row(screen: Screen) -> int:
    """Two where they fit, and more only where each stays wide."""
    return max(min(2, (screen.width + _GAP) // (_NARROWEST + _GAP)), screen.width // 55, 1)


def grid(
    screen: Screen, charts: Mapping[str, Series], how: Plotting, *, tall: bool = True
) -> list[Line]:
    """With ``tall``, a single row of charts gets more height."""
    titled, across = list(charts.items()), min(per_row(screen), len(charts) or 1)
    pitch = (screen.width + _GAP) // across
    size = pitch - _GAP, TALL if tall and len(titled) == across else HEIGHT
    drawn = [_chart(screen, title, series, size, how) for title, series in titled]
    return sections(
        side_by_side(drawn[at : at + across], pitch) for at in range(0, len(drawn), across)
    )


def sparkline(curve: Curve, width: int) -> str:
    """A curve in one line."""
    _, values = curve.points()
    if len(values) < 2:
        return ""
    bars, heights = min(width, len(values)), _fractions(values, min(values), max(values))
    cuts = pairwise(len(values) * index // bars for index in range(bars + 1))
    return "".join(_BARS[round(7 * sum(heights[a:b]) / (b - a))] for a, b in cuts)


def _chart(
    screen: Screen, title: str, series: Series, size: tuple[int, int], how: Plotting
) -> list[Line]:
    width, height = size
    # Drawing is slow, and a cell is only two dots wide.
    traces = [(pen, _thinned(curve, 4 * width)) for pen, curve in series]
    drawn = [(pen.faint(), t.xs, edge) for pen, t in traces for edge in t.band or () if t.xs]
    drawn += [(pen, trace.xs, trace.ys) for pen, trace in traces if trace.xs]
    notes = [] if how.axis in ("step", "time") else [f"by {how.x}"]
    if how.axis == "time" and drawn:
        longest = max(max(xs) for _, xs, _ in drawn)
        unit, length = next((u for u in _TIME_UNITS if longest >= 3 * u[1]), ("seconds", 1))
        drawn = [(pen, [x / length for x in xs], values) for pen, xs, values in drawn]
        notes.append(f"by {unit}")
    notes += ["smoothed"] * bool(how.smooth)
    if log := how.log and all(value > 0 for _, _, values in drawn for value in values):
        drawn = [(pen, xs, list(map(math.log10, values))) for pen, xs, values in drawn]
    notes += ["log scale" if log else "linear: not all > 0"] * how.log
    if left_out := sum(curve.non_finite for _, curve in series):
        notes.append(f"{left_out:,} not finite")
    room = width - min(len(title), max(8, width // 3)) - 3
    note = f" ({screen.clip(', '.join(notes), room)})" if notes else ""
    top = [Span(screen.clip(title, width - width_of(note)), "bold"), Span(note, "dim")]
    return [
        top,
        *(_plot(screen, drawn, width, height - 1, log) if drawn else [remark("Nothing to plot.")]),
    ]


def _thinned(curve: Curve | Trace, buckets: int) -> Trace:
    if isinstance(curve, Trace):
        return curve.thinned(buckets)
    return Trace(*thin(*curve.points(), buckets))


def _plot(
    screen: Screen,
    drawn: Sequence[tuple[Pen, Sequence[float], Sequence[float]]],
    width: int,
    height: int,
    log: bool,
) -> list[Line]:
    first, last = min(min(xs) for _, xs, _ in drawn), max(max(xs) for _, xs, _ in drawn)
    low, high = min(min(v) for *_, v in drawn), max(max(v) for *_, v in drawn)
    canvas = Canvas(width, height, _x_ticks(first, last, width), _ticks(low, high, log))
    for pen, steps, values in drawn:
        xs = [_place(step, first, last) for step in steps]
        canvas.draw(xs, _fractions(values, low, high), pen.sample().style, pen.symbol)
    return canvas.lines(unicode=screen.has_unicode)


def _place(x: float, first: float, last: float) -> float:
    if isinstance(last, float):
        return _fractions([x], first, last)[0]
    return (x - first) / (last - first) if last > first else 0.5  # Exact for any step.


def _fractions(values: Sequence[float], low: float, high: float) -> list[float]:
    span = high / 2 - low / 2  # Halved, because the whole may be more than a float holds.
    return [(value / 2 - low / 2) / span if span else 0.5 for value in values]


def _ticks(low: float, high: float, log: bool) -> dict[float, str]:
    """Bottom, middle and top, with as many digits as it takes to tell them apart."""
    middle = low / 2 + high / 2
    values = {0.0: low, 0.5: middle, 1.0: high} if low < high else {0.5: low}
    if log:
        values = {place: 10 ** min(value, 308.25) for place, value in values.items()}
    for digits in range(3, 18):
        labels = {place: formats.number(value, digits) for place, value in values.items()}
        if len(set(labels.values())) == len(labels):
            break
    return {place: label.rjust(6) for place, label in labels.items()}


def _x_ticks(first: float, last: float, width: int) -> dict[float, str]:
    """Round numbers, or where there are none to tell apart, both ends and the middle."""
    span, largest = last - first, max(abs(first), abs(last))
    if isinstance(first, int) and isinstance(last, int):
        return _step_ticks(first, last, width)
    if not 1e-300 < largest * 1e-9 < span < 1e300:
        return {place: label.strip() for place, label in _ticks(first, last, False).items()}
    if span >= 10 and largest < 1e15:
        whole = _step_ticks(low := math.ceil(first), high := math.floor(last), width)
        return {_place(low + at * (high - low), first, last): text for at, text in whole.items()}
    power = 10.0 ** math.floor(math.log10(span) - 1)
    stride = next(s for s in (power * f for f in (2, 5, 10, 20, 50)) if span / s <= width // 12 + 2)
    marks = [n * stride for n in range(math.ceil(first / stride), math.floor(last / stride) + 1)]
    return {_place(mark, first, last): f"{mark:.10g}" for mark in marks}


def _step_ticks(first: int, last: int, width: int) -> dict[float, str]:
    """Round steps, as many as there is room for."""
    room = max(2, (width - 8) // (len(str(max(abs(first), abs(last)))) + 4))
    strides = (factor * 10**power for power in range(20) for factor in (1, 2, 5))
    stride = next(each for each in strides if (last - first) // each < min(room, 7))
    steps = range(-(-first // stride) * stride, last + 1, stride) or [first]
    unit, suffix = next(
        pair for pair in ((10**6, "M"), (10**3, "k"), (1, "")) if stride % pair[0] == 0
    )
    return {_place(s, first, last): f"{s // unit}{suffix}" if s else "0" for s in steps}
