"""Real couriers, with trackers that fail on demand."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from fake_trackers import Notebook

import hub
from hub.testing import wait_until


def log(run, steps):
    for step in steps:
        run.log({"x": step}, step)


def points(steps):
    return [(step, step) for step in steps]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_everything_arrives_in_order_in_full_batches(fakes):
    fakes.fault("retry")
    with hub.init(report_to="notebook", config={"lr": 1}) as run:
        log(run, range(2_500))
        run.log_text("t", "hi")
        log(run, [2_500])
        fakes.fault(None)
    calls = [
        (kind, len(rest[0]) if kind == "metrics" else None) for kind, *rest in fakes.calls(run.id)
    ]
    batches = [("metrics", 1_000), ("metrics", 1_000), ("metrics", 501)]
    ending = [("text", None), ("close", None)]
    assert calls == [("open", None), ("params", None), *batches, *ending]
    assert fakes.points(run.id) == points(range(2_501))
    assert run.links()["notebook"].startswith("cat ")


def test_data_arrives_while_the_run_is_live_without_a_flush(fakes):
    run = hub.init(report_to="notebook")
    for count in (1, 2):
        run.log({"x": 1})
        wait_until(lambda count=count: len(fakes.points(run.id)) == count)
    assert fakes.status(run.id) is None


def test_an_outage_is_one_warning_when_it_starts_and_one_when_it_ends(fakes, warnings_of_hub):
    with hub.init(report_to="notebook") as run:
        log(run, range(5))
        assert run.flush(90)
        fakes.fault("retry")
        log(run, range(5, 10))
        wait_until(warnings_of_hub)
        assert not run.flush(0.5)
        fakes.fault(None)
        assert run.flush(90)
    assert fakes.points(run.id) == points(range(10))
    began, ended = warnings_of_hub()
    assert "the backend is down" in began
    assert "again" in ended


def test_rejected_content_is_isolated_and_the_rest_arrives_once(fakes, warnings_of_hub):
    with hub.init(report_to="notebook", config={"a": 1, "poison": 2, "b": 3}) as run:
        for step in range(50):
            run.log({"x": step} | ({"poison": 1} if step % 20 == 7 else {}), step)
    assert fakes.points(run.id) == points(range(50))
    assert fakes.calls(run.id, "params") == [[{"a": 1}], [{"b": 3}]]
    warning, summary = warnings_of_hub()
    assert "rejected 'poison'" in warning
    assert f"hub sync {run.dir}" in summary


@pytest.mark.parametrize("fault", ["stop", "raise", "exit", "crash"])
def test_a_broken_tracker_is_one_warning_and_the_others_get_everything(
    fakes, fault, warnings_of_hub
):
    fakes.fault(fault)
    with hub.init(report_to="notebook,other") as run:
        log(run, range(10))
        assert not run.flush(90)
        log(run, range(10, 20))
        assert len(warnings_of_hub()) == 1
    assert fakes.points(run.id, name="other") == points(range(20))
    assert fakes.status(run.id, "other") == "finished"
    assert f"hub sync {run.dir}" in warnings_of_hub()[-1]
    wait_until(lambda: all(map(is_gone, fakes.pids(run.id))))


@pytest.mark.parametrize("fault", ["hang", "retry", "freeze"])
def test_finish_gives_up_on_a_tracker_that_gets_nowhere(fakes, fault, warnings_of_hub):
    with hub.init(report_to="notebook,other", finish_timeout=2) as run:
        assert run.flush(90)
        fakes.fault(fault)
        log(run, range(10))
        wait_until(lambda: fakes.points(run.id, name="other") == points(range(10)))
    assert "notebook lacks" in warnings_of_hub()[-1]
    assert f"hub sync {run.dir}" in warnings_of_hub()[-1]
    wait_until(lambda: all(map(is_gone, fakes.pids(run.id))))


def test_an_upload_gets_no_extra_time_from_a_backend_that_is_down(fakes, warnings_of_hub):
    with Path("huge").open("wb") as file:
        file.truncate(2**29)  # Sparse, and worth more patience than this test is given.
    with hub.init(report_to="notebook", finish_timeout=1) as run:
        assert run.flush(90)
        fakes.fault("retry")
        run.log_artifact("huge", copy=False)
    assert "the backend is down" in warnings_of_hub()[-1]


def test_texts_that_cannot_be_stored_wait_for_a_sync_and_metrics_do_not(fakes, warnings_of_hub):
    fakes.fault("no text")
    with hub.init(report_to="notebook") as run:
        for step in range(50):
            run.log({"x": step, "note": f"at {step}"}, step)
    assert (fakes.points(run.id), fakes.status(run.id)) == (points(range(50)), "finished")
    held, summary = warnings_of_hub()
    assert "Text data is held back from notebook: PermissionError" in held
    assert "hub sync" in summary
    assert next(run.dir.rglob("cursor.json")).read_text().count("PermissionError") == 1
    fakes.fault(None)
    for _ in range(2):
        subprocess.run([sys.executable, "-m", "hub", "sync"], check=True)
    assert fakes.calls(run.id, "text") == [["note", step, f"at {step}"] for step in range(50)]
    assert fakes.points(run.id) == points(range(50))


def test_a_stop_after_a_restart_is_still_reported(fakes, warnings_of_hub):
    run = hub.init(report_to="notebook")
    assert run.flush(90)
    os.kill(*fakes.pids(run.id), signal.SIGKILL)
    fakes.fault("stop")
    log(run, [1])
    assert not run.flush(90)
    assert ["is refused" in warning for warning in warnings_of_hub()] == [False, True]


def test_finish_outlasts_its_timeout_while_delivery_makes_progress(fakes, warnings_of_hub):
    with hub.init(report_to="notebook", finish_timeout=3) as run:
        assert run.flush(90)
        fakes.fault("slow")
        for step in range(10):  # Each takes the tracker 0.4 s.
            run.log_text("t", "hi", step)
    assert len(fakes.calls(run.id, "text")) == 10
    assert warnings_of_hub() == []


def test_a_killed_courier_is_replaced_as_long_as_delivery_moves(fakes):
    with hub.init(report_to="notebook") as run:
        for step in range(6):
            log(run, [step])
            assert run.flush(90)
            os.kill(fakes.pids(run.id)[-1], signal.SIGKILL)
    assert fakes.points(run.id) == points(range(6))
    assert fakes.status(run.id) == "finished"


def test_the_cursor_moves_only_on_confirmation(fakes):
    with hub.init(report_to="lagging") as run:
        log(run, range(3))
        assert not run.flush(90)
        os.kill(fakes.pids(run.id, "lagging")[-1], signal.SIGKILL)
    assert fakes.points(run.id, name="lagging") == points(range(3)) * 2


def test_flush_waits_for_a_backend_that_is_catching_up(fakes):
    source = """
        class Plugin:
            asked = 0

            @hub.hookimpl
            def hub_log_metrics(self, batch):
                self.last = batch[-1]

            @hub.hookimpl
            def hub_flush(self):
                self.asked += 1
                return {self.last.segment: self.last.offset if self.asked > 5 else 0}
    """
    fakes.add("slow", source=source)
    with hub.init(report_to="slow") as run:
        log(run, range(3))
        assert run.flush(90)


def test_an_idle_courier_serves_the_next_run_unless_the_environment_changed(fakes, monkeypatch):
    pids = []
    for setting in ("a", "a", "b"):
        monkeypatch.setenv("SOME_SETTING", setting)
        with hub.init(report_to="notebook") as run:
            log(run, [1])
        assert fakes.points(run.id) == [(1, 1)]
        pids += fakes.pids(run.id)
    assert pids[0] == pids[1] != pids[2]
    wait_until(lambda: is_gone(pids[0]))


def test_an_idle_courier_that_died_is_replaced_in_silence(fakes, warnings_of_hub):
    hub.init(id="first", report_to="notebook").finish()
    os.kill(*fakes.pids("first"), signal.SIGKILL)
    with hub.init(report_to="notebook") as run:
        log(run, [1])
    assert (fakes.points(run.id), warnings_of_hub()) == ([(1, 1)], [])


def test_a_kind_that_a_tracker_lacks_is_skipped_with_one_notice(fakes, caplog):
    fakes.add("second", "fake_trackers:Notebook")
    with hub.init(report_to="notebook,second", config={"lr": 1}) as run:
        run.log_histogram("a", [1])
        run.log_histogram("b", [1])
        log(run, [1])
    assert set(fakes.points(run.id)) == {(1, 1)}
    assert re.findall(r"place for (\w+)", caplog.text) == ["histogram"]


def test_nothing_is_said_of_what_needs_no_mending(fakes, caplog, monkeypatch):
    class Plain:
        @hub.hookimpl
        def hub_log_metrics(self):
            pass

    with hub.init(report_to=[Plain()], config={"lr": 1}):
        pass
    fakes.add("second", "fake_trackers:Notebook")
    monkeypatch.setenv("HUB_DISABLE_PLUGINS", "second")
    with hub.init(report_to=["all", Plain()]) as run:
        run.log_text("note", "the notebook has it")
    assert "second" in run.skipped
    assert not re.search("place for|Skipped second", caplog.text)


def test_a_resume_rewinds_and_never_sends_what_it_abandoned(fakes, monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with hub.init(id="r", report_to="notebook") as run:
        log(run, range(5))
    monkeypatch.delenv("HUB_OFFLINE")
    with hub.init(id="r", resume=True, from_step=2, report_to="notebook") as run:
        run.log({"x": 30})
    assert [call[0] for call in fakes.calls("r")] == [
        "open",
        "metrics",
        "rewind",
        "metrics",
        "close",
    ]
    assert fakes.points("r") == [*points(range(3)), (3, 30)]


class TestInline:
    def test_an_object_gets_each_event_before_log_returns(self, fakes):
        with hub.init(report_to=[Notebook()], config={"lr": 1}) as run:
            assert run.flush()
            run.log({"x": 1, "poison": 2})
            assert fakes.points(run.id) == [(0, 1)]
            assert not run.flush()
        assert (fakes.pids(run.id), fakes.status(run.id)) == ([os.getpid()], "finished")
        assert fakes.calls(run.id, "params") == [[{"lr": 1}]]
        assert not run.flush()
        assert not (run.dir / "delivery").exists()

    def test_its_errors_are_one_warning_and_it_gets_later_events(self, fakes, warnings_of_hub):
        with hub.init(report_to="notebook", options={"notebook": {"inline": True}}) as run:
            fakes.fault("raise")
            log(run, range(3))
            fakes.fault(None)
            log(run, [3])
        assert fakes.points(run.id) == [(3, 3)]
        assert len(hub.read_run(run.id).history("x")) == 4
        assert len(warnings_of_hub()) == 1

    def test_system_exit_passes_through_after_the_journal_is_written(self, fakes):
        run = hub.init(report_to=Notebook())
        fakes.fault("exit")
        with pytest.raises(SystemExit):
            run.log({"t": "text", "x": 1})
        fakes.fault(None)
        assert hub.read_run(run.id).summary == {"x": 1}
