"""Batches beside other kinds, and what a backend did not get: real couriers, and fake trackers."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hub

POINTS = [(step, step) for step in range(5)]
METRICS_ONLY = """
    import fake_trackers
    class Plugin(fake_trackers.Notebook):
        def __dir__(self):
            return [name for name in super().__dir__() if name != "hub_log_text"]
"""


def hub_command(*arguments, code=0):
    command = [sys.executable, "-m", "hub", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def listed():
    (tracker,) = json.loads(hub_command("ls", "--json"))[0]["trackers"]
    return tracker


@pytest.mark.parametrize(
    "beside",
    [
        lambda run, step: run.log({"phase": "train"}, step),
        lambda run, step: run.log_image("image", np.eye(2), step),
        lambda run, step: run.log_histogram("histogram", [step], step),
        lambda run, step: run.log_params({"step": step}),
    ],
    ids=["text", "image", "histogram", "params"],
)
def test_another_kind_at_every_step_leaves_batches_as_they_are(fakes, monkeypatch, beside):
    source = """
        import fake_trackers
        class Plugin(fake_trackers.Notebook):
            others = 0
            @hub.hookimpl
            def hub_log_text(self):
                self.others += 1
            @hub.hookimpl
            def hub_log_image(self):
                self.others += 1
            @hub.hookimpl
            def hub_log_histogram(self):
                self.others += 1
            @hub.hookimpl
            def hub_log_params(self):
                self.others += 1
            @hub.hookimpl
            def hub_flush(self):
                self.note("flush", self.others)
    """
    fakes.add("counting", source=source)
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with hub.init(id="r", report_to="counting") as run:
        for step in range(250):
            run.log({f"m{index}": step for index in range(10)}, step)
            beside(run, step)
    hub_command("sync")
    assert [len(batch) for (batch,) in fakes.calls("r", "metrics")] == [100, 100, 50]
    assert len(fakes.calls("r", "flush")) < 25
    assert fakes.calls("r", "flush")[-1] == [250]


def test_a_tracker_that_skips_by_offset_loses_nothing_to_batching(fakes):
    source = """
        import fake_trackers
        class Plugin(fake_trackers.Notebook):
            passed = {}
            def is_new(self, event):
                new = event.offset > self.passed.get(event.segment, 0)
                self.passed[event.segment] = max(event.offset, self.passed.get(event.segment, 0))
                return new
            @hub.hookimpl
            def hub_log_metrics(self, batch):
                super().hub_log_metrics([row for row in batch if self.is_new(row)])
            @hub.hookimpl
            def hub_log_text(self, text):
                if self.is_new(text):
                    super().hub_log_text(text)
            @hub.hookimpl
            def hub_flush(self):
                return self.passed
    """
    fakes.add("skipping", source=source)
    with hub.init(id="r", report_to="skipping") as run:
        for step in range(5):
            run.log({"x": step, "note": "hi"}, step)
        assert run.flush(90)
    assert (fakes.points("r"), len(fakes.calls("r", "text"))) == (POINTS, 5)


def test_a_kind_is_sent_once_the_plugin_has_its_hook(fakes):
    fakes.add("growing", source=METRICS_ONLY)
    with hub.init(id="r", report_to="growing") as run:
        for step in range(5):
            run.log({"x": step, "note": f"at {step}"}, step)
        assert run.flush(90)
    output = hub_command("sync")
    assert ("no place for text" in output, "->" in output) == (True, False)
    assert (listed()["delivered"], listed()["skipped"]) == (True, ["text"])
    fakes.add("growing", "fake_trackers:Notebook")
    hub_command("sync", "--dry-run", code=1)
    for _ in range(2):
        hub_command("sync")
    assert fakes.calls("r", "text") == [["note", step, f"at {step}"] for step in range(5)]
    assert (fakes.points("r"), listed()["skipped"]) == (POINTS, [])


def test_a_kind_from_a_newer_hub_is_owed_until_hub_knows_it(fakes, monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with hub.init(id="r", report_to="notebook") as run:
        for step in range(5):
            run.log({"x": step, "note": "hi"}, step)
    (segment,) = run.dir.glob("journal/*")
    journal = segment.read_text()
    segment.write_text(journal.replace('"text"', '"poem"'))
    for _ in range(2):
        assert "Upgrade hub-core" in hub_command("sync", code=1)
    assert (fakes.points("r"), fakes.status("r")) == (POINTS, "finished")
    # As after an upgrade to a hub that knows the kind.
    segment.write_text(journal)
    cursor = next(run.dir.rglob("cursor.json"))
    cursor.write_text(cursor.read_text().replace('"poem"', '"text"'))
    hub_command("sync")
    assert (fakes.points("r"), len(fakes.calls("r", "text"))) == (POINTS, 5)


def test_what_is_rejected_is_undelivered_until_a_sync_brings_it(fakes):
    source = """
        import os, fake_trackers
        class Plugin(fake_trackers.Notebook):
            def note(self, *call, keys=()):
                super().note(*call, keys=() if os.path.exists("relented") else keys)
    """
    fakes.add("picky", source=source)
    with hub.init(id="r", report_to="picky", config={"a": 1, "poison": 2}) as run:
        for step in range(5):
            run.log({"x": step, "poison": step}, step)
        assert not run.flush(90)
    assert not run.flush()
    assert "rejected 'poison'" in hub_command("sync", code=1)
    assert (listed()["delivered"], listed()["rejected"]) == (False, 6)
    Path("relented").touch()
    hub_command("sync")
    assert fakes.points("r") == fakes.points("r", "poison") == POINTS
    assert fakes.calls("r", "params") == [[{"a": 1}], [{"poison": 2}]]
    assert (listed()["delivered"], listed()["rejected"]) == (True, 0)
    assert run.flush()


def test_a_file_that_changed_is_undelivered_until_it_is_given_up(fakes, monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    Path("model").write_text("old")
    with hub.init(id="r", report_to="notebook") as run:
        run.log_artifact("model", copy=False)
    Path("model").write_text("newer")
    assert "changed after it was logged" in hub_command("sync", "--outside-files", code=1)
    hub_command("sync", "--skip-held")
    assert listed()["delivered"]
