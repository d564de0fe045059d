"""The first release wrote the folders `format_1*`. They never change, and must always be read."""

import json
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


@pytest.fixture
def held(fakes):
    """A run whose tracker rejected `poison` at step 2, failed to store the texts of steps 3 and 4
    and an artifact, took a text between those, and refused its key after step 5."""
    source = """
        from fake_trackers import Notebook, Options

        class Plugin(Notebook):
            @hub.hookimpl
            def hub_open(self, run, settings: Options, state):
                super().hub_open(run, settings)
                self.note("state", state)

            def note(self, *call, keys=()):
                super().note(*call)  # By now it takes poison.
    """
    fakes.add("ledger", source=source)
    shutil.copytree(Path(__file__).with_name("format_1_held"), Path("hub_runs/held-1"))


def hub_says(*arguments, exit_code=0):
    command = [sys.executable, "-m", "hub", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done.stdout


def sync(*arguments, exit_code=0):
    hub_says("sync", *arguments, exit_code=exit_code)


def backlog():
    ((tracker,),) = (run["trackers"] for run in json.loads(hub_says("ls", "--json")))
    return tracker["delivered"], bool(tracker["held"]), tracker["rejected"]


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


def test_a_sync_sends_what_was_held_back_or_never_tried_and_nothing_else(held, fakes):
    assert backlog() == (False, True, 1)
    for _ in range(2):
        sync(exit_code=1)  # The rejected item was only counted, so it cannot be found.
        texts = [(step, text) for _, step, text in fakes.calls("held-1", "text")]
        assert texts == [(3, "held"), (4, "held too"), (7, "never tried")]
        assert fakes.calls("held-1", "artifact") == [["net", {"w.txt": "1 2 3"}, [], {}]]
        assert fakes.calls("held-1", "metrics") == [[[[6, {"loss": 0.03125}]]]]
    assert fakes.calls("held-1", "params") == []
    assert fakes.calls("held-1", "state")[0] == [{"backend_id": "b-17"}]
    assert fakes.status("held-1") == "finished"
    assert backlog()[::2] == (False, 1)


def test_an_item_that_was_rejected_arrives_from_the_start(held, fakes):
    sync("held-1", "--from-start")
    assert fakes.points("held-1", "poison") == [(2, 1)]
    assert fakes.points("held-1", "loss") == [(step, 2 ** (1 - step)) for step in range(1, 7)]
    assert len(fakes.calls("held-1", "text")) == 5
    assert backlog() == (True, False, 0)


def test_what_was_held_back_or_rejected_can_be_given_up(held, fakes):
    sync("held-1", "--skip-held")
    assert fakes.calls("held-1", "text") == [["note", 7, "never tried"]]
    assert backlog() == (True, False, 0)
