"""A run's status, as read where its process cannot be seen."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import hub
from hub.journal import attempt_writer
from hub.testing import run_python, wait_until

ELSEWHERE = {
    "another host": {"host": "node7"},
    "another container": {"namespace": 1, "pid": 2**22 + 1},
    "another machine of this name": {"boot": "another", "pid": 2**22 + 1},
}


def hub_command(*arguments):
    command = [sys.executable, "-m", "hub", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def left_by(**start):
    """The segment of a run that has no end, and whose process was the one described."""
    script = "import os, hub; hub.init(id='r', report_to='notebook').log({'x': 1}); os._exit(0)"
    run_python(script, env={"HUB_OFFLINE": "1"})
    (segment,) = Path("hub_runs/r/journal").iterdir()
    first, rest = segment.read_text().split("\n", 1)
    segment.write_text(f"{json.dumps(json.loads(first) | start)}\n{rest}")
    return segment


def silence(segment):
    os.utime(segment, (time.time() - 120,) * 2)


@pytest.mark.parametrize("where", ELSEWHERE)
def test_a_run_elsewhere_is_judged_by_its_heartbeat(fakes, where):
    segment = left_by(**ELSEWHERE[where])
    hub_command("sync")
    assert (hub.read_run("r").status, fakes.status("r")) == ("running", "running")
    silence(segment)
    hub_command("sync")
    assert (hub.read_run("r").status, fakes.status("r")) == ("killed", "killed")
    assert "has stopped" in hub_command("show")
    os.utime(segment)  # It was only suspended.
    assert hub.read_run("r").status == "running"


def test_a_run_that_logs_nothing_still_beats(monkeypatch):
    monkeypatch.setattr(attempt_writer, "HEARTBEAT_SECONDS", 1)
    with hub.init(report_to="none") as run:
        silence(segment := next(run.dir.glob("journal/*")))
        wait_until(lambda: time.time() - segment.stat().st_mtime < 60)


@pytest.mark.parametrize("why", ["copy", "gives no heartbeat"])
def test_what_cannot_be_known_is_said_and_not_sent_as_a_guess(fakes, why):
    silence(left_by(host="node7", **({} if why == "copy" else {"heartbeat": None})))
    folder = shutil.copytree("hub_runs/r", "hub_runs/s") if why == "copy" else "hub_runs/r"
    assert "running?" in hub_command("ls")
    assert why in json.loads(hub_command("show", folder, "--json"))["doubt"]
    assert "--mark-killed" in hub_command("sync", folder)
    assert fakes.status("r") == "running"


def test_a_resume_goes_on_from_the_furthest_process():
    run_python("""
        import os, hub
        with hub.init(id="r", report_to="none") as run:
            run.log({"x": 0}, 0)
            ready, go = os.pipe()
            if not (child := os.fork()):
                os.read(ready, 1)
                run.log({"worker": 1})
                os._exit(0)
            for step in (998, 999):
                run.log({"x": step}, step)
            run.log_text("about an earlier step", "hi", 3)
            os.write(go, b"!")
            os.waitpid(child, 0)
    """)
    assert json.loads(hub_command("ls", "--json"))[0]["step"] == 999
    with hub.init(id="r", resume=True, report_to="none") as run:
        run.log({"x": 1000})
    assert [point.step for point in hub.read_run("r").history("x")] == [0, 998, 999, 1000]
