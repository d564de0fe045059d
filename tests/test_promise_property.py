"""Whenever `flush` returns True or `hub sync` exits with 0, the backend holds everything."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import hub

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="kills couriers")

TRACKER = """
    import os, signal, fake_trackers
    class Plugin(fake_trackers.Notebook):
        def note(self, *call, keys=()):
            fault = self.fault_path.read_text() if self.fault_path.exists() else ""
            if fault == "refuse texts" and call[0] == "text":
                raise hub.StopError("no texts")
            super().note(*call, keys=keys if fault == "reject" else ())
            if fault == "die unconfirmed" and call[0] != "open":
                self.fault_path.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
"""
FAULTS = ["none", "retry", "stop", "reject", "refuse texts", "die unconfirmed"]
ACTIONS = [*["log"] * 3, *["flush"] * 2, "kill", "delete", "resume", "sync"]
EXAMPLES = int(os.getenv("PROPERTY_EXAMPLES", "8"))
_ids = (f"r{number}" for number in itertools.count())


@settings(
    max_examples=EXAMPLES,
    deadline=None,
    derandomize=True,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(
    st.lists(st.tuples(st.sampled_from(FAULTS), st.sampled_from(ACTIONS)), min_size=8, max_size=14)
)
@pytest.mark.timeout(60 * EXAMPLES)
def test_nothing_is_called_delivered_that_the_backend_lacks(fakes, actions):
    if not Path("installed").exists():
        fakes.add("moody", source=TRACKER)
        Path("installed").touch()
    id, logged = next(_ids), []

    def start():
        return hub.init(id=id, resume=True, report_to="moody", finish_timeout=1)

    def holds_everything():
        steps = {step for _, step, _ in fakes.calls(id, "text")}
        keys = [{step for step, _ in fakes.points(id, key)} for key in ("x", "poison")]
        return [steps, *keys] == [set(logged)] * 3

    def sync(timeout):
        command = [sys.executable, "-m", "hub", "sync", id, "--timeout", timeout]
        return subprocess.run(command, capture_output=True).returncode == 0

    fakes.fault("none")
    run, attempts = start(), 1
    for fault, action in [("none", "log"), *actions]:
        fakes.fault(fault)
        if action == "log":
            logged.append(len(logged))
            run.log({"x": 1, "poison": 1, "note": "hi"}, logged[-1])
        elif action == "flush":
            assert not run.flush(1) or holds_everything()
        elif action == "sync":
            assert not sync("1") or holds_everything()
        elif action == "kill" and fakes.pids(id):
            with contextlib.suppress(ProcessLookupError):
                os.kill(fakes.pids(id)[-1], signal.SIGKILL)
        elif action == "delete" and attempts == 1:  # Earlier attempts would go with the folder.
            shutil.rmtree(run.dir, ignore_errors=True)
            assert not run.flush(1) or holds_everything()
        elif action == "resume":
            run.finish()
            assert not run.flush() or holds_everything()
            run, attempts = start(), attempts + 1
    fakes.fault("none")
    run.finish()
    assert sync("60")
    assert holds_everything()
    assert fakes.status(id) == "finished"
