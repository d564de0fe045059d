"""Faults for the trackers that write local files."""

import contextlib
import resource
from pathlib import Path

import psutil

from hub.testing import wait_until


def courier(tracker):
    """The one that this test started: it alone works in the test's folder."""

    def find():
        for process in psutil.process_iter(["cmdline", "cwd"]):
            ours = process.info["cwd"] == str(Path.cwd())
            if ours and f"hub-courier:{tracker}" in (process.info["cmdline"] or ()):
                return process
        return None

    return wait_until(find)


@contextlib.contextmanager
def full_disk(tracker, file_size=1):
    """The tracker's courier can make no file larger than this."""
    writer = courier(tracker)
    unlimited = writer.rlimit(resource.RLIMIT_FSIZE)
    writer.rlimit(resource.RLIMIT_FSIZE, (file_size, unlimited[1]))
    try:
        yield
    finally:
        writer.rlimit(resource.RLIMIT_FSIZE, unlimited)


@contextlib.contextmanager
def cursor_lost(run, tracker):
    """The courier writes what is logged in here, and is killed before it saves its cursor."""
    assert run.flush(120)
    (cursor,) = run.dir.glob(f"delivery/{tracker}-*/cursor.json")
    earlier = cursor.read_bytes()
    yield
    assert run.flush(120)
    victim = courier(tracker)
    victim.suspend()
    cursor.write_bytes(earlier)
    victim.kill()


class FileFaults:
    """The optional parts of `TrackerContract`, for a tracker that writes under `folder`."""

    folder = "runs"
    after_courier_kill = "once"

    def outage(self):
        return full_disk(self.tracker)

    @contextlib.contextmanager
    def refusal(self):
        Path(self.folder).write_text("a file, which not even root can write into")
        yield
        Path(self.folder).unlink()
