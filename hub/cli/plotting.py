"""The options that say how curves are drawn."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated

import typer

from hub.cli import keys
from hub.errors import UsageError
from hub.query.curve import Curve
from hub.query.record import RunRecord
from hub.query.summary import Summary
from hub.query.traces import Axis, Trace, mean_of, read_trace

Smooth = Annotated[
    float,
    typer.Option(
        metavar="WEIGHT", help="Smooth curves as TensorBoard does: 0.6 a little, 0.99 much."
    ),
]
XAxis = Annotated[
    str, typer.Option("--x", "-x", metavar="KEY", help="The x axis: step, time, or a metric.")
]


@dataclass(frozen=True)
class Plotting:
    """How a command draws its curves."""

    log: bool = False
    smooth: float = 0
    x: str = "step"

    def __post_init__(self) -> None:
        if not 0 <= self.smooth < 1:
            raise UsageError(
                f"--smooth takes a weight from 0 up to 1, such as 0.9, not {self.smooth:g}."
                " 1 - 1/N averages over about N points."
            )

    @property
    def axis(self) -> Axis:
        if self.x == "step":
            return "step"
        return "time" if self.x == "time" else ("metric", self.x.removeprefix("metrics."))

    def check(self, known: Collection[str]) -> None:
        """Raises unless the x axis is among these metrics, or is none."""
        if isinstance(axis := self.axis, tuple) and keys.select(known, [axis[1]]) != [axis[1]]:
            raise UsageError(f"--x takes one metric, and {self.x!r} is a pattern.")

    def is_axis(self, key: str) -> bool:
        return self.axis == ("metric", key)

    def curve(self, summaries: Sequence[Summary], key: str) -> Curve | Trace:
        """Of one run, or the mean of several."""
        if len(summaries) == 1 and self.axis == "step" and not self.smooth:
            return summaries[0].curves[key]  # Its outline is at hand, without its points.
        traces = [read_trace(RunRecord(s.folder), key, self.axis, self.smooth) for s in summaries]
        return mean_of(traces) if len(traces) > 1 else traces[0]
