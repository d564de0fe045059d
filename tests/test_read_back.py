import pytest

import hub
from hub.events import Console, Git, Traceback, Versions
from hub.plugins import captured_item, captured_text, with_logged_kinds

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


def test_a_table_that_reads_back_as_a_text_is_counted_and_told_from_a_text_of_its_key():
    with hub.init(report_to="none") as run:
        run.log_table("t", [[1], [2]], 1)
        run.log({"t": "words"}, 1)
    stored = [hub.Text(time=1, key="t", step=1, value=text) for text in ("head\n1\n2", "words")]
    table, text = with_logged_kinds(stored, run.info, heading=1)
    assert (table.kind, table.rows(), text) == ("table", 2, stored[1])
