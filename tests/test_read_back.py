import pytest

from hub.events import Console, Git, Traceback, Versions
from hub.plugins import captured_item, captured_text

FRAMES = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    g()\n'


@pytest.mark.parametrize(
    "event",
    [
        Console(time=1, stream="stderr", text="a\rb\n"),
        Git(time=1, commit="abc", remote="git@host:a: b", dirty=None),
        Versions(time=1, python="3.11.7", platform="Linux on x86", packages={"a": "1"}),
        Traceback(time=1, type="OSError", message="a: b\nc", text=f"{FRAMES}OSError: a: b\nc\n"),
        Traceback(time=1, type="Stop", message="", text=f"{FRAMES}Stop\n", rank=3),
    ],
)
def test_what_a_run_recorded_is_read_back_from_its_text(event):
    assert captured_item(*captured_text(event), 1) == event
