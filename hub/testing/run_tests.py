"""The contract for a run's life: resumes, crashes, outages and later syncs."""

import shutil
import signal
import sys
from collections import Counter

import pytest

import hub
from hub.delivery.pool import pool
from hub.journal.destinations import Destination
from hub.query.backlog import backlog_of
from hub.testing.backend import Backend
from hub.testing.tools import run_python, wait_until


class RunTests(Backend):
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
        if self._overrides("read_status"):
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
