"""The contract for numbers: every point arrives, whatever its key, value and step."""

import math

from hub.testing.backend import Backend

ODD_KEYS = [
    *("acc@1", "acc_1", "acc#1", "f1 (macro)", "a//b", "a/b", "/a", "a/", "..a", "a/./b"),
    *("top 5%", "损失", "it's", 'say "x"', "x" * 300, "x" * 299 + "y"),
]


class MetricTests(Backend):
    def test_every_kind_of_number_arrives_beside_values_that_cannot(self) -> None:
        import numpy as np

        with self.start() as run:
            run.log({"f": 0.25, "i": 3, "b": True, "n": {"a": {"b": -2.5}}, "none": None}, 1)
            run.log({"f32": np.float32(1.5), "i64": np.int64(7), "one": np.array([[4.0]])}, 1)
            run.log({"odd": object(), "many": np.ones(3), "text": "hi", "good": 1e-8}, 1)
        values = {"f": 0.25, "i": 3, "b": 1, "n/a/b": -2.5, "f32": 1.5, "i64": 7, "one": 4}
        self.assert_points(run.id, {k: [(1, v)] for k, v in (values | {"good": 1e-8}).items()})

    def test_odd_keys_each_arrive_under_a_name_of_their_own(self) -> None:
        with self.start() as run:
            for step in range(2):
                run.log({key: 100.0 + index for index, key in enumerate(ODD_KEYS)}, step)
        series = [tuple(sorted(points)) for points in self.read_metrics(run.id).values()]
        for index, key in enumerate(ODD_KEYS):
            assert series.count(((0, 100.0 + index), (1, 100.0 + index))) == 1, key

    def test_non_finite_values_harm_no_neighbour(self) -> None:
        with self.start() as run:
            run.log({"nan": math.nan, "up": math.inf, "down": -math.inf, "ok": 1.0}, 0)
            run.log({"ok": 2.0}, 1)
        self.assert_points(run.id, {"ok": [(0, 1.0), (1, 2.0)]})
        if self.keeps_non_finite:
            stored = {key: points[0][1] for key, points in self.read_metrics(run.id).items()}
            assert math.isnan(stored["nan"])
            assert stored["up"] > 3e38
            assert stored["down"] < -3e38

    def test_no_point_is_dropped_for_its_step(self) -> None:
        with self.start() as run:
            for step in (5, 10, 7):
                run.log({"x": step}, step)
            run.log({"x": 80})
            run.log({"x": 1}, 1000, prefix="actor")
            run.log({"x": 2}, 3, prefix="critic")
            run.log({"x": 3}, 1001, prefix="actor")
        expected = {"actor/x": [(1000, 1), (1001, 3)], "critic/x": [(3, 2)]}
        self.assert_points(run.id, expected | {"x": [(5, 5), (10, 10), (7, 7), (8, 80)]})

    def test_a_wide_row_and_a_long_run_arrive_whole(self) -> None:
        with self.start() as run:
            run.log({f"m{index}": index for index in range(1_100)}, 0)
            for step in range(1_200):
                run.log({"loss": step / 4}, step)
        expected = {f"m{index}": [(0, float(index))] for index in range(1_100)}
        self.assert_points(run.id, expected | {"loss": [(s, s / 4) for s in range(1_200)]})
