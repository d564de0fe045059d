"""Couriers that are slow to start, and folders that cannot be locked."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hub
from hub.delivery.process import START_GC_THRESHOLD
from hub.testing import run_python, wait_until

SLOW = """
    import importlib, sys, time, types, fake_trackers, hub.plugins
    class Plugin(fake_trackers.Notebook):
        @hub.hookimpl
        def hub_open(self, run, settings: fake_trackers.Options):
            end = time.monotonic() + {seconds}
            while time.monotonic() < end:
                {work}
            return super().hub_open(run, settings)
"""


@pytest.mark.parametrize(
    "work",
    [
        "sys.modules[str(time.time())] = types; time.sleep(0.1)",
        "pass",
        "hub.plugins.report_progress(); time.sleep(0.1)",
    ],
    ids=["importing", "computing", "saying so"],
)
def test_starting_up_is_progress(fakes, work, warnings_of_hub):
    fakes.add("slow", source=SLOW.format(seconds=5, work=work))
    with hub.init(id="r", report_to="slow", finish_timeout=2) as run:
        run.log({"x": 1})
    assert (fakes.points("r"), fakes.status("r"), warnings_of_hub()) == ([(0, 1)], "finished", [])


@pytest.mark.parametrize(
    "work",
    ["time.sleep(0.05)", "hub.delivery.job_state.STARTUP_CPU_SECONDS = 1"],
    ids=["waiting", "going in circles"],
)
def test_a_courier_that_hangs_as_it_starts_is_given_up(fakes, work, warnings_of_hub):
    fakes.add("slow", source=SLOW.format(seconds=3600, work=work))
    with hub.init(id="r", report_to="slow", finish_timeout=2) as run:
        run.log({"x": 1})
    assert "no progress for 2 s" in warnings_of_hub()[-1]


def test_garbage_is_collected_seldom_while_the_sdk_is_imported_and_as_usual_afterwards(fakes):
    source = """
        import gc, fake_trackers, hub
        at_import = gc.get_threshold()[0]
        class Plugin(fake_trackers.Notebook):
            @hub.hookimpl
            def hub_log_metrics(self, batch):
                self.note("metrics", [(0, {"x": at_import}), (1, {"x": gc.get_threshold()[0]})])
    """
    fakes.add("counting", source=source)
    with hub.init(id="r", report_to="counting") as run:
        run.log({"x": 1})
    usual = int(run_python("import gc; print(gc.get_threshold()[0])").stdout)
    assert fakes.points("r") == [(0, START_GC_THRESHOLD), (1, usual)]


@pytest.fixture(params=[errno.ENOLCK, errno.ENOSYS], ids=errno.errorcode.get)
def no_flock(request, fakes):
    """In every process that starts from now on. Leases are short there, to spare the tests."""
    (fakes.folder / "sitecustomize.py").write_text(
        "import fcntl, hub.journal.lock\n"
        "hub.journal.lock.LEASE_SECONDS = 2\n"
        f"def flock(*_): raise OSError({request.param}, 'no locks')\n"
        "fcntl.flock = flock\n"
    )


def offline_run(monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with hub.init(id="r", report_to="notebook") as run:
        run.log({"x": 1})
    return next(run.dir.glob("delivery/*"))


def sync(*arguments):
    command = [sys.executable, "-m", "hub", "sync", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.usefixtures("no_flock")
class TestWithoutFlock:
    def test_delivery_goes_on_also_after_a_courier_is_killed(self, fakes):
        with hub.init(id="r", report_to="notebook") as run:
            run.log({"x": 0})
            assert run.flush(90)
            assert list(run.dir.glob("delivery/*/lock.lease"))
            os.kill(*fakes.pids("r"), signal.SIGKILL)
            run.log({"x": 1})
        assert (fakes.points("r"), fakes.status("r")) == ([(0, 0), (1, 1)], "finished")

    def test_a_holder_on_another_host_is_named_and_its_death_frees_the_lock(
        self, fakes, monkeypatch
    ):
        lock = offline_run(monkeypatch) / "lock"
        script = (
            "import pathlib, socket, sys; socket.gethostname = lambda: 'far-away'\n"
            "from hub.plugins import Lock\n"
            "print((lock := Lock(pathlib.Path(sys.argv[1]))).acquire(), flush=True); input()"
        )
        command = [sys.executable, "-c", script, lock]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout.readline() == b"True\n"
            done = sync("--timeout", "1")
            holder.kill()
        assert f"process {holder.pid} on far-away has the lock" in done.stdout
        assert (done.returncode, fakes.points("r")) == (1, [])
        assert sync("--timeout", "1").returncode == 0
        assert fakes.points("r") == [(0, 1)]

    def test_a_marker_in_the_locks_own_place_holds_nothing_up(self, fakes, monkeypatch):
        Path(offline_run(monkeypatch), "lock").write_text("4242\nfar-away\n")
        assert sync().returncode == 0
        assert wait_until(lambda: fakes.points("r")) == [(0, 1)]
