"""`format_1` was written by the first release. It never changes, and every release must read it."""

import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hub

LOSS = [(1, 1.0), (2, 0.5), (3, 0.125), (4, 0.0625)]


@pytest.fixture
def folder():
    return shutil.copytree(Path(__file__).with_name("format_1"), Path("hub_runs/format-1"))


def sync(*arguments):
    subprocess.run([sys.executable, "-m", "hub", "sync", *arguments], check=True)


def test_it_reads_whole(folder, warnings_of_hub):
    record = hub.read_run("format-1")
    about = (record.project, record.name, record.group, record.parent, record.tags, record.notes)
    assert about == ("digits", "基线", "sweep", "mother", ["small"], "Kept for good.")
    assert record.status == "killed"
    assert record.params == {"lr": 0.25, "net/sizes": [1, None], "clip": math.inf, "api_key": "***"}
    assert [point[:2] for point in record.history("loss")] == LOSS
    assert len(record.history("loss", abandoned=True)) == 5
    assert math.isnan(record.summary["nan"])
    assert (record.summary["down"], record.summary["from worker"]) == (-math.inf, 7)
    events = {type(event): event for event in record.events()}
    assert events[hub.Text].value == "héllo"
    assert (folder / events[hub.Image].path).read_bytes().startswith(b"\x89PNG")
    assert (sum(events[hub.Histogram].counts), events[hub.Histogram].max) == (3, 3)
    assert warnings_of_hub() == []


def test_a_sync_goes_on_from_its_cursor(folder, fakes):
    sync()
    assert fakes.points("format-1", "loss") == LOSS[2:]
    assert (fakes.calls("format-1", "rewind"), fakes.status("format-1")) == ([[2]], "killed")
    assert fakes.calls("format-1", "artifact") == [
        ["net", {"w.txt": "1 2 3"}, ["best"], {"acc": 0.5}]
    ]


def test_it_fills_a_new_tracker_and_can_be_resumed(folder, fakes):
    sync("--to", "other")
    with hub.init(id="format-1", resume=True, report_to="other") as run:
        run.log({"loss": 0})
    assert fakes.points("format-1", "loss", "other") == [*LOSS, (5, 0)]
    assert fakes.status("format-1", "other") == "finished"
