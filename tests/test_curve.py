import math
import random
import tracemalloc

import pytest

import hub
from hub.query.curve import BUCKETS, Curve
from hub.query.index import reading


def curve_of(points, batch=7_001):
    curve = Curve()
    for start in range(0, len(points), batch):
        curve.extend(*map(list, zip(*points[start : start + batch], strict=True)))
    return curve


@pytest.mark.parametrize("order", ["forwards", "backwards", "shuffled"])
def test_thinning_keeps_spikes_and_both_ends(order):
    spikes = {1: 9.0, 12_345: -7.0, 50_000: 3.0, 77_777: 2.0}
    points = [(step, spikes.get(step, math.sin(step))) for step in range(100_000)]
    if order != "forwards":
        points = points[::-1] if order == "backwards" else random.Random(0).sample(points, 100_000)
    curve = curve_of(points)
    steps, values = curve.points()
    assert BUCKETS / 2 <= len(steps) <= 4 * BUCKETS
    assert steps == sorted(steps)
    assert (steps[0], steps[-1]) == (0, 99_999)
    assert spikes.items() <= dict(zip(steps, values, strict=True)).items()
    assert (curve.count, curve.lowest, curve.highest) == (100_000, -7, 9)
    assert (curve.last_step, curve.last) == points[-1]


def test_a_sparse_stretch_is_not_lost_to_a_dense_one():
    sparse = [(step * 10_000, float(step)) for step in range(100)]
    steps, _ = curve_of(sparse + [(10**6 + step, 0.0) for step in range(50_000)]).points()
    assert steps[:100] == [step for step, _ in sparse]


def test_points_at_one_step_are_thinned_too():
    assert curve_of([(5, float(v)) for v in range(10_000)]).points() == ([5, 5], [0, 9_999])


def test_non_finite_values_are_counted_and_huge_ones_kept():
    curve = curve_of([(0, 1e308), (1, 1e308), (2, 1.0), (3, -math.inf), (4, math.nan)], batch=2)
    assert curve.points() == ([0, 1, 2], [1e308, 1e308, 1])
    assert (curve.non_finite, curve.first_non_finite_step) == (2, 3)


def test_memory_does_not_grow_with_the_run(monkeypatch):
    monkeypatch.setattr(reading, "BATCH_BYTES", 2**17)
    peaks = []
    for steps in (6_000, 24_000):
        with hub.init(report_to="none") as run:
            for step in range(steps):
                run.log({"loss": step / 3})
        (run.dir / "summary.index").unlink()
        tracemalloc.start()
        try:
            assert hub.read_run(run.dir).summarize().curves["loss"].count == steps
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
