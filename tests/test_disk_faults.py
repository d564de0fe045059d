"""A run's folder is moved or deleted, its disk fills or hangs, or its process lacks something."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest

import hub
from hub.testing import run_python, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX limits and descriptors")


def points(count):
    return [(step, step) for step in range(count)]


def log(run, steps):
    for step in steps:
        run.log({"x": step}, step)


def journaled(run="r"):
    return [point[:2] for point in hub.read_run(run).history("x")]


def sync(*arguments):
    command = [sys.executable, "-m", "hub", "sync", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


FAULTS = {
    "deleted": lambda run: shutil.rmtree(run.dir.parent, ignore_errors=True),
    "renamed": lambda run: run.dir.parent.rename("old runs"),
    "journal deleted": lambda run: shutil.rmtree(run.dir / "journal"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("then", ["flush", "finish", "nothing"])
def test_a_folder_that_goes_is_made_anew(fakes, warnings_of_hub, fault, then):
    with hub.init(id="r", report_to="notebook", config={"lr": 1}) as run:
        log(run, range(10))
        assert run.flush(90)
        FAULTS[fault](run)
        log(run, range(10, 200))
        if then == "flush":
            assert run.flush(90)
            assert fakes.points("r") == points(200)
        elif then == "nothing":
            wait_until(lambda: fakes.points("r") == points(200))
    assert (fakes.points("r"), fakes.status("r")) == (points(200), "finished")
    assert (journaled(), hub.read_run("r").params) == (points(200), {"lr": 1})
    (warning,) = warnings_of_hub()
    assert "moved or deleted" in warning
    assert "->" not in sync().stdout


def test_a_deletion_spares_earlier_attempts_and_workers_that_have_ended(fakes):
    with hub.init(id="r", report_to="none") as run:
        log(run, range(5))
    fakes.fault("retry")
    with hub.init(id="r", resume=True, report_to="notebook") as run:
        run_python("import hub; hub.init(id='r', resume=True).log({'x': 5}, 5)")
        run.flush(0)
        FAULTS["deleted"](run)
        fakes.fault(None)
    assert journaled() == fakes.points("r") == points(6)


def test_a_folder_that_is_renamed_keeps_its_files_and_earlier_attempts(fakes):
    with hub.init(id="r", report_to="none") as run:
        log(run, range(5))
    with hub.init(id="r", resume=True, report_to="none") as run:
        run.log_image("i", np.eye(2))
        FAULTS["renamed"](run)
        log(run, range(5, 10))
    for folder in (run.dir, Path("old runs/r")):
        assert (journaled(folder), hub.read_run(folder).status) == (points(10), "finished")
        assert len(list(folder.glob("files/*.png"))) == 1


FULL = """
import errno, os, resource, tempfile, hub, hub.limits
from hub.journal import writer
tempfile.tempdir = os.path.abspath("spare")
run = hub.init(id="r", report_to="notebook", finish_timeout=3)
(segment,) = run.dir.glob("journal/*")
def log(steps):
    for step in steps:
        run.log({"x": step}, step)
log(range(100))
assert run.flush(90)
unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
def fill():
    # The kernel cuts a write short, and refuses those after it.
    resource.setrlimit(resource.RLIMIT_FSIZE, (segment.stat().st_size + 20, unlimited[1]))
def free():
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
def free_elsewhere():
    os.mkdir("spare")
    copy = writer.SegmentWriter.copy_to
    writer.SegmentWriter.copy_to = lambda *given: (free(), copy(*given), fill())
"""


def on_a_full_disk(script):
    return run_python(FULL + textwrap.dedent(script)).stderr


def test_what_a_full_disk_does_not_take_waits_and_is_written_later(fakes):
    stderr = on_a_full_disk("""
        import numpy as np
        fill()
        log(range(100, 1100))
        run.log_image("noise", np.random.rand(200, 200))
        assert not run.flush(90)
        free()
        assert run.flush(90)
        log(range(1100, 1200))
    """)
    assert (stderr.count("Training goes on"), "damaged" in stderr) == (1, False)
    assert journaled() == fakes.points("r") == points(1200)
    (image,) = (event for event in hub.read_run("r").events() if isinstance(event, hub.Image))
    assert Path("hub_runs/r", image.path).stat().st_size > 30_000


def test_what_exceeds_the_bound_is_counted_and_never_called_delivered(fakes):
    stderr = on_a_full_disk("""
        hub.limits.WAITING_BYTES = 5_000
        fill()
        log(range(100, 1100))
        free()
        assert not run.flush(90)
    """)
    assert "is lost" in stderr
    lost = 1100 - len(journaled())
    assert 0 < lost < 1000
    done = sync()
    assert (done.returncode, f"{lost} events could not be written" in done.stdout) == (1, True)
    assert sync("--skip-held").returncode == sync().returncode == 0


def test_a_disk_that_is_full_at_the_end_does_not_change_the_status(fakes):
    on_a_full_disk("fill()")
    next(Path("hub_runs").rglob("cursor.json")).unlink()  # On a full disk it is not saved either.
    assert hub.read_run("r").status == "finished"
    assert sync().returncode == 0
    assert {status for (status,) in fakes.calls("r", "close")} == {"finished"}


def test_what_still_waits_at_the_end_is_delivered_from_another_disk(fakes):
    stderr = on_a_full_disk("free_elsewhere(); fill(); log(range(100, 200))")
    (rescued,) = Path("spare").absolute().glob("*/r")
    assert f"The whole journal is in {rescued}" in stderr
    assert journaled(rescued) == fakes.points("r") == points(200)
    assert (fakes.status("r"), hub.read_run("r").status) == ("finished", "finished")
    assert sync().returncode == 0


def test_with_no_room_anywhere_the_loss_is_said_and_the_status_stays(fakes):
    assert "100 events could not be written" in on_a_full_disk("fill(); log(range(100, 200))")
    assert (sync().returncode, fakes.status("r")) == (1, "finished")


def test_a_death_on_a_full_disk_is_not_called_delivered(fakes):
    on_a_full_disk("fill(); log(range(100, 200)); run.flush(90); os._exit(0)")
    done = sync()
    assert (done.returncode, "100 events could not be written" in done.stdout) == (1, True)


def test_a_death_just_after_there_is_room_again_loses_nothing(fakes):
    on_a_full_disk("fill(); log(range(100, 200)); run.flush(90); free(); log([200]); os._exit(0)")
    assert (sync().returncode, fakes.points("r")) == (0, points(201))


def test_a_status_that_a_backend_has_is_not_replaced_by_a_guess(fakes):
    run_python("import hub; hub.init(id='r', report_to='notebook').log({'x': 0})")
    (segment,) = Path("hub_runs/r/journal").iterdir()
    segment.write_text("".join(segment.read_text().splitlines(keepends=True)[:-1]))
    assert sync().returncode == 0
    assert fakes.calls("r", "close") == [["finished"]]


@pytest.mark.parametrize("closed", [">&-", "<&- >&- 2>&-"])
def test_what_native_code_prints_to_a_closed_stream_harms_nothing(fakes, closed):
    Path("train.py").write_text(
        textwrap.dedent("""
            import ctypes, hub
            with hub.init(id="r", report_to="notebook") as run:
                for step in range(100):
                    run.log({"x": step}, step)
                    ctypes.CDLL(None).write(1, b"noise", 5)
                    ctypes.CDLL(None).write(2, b"noise", 5)
        """)
    )
    subprocess.run(["sh", "-c", f'"$0" train.py {closed}', sys.executable], check=True)
    assert journaled() == fakes.points("r") == points(100)


def test_without_a_thread_the_run_is_kept_and_says_why_it_waits(fakes):
    script = """
        import threading, hub
        def refuse(self):
            raise RuntimeError("can't start new thread")
        threading.Thread.start = refuse
        with hub.init(id="r", report_to="notebook") as run:
            run.log({"x": 0})
            assert not run.flush()
    """
    assert "can't start new thread" in run_python(script).stderr
    assert (sync().returncode, fakes.points("r")) == (0, points(1))


def test_a_deleted_working_folder_matters_only_to_relative_paths(fakes, tmp_path, monkeypatch):
    os.mkdir("gone")
    monkeypatch.chdir("gone")
    os.rmdir(tmp_path / "gone")
    with pytest.raises(hub.JournalError, match="working folder has been deleted"):
        hub.init()
    options = {"notebook": {"dir": str(tmp_path)}}
    with hub.init(id="r", dir=tmp_path / "runs", report_to="notebook", options=options) as run:
        log(run, range(3))
    assert fakes.points("r", dir=tmp_path) == points(3)


def test_flush_and_finish_return_while_the_disk_hangs(fakes, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: released.wait())
    try:
        with monkeypatch.context() as patch:
            patch.setattr("hub.journal.disk.sync_to_disk", lambda _: None)
            run = hub.init(id="r", report_to="notebook", finish_timeout=1)
        log(run, range(3))
        wait_until(lambda: run.flush(1))
        run.finish()
    finally:
        released.set()
    assert hub.read_run("r").status == "finished"
