"""The contract that every tracker keeps."""

import math
import shutil
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, Literal

import pytest

import hub
from hub.delivery.pool import pool
from hub.journal.destinations import Destination
from hub.query.backlog import backlog_of
from hub.testing import fixtures
from hub.testing.tools import run_python, wait_until

Points = Mapping[str, Sequence[tuple[int, float]]]

ODD_KEYS = [
    *("acc@1", "acc_1", "acc#1", "f1 (macro)", "a//b", "a/b", "/a", "a/", "..a", "a/./b"),
    *("top 5%", "损失", "it's", 'say "x"', "x" * 300, "x" * 299 + "y"),
]


class TrackerContract:
    """Subclass it as ``TestSomething``, set ``tracker``, and implement ``read_metrics``.

    Each test has an empty working folder, real couriers and real entry points. The tests of a
    ``read_*`` method or a fault that is not overridden are left out.
    """

    tracker: ClassVar[str]
    """The installed entry point's name."""
    tolerance: ClassVar[float] = 1e-6
    """Relative; the default admits float32."""
    keeps_non_finite: ClassVar[bool] = True
    """Whether NaN reads back as NaN, and infinity as at least the largest float32."""
    hides_abandoned: ClassVar[bool] = False
    """Whether rows that were delivered and then abandoned by a resume disappear."""
    after_courier_kill: ClassVar[Literal["once", "at least once"] | None] = None
    """How often each point is read back when couriers are killed. ``None`` leaves that untested."""

    @pytest.fixture(autouse=True)
    def hub_sandbox(
        self,
        tmp_path: Path,
        tmp_path_factory: pytest.TempPathFactory,
        monkeypatch: pytest.MonkeyPatch,
    ) -> Iterator[Path]:
        yield from fixtures.sandbox(tmp_path, tmp_path_factory.mktemp("home"), monkeypatch)

    def options(self) -> dict[str, Any]:
        """The tracker's options, of JSON's types. The same each time within a test."""
        return {}

    def read_metrics(self, run_id: str) -> Points:
        """For each key as the backend names it, all ``(step, value)`` pairs, repeats included."""
        raise NotImplementedError

    def read_params(self, run_id: str) -> Mapping[str, Any]:
        """The params. Values are compared as text."""
        raise NotImplementedError

    def read_status(self, run_id: str) -> str:
        """``"running"``, ``"finished"``, ``"failed"`` or ``"killed"``."""
        raise NotImplementedError

    def read_times(self, run_id: str, key: str) -> Sequence[float]:
        """The times of a key's points, in seconds since the epoch."""
        raise NotImplementedError

    def read_text(self, run_id: str, key: str) -> Sequence[tuple[int, str]]:
        """A key's ``(step, text)`` pairs."""
        raise NotImplementedError

    def read_images(self, run_id: str, key: str) -> Sequence[tuple[int, bytes]]:
        """A key's steps, each with an image file's contents."""
        raise NotImplementedError

    def read_histograms(self, run_id: str, key: str) -> Sequence[tuple[int, float]]:
        """A key's steps, each with the sum of its bins."""
        raise NotImplementedError

    def read_artifact(self, run_id: str, name: str) -> Mapping[str, bytes]:
        """The files of a logged folder, by their paths within it."""
        raise NotImplementedError

    def outage(self) -> AbstractContextManager[object]:
        """While this lasts, the backend is down in a way that passes: hub should keep trying."""
        raise NotImplementedError

    def refusal(self) -> AbstractContextManager[object]:
        """While this lasts, the backend refuses new runs, as for a wrong key: hub should stop."""
        raise NotImplementedError

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        for part, tests in _NEEDED_BY.items():
            inherited = getattr(cls, part) is getattr(TrackerContract, part)
            for test in tests:
                if inherited or getattr(cls, test) is None:
                    setattr(cls, test, None if inherited else getattr(TrackerContract, test))

    def start(self, **arguments: Any) -> hub.Run:
        return hub.init(report_to=self.tracker, options={self.tracker: self.options()}, **arguments)

    def sync(self, *arguments: str | Path, cwd: Path | None = None) -> None:
        command = [sys.executable, "-m", "hub", "sync", *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    def assert_points(self, run_id: str, expected: Points) -> None:
        stored = self.read_metrics(run_id)
        for key, points in expected.items():
            found, wanted = sorted(stored.get(key, ())), sorted(points)
            assert [step for step, _ in found] == [step for step, _ in wanted], key
            values = [value for _, value in wanted]
            assert [value for _, value in found] == pytest.approx(values, rel=self.tolerance), key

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

    def test_params_arrive_without_secrets(self) -> None:
        config = {"lr": 0.5, "net": {"depth": 3}, "act": "gelu", "sizes": [1, 2], "none": None}
        with self.start(config=config | {"amp": True, "s3_secret_key": "hunter2"}) as run:
            run.log({"loss": 1.0})
        params = {key: str(value) for key, value in self.read_params(run.id).items()}
        assert (float(params["lr"]), float(params["net/depth"])) == (0.5, 3)
        assert params["act"] == "gelu"
        assert {"sizes", "amp"} <= params.keys()
        assert "hunter2" not in str(params)

    def test_a_resumed_run_is_one_run_even_without_its_folder(self) -> None:
        with self.start(config={"lr": 0.5}) as first:
            for step in range(1, 8):
                first.log({"loss": step}, step)
        shutil.rmtree(first.dir)
        with self.start(id=first.id, resume=True, from_step=4, config={"lr": 0.25}) as second:
            for step in range(5, 10):
                second.log({"loss": step * 10}, step)
        kept = [(step, step) for step in range(1, 5 if self.hides_abandoned else 8)]
        self.assert_points(first.id, {"loss": kept + [(s, s * 10) for s in range(5, 10)]})

    def test_two_runs_stay_apart(self) -> None:
        runs = [self.start(name="same", id=id) for id in ("../one 一", "it's/two")]
        for value, run in enumerate(runs):
            run.log({"x": value}, 0)
        for value, run in enumerate(runs):
            run.finish()
            self.assert_points(run.id, {"x": [(0, value)]})

    def test_the_status_follows_each_attempt(self) -> None:
        with pytest.raises(ZeroDivisionError), self.start() as run:
            run.log({"x": 1 / 0})
        assert self.read_status(run.id) == "failed"
        with self.start(id=run.id, resume=True) as run:
            run.log({"x": 1})
        assert self.read_status(run.id) == "finished"

    @pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
    def test_everything_arrives_after_kill_9(self) -> None:
        options = {self.tracker: self.options()}
        script = f"""
            import os, signal, hub
            run = hub.init(id="r", report_to={self.tracker!r}, options={options!r})
            for step in range(2000):
                run.log({{"x": step}}, step)
            os.kill(os.getpid(), signal.SIGKILL)
        """
        run_python(script, exit_code=-signal.SIGKILL)
        (destination,) = Destination.all(hub.read_run("r").folder)
        wait_until(lambda: backlog_of(destination).is_settled())
        self.assert_points("r", {"x": [(step, step) for step in range(2000)]})
        if type(self).read_status is not TrackerContract.read_status:
            assert self.read_status("r") in ("killed", "failed")

    def test_offline_attempts_synced_twice_from_elsewhere_arrive_once(
        self, monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory
    ) -> None:
        monkeypatch.setenv("HUB_OFFLINE", "1")
        for from_step, steps in ((None, range(1, 6)), (3, range(4, 8))):
            with self.start(id="r", resume=True, from_step=from_step) as run:
                for step in steps:
                    run.log({"x": step + 100 * bool(from_step)}, step)
        monkeypatch.delenv("HUB_OFFLINE")
        elsewhere = tmp_path_factory.mktemp("elsewhere")
        moved = shutil.copytree(run.dir, elsewhere / "moved")
        for _ in range(2):
            self.sync(moved, cwd=elsewhere)
        self.assert_points("r", {"x": [(s, s + 100 * (s > 3)) for s in range(1, 8)]})

    def test_everything_arrives_once_after_an_outage(self) -> None:
        with self.start(finish_timeout=120) as run:
            run.log({"x": 0}, 0)
            assert run.flush(120)
            with self.outage():
                for step in range(1, 10):
                    run.log({"x": step}, step)
                assert not run.flush(2)
            run.log({"x": 10}, 10)
            assert run.flush(120)
        self.assert_points(run.id, {"x": [(step, step) for step in range(11)]})

    def test_a_refusal_stops_delivery_and_a_sync_makes_up_for_it(self) -> None:
        with self.refusal(), self.start(finish_timeout=120) as run:
            for step in range(5):
                run.log({"x": step}, step)
            # A courier that took it for an outage would go on trying.
            wait_until(lambda: all(not each.client or each.client.done for each in pool.workers))
            assert not run.flush(0)
        self.sync(run.dir)
        self.assert_points(run.id, {"x": [(step, step) for step in range(5)]})

    @pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
    def test_killed_couriers_lose_nothing(self) -> None:
        with self.start(finish_timeout=120) as run:
            for start in (0, 1_500):
                run.log({"x": start}, start)
                assert run.flush(120)
                for step in range(start + 1, start + 1_500):
                    run.log({"x": step, "note": f"up to {start}"}, step)
                run.flush(0.05)  # Sets the courier to work, and is too short for all of it.
                for worker in pool.workers:
                    worker.kill()
        copies = Counter(self.read_metrics(run.id)["x"])
        assert copies.keys() == {(step, step) for step in range(3_000)}
        assert max(copies.values()) <= (1 if self.after_courier_kill == "once" else 2)

    def test_a_replay_loses_nothing_and_invents_nothing(self) -> None:
        with self.start(config={"lr": 0.5}) as run:
            for step in range(5):
                run.log({"x": step}, step)
        self.sync(run.dir, "--from-start")
        copies = Counter(self.read_metrics(run.id)["x"])
        assert copies.keys() == {(step, step) for step in range(5)}
        assert max(copies.values()) <= 2

    def test_a_later_sync_keeps_the_original_times(self, monkeypatch: pytest.MonkeyPatch) -> None:
        with monkeypatch.context() as yesterday:
            yesterday.setenv("HUB_OFFLINE", "1")
            yesterday.setattr("hub.run.recorder.time", lambda: 1_700_000_000.25)
            with self.start() as run:
                run.log({"x": 1})
        self.sync(run.dir)
        assert list(self.read_times(run.id, "x")) == [pytest.approx(1_700_000_000.25, abs=0.01)]

    def test_text_arrives(self) -> None:
        with self.start() as run:
            run.log_text("samples/first", "héllo 世界\nline two", 3)
            run.log({"samples/first": "again"}, 4)
        stored = sorted(self.read_text(run.id, "samples/first"))
        assert stored == [(3, "héllo 世界\nline two"), (4, "again")]

    def test_images_arrive(self) -> None:
        import numpy as np

        with self.start() as run:
            run.log_image("samples/digit", np.eye(8, 6), 2)
        ((step, data),) = self.read_images(run.id, "samples/digit")
        assert (step, data[:4]) == (2, b"\x89PNG")
        assert data[16:24] == (6).to_bytes(4) + (8).to_bytes(4)  # Width and height.

    def test_histograms_arrive(self) -> None:
        with self.start() as run:
            run.log_histogram("weights", [*range(100), math.nan], 2)
        assert list(self.read_histograms(run.id, "weights")) == [(2, 100)]

    def test_artifacts_arrive_as_they_were_when_logged(self) -> None:
        Path("model/sub").mkdir(parents=True)
        contents = {"weights.bin": b"\0\1", "sub/notes.txt": b"first"}
        for name, data in contents.items():
            Path("model", name).write_bytes(data)
        with self.start() as run:
            run.log_artifact("model", name="net", kind="model", metadata={"loss": math.nan})
            Path("model/weights.bin").write_bytes(b"overwritten")
        assert dict(self.read_artifact(run.id, "net")) == contents


_NEEDED_BY = {
    "outage": ["test_everything_arrives_once_after_an_outage"],
    "refusal": ["test_a_refusal_stops_delivery_and_a_sync_makes_up_for_it"],
    "after_courier_kill": ["test_killed_couriers_lose_nothing"],
    "read_params": ["test_params_arrive_without_secrets"],
    "read_status": ["test_the_status_follows_each_attempt"],
    "read_times": ["test_a_later_sync_keeps_the_original_times"],
    "read_text": ["test_text_arrives"],
    "read_images": ["test_images_arrive"],
    "read_histograms": ["test_histograms_arrive"],
    "read_artifact": ["test_artifacts_arrive_as_they_were_when_logged"],
}
