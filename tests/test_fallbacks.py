"""A tracker without a hook for a table or media gets a text or a file."""

from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import hub
from hub.journal.destinations import Destination
from hub.query.backlog import backlog_of


def log_all(run):
    run.log_table("small", [{"a": "x|y"}], 1)
    run.log_table("pictures", [{"a": PIL.Image.new("L", (1, 1))}], 1)
    run.log_table("long", [{"a": "x" * 30_000}], 1)
    for row in (1, 2):
        run.log_table("grown", [{"a": row}], 2, append=True)
    run.log_audio("voice", np.zeros(8), 3, sample_rate=8, caption="quiet")
    run.log_video("clip", b"GIF89a", 4)
    run.log_html("page", "<b>hi</b>", 5)


@pytest.mark.parametrize("inline", [False, True])
def test_a_tracker_with_texts_and_files_gets_every_kind(fakes, inline, warnings_of_hub):
    with hub.init(report_to="notebook", options={"notebook": {"inline": inline}}) as run:
        log_all(run)
    small, first, second = fakes.calls(run.id, "text")
    assert small == ["small", 1, "| a |\n| --- |\n| x\\|y |"]
    assert [(key[:19], step, text[-3]) for key, step, text in (first, second)] == [
        ("grown/step-00000002", 2, "1"),
        ("grown/step-00000002", 2, "2"),
    ]
    assert first[0] != second[0]
    files = {
        name: (*each.values(), about) for name, each, _, about in fakes.calls(run.id, "artifact")
    }
    assert "<img src=" in files.pop("pictures/step-00000001.html")[0]
    assert "x" * 30_000 in files.pop("long/step-00000001.html")[0]
    assert files.pop("voice/step-00000003.wav")[1] == {
        "key": "voice",
        "step": 3,
        "caption": "quiet",
    }
    assert {name: data for name, (data, _) in files.items()} == {
        "clip/step-00000004.gif": "GIF89a",
        "page/step-00000005.html": "<b>hi</b>",
    }
    assert warnings_of_hub() == []


SKIPS_REPEATS = """
    class Plugin:
        offsets = {}

        @hub.hookimpl
        def hub_log_text(self, text):
            if text.offset > self.offsets.get(text.segment, 0):
                self.offsets[text.segment] = text.offset
                open("keys", "a").write(text.key.partition("/")[0] + " ")

        @hub.hookimpl
        def hub_flush(self):
            return self.offsets
"""


def test_a_tracker_with_texts_alone_that_skips_by_offset_gets_tables_and_pages(fakes):
    fakes.add("texts", source=SKIPS_REPEATS)
    with hub.init(report_to="texts") as run:
        log_all(run)
        run.log_text("note", "hi")
        assert run.flush(90)
    keys = ["small", "pictures", "long", "grown", "grown", "page", "note"]
    assert Path("keys").read_text().split() == keys
    (destination,) = Destination.all(hub.read_run(run.id).folder)
    assert backlog_of(destination).skipped == ["audio", "video"]


def test_a_damaged_table_is_held_back_alone(fakes, warnings_of_hub):
    fakes.fault("down at open")
    with hub.init(report_to="notebook") as run:
        run.log_table("bad", [[1]])
        next(run.dir.glob("files/*")).write_text("{")
        run.log_table("good", [[1]])
        fakes.fault(None)
    assert [key for key, *_ in fakes.calls(run.id, "text")] == ["good"]
    assert any("is damaged" in warning for warning in warnings_of_hub())
