"""Signals that reach every process of a job, as a scheduler's do."""

import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

import hub
from hub.testing import run_python, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")

POINTS = [(step, step) for step in range(200)]
TRAINER = """
import sys, hub
run = hub.init(id="r", report_to="notebook")
if sys.argv[1] == "at work":
    run.flush(90)
for step in range(200):
    run.log({"x": step}, step)
print(flush=True)
input()
"""


def couriers():
    return [
        process
        for process in psutil.process_iter(["cmdline", "cwd"])
        if process.info["cwd"] == os.getcwd()
        and "hub-courier:notebook" in (process.info["cmdline"] or ())
    ]


@pytest.mark.parametrize("when", ["as it starts", "at work"])
def test_after_sigterm_to_all_everything_arrives_and_the_run_is_killed(fakes, when):
    command = [sys.executable, "-c", TRAINER, when]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as trainer:
        trainer.stdout.readline()
        for process in [trainer, *wait_until(couriers)]:
            with contextlib.suppress(psutil.NoSuchProcess):  # The one that forks the courier.
                process.terminate()
        assert trainer.wait() == -signal.SIGTERM
    assert wait_until(lambda: fakes.status("r")) == "killed"
    assert fakes.points("r") == POINTS
    wait_until(lambda: not couriers())


def test_a_warning_signal_harms_no_courier(fakes, warnings_of_hub):
    with hub.init(id="r", report_to="notebook") as run:
        assert run.flush(90)
        for name in ("USR1", "USR2", "HUP", "INT", "XCPU", "TERM"):
            os.kill(*fakes.pids("r"), getattr(signal, f"SIG{name}"))
        run.log({"x": 1})
    assert (len(fakes.pids("r")), fakes.points("r"), warnings_of_hub()) == (1, [(0, 1)], [])
    assert signal.SIGTERM not in signal.pthread_sigmask(signal.SIG_BLOCK, [])


RESTARTING = """
    import os, fake_trackers, hub.plugins
    class Plugin(fake_trackers.Notebook):
        @hub.hookimpl
        def hub_close(self, status):
            if {condition}:
                open("restarted", "w").close()
                hub.plugins.restart_courier()
            super().hub_close(status)
"""


@pytest.mark.parametrize(("ending", "status"), [("os._exit(0)", "killed"), ("", "finished")])
def test_a_courier_can_start_afresh_even_without_its_trainer(fakes, ending, status):
    fakes.add("fresh", source=RESTARTING.format(condition="not os.path.exists('restarted')"))
    run_python(f"import os, hub; hub.init(id='r', report_to='fresh').log(dict(x=1)); {ending}")
    assert wait_until(lambda: fakes.status("r")) == status
    assert (fakes.points("r"), len(fakes.pids("r"))) == ([(0, 1)], 2)


def test_a_courier_that_keeps_restarting_is_given_up(fakes, warnings_of_hub):
    fakes.add("fresh", source=RESTARTING.format(condition="True"))
    hub.init(report_to="fresh").finish()
    assert "keeps restarting" in warnings_of_hub()[-1]
