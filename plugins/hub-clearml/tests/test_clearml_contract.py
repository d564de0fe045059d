"""The conformance kit: all of it on offline sessions, and a run's life on a server's stand-in."""

import contextlib
import html

import clearml_backend
import pytest
from linked_folder import LinkedFolder

from hub.testing import TrackerContract

STATUSES = {"in_progress": "running", "completed": "finished", "stopped": "killed"}


class ReadsTasks:
    tracker = "clearml"
    keeps_non_finite = False

    def task(self, run_id):
        (task,) = [each for each in self.tasks() if each.fields["runtime"]["hub_run_id"] == run_id]
        return task

    def read_metrics(self, run_id):
        return self.task(run_id).scalars()

    def read_params(self, run_id):
        return self.task(run_id).params()

    def read_status(self, run_id):
        return STATUSES.get(status := self.task(run_id).fields["status"], status)

    def read_times(self, run_id, key):
        return [time / 1000 for _, time in self.task(run_id).scalars("timestamp")[key]]


class TestOffline(ReadsTasks, LinkedFolder, TrackerContract):
    after_courier_kill = "at least once"

    @pytest.fixture(autouse=True)
    def _offline(self, monkeypatch, tmp_path):
        self.folder = tmp_path
        monkeypatch.setenv("CLEARML_OFFLINE_MODE", "1")
        monkeypatch.setenv("CLEARML_CACHE_DIR", str(tmp_path / "clearml_cache"))

    def tasks(self):
        return clearml_backend.sessions(self.folder)

    def read_text(self, run_id, key):
        return [(step, data.decode()) for step, data in self.task(run_id).samples(key)]

    def read_html(self, run_id, key):
        return self.read_text(run_id, key)

    def read_images(self, run_id, key):
        return self.task(run_id).samples(key)

    def read_audio(self, run_id, key):
        return self.task(run_id).samples(key)

    def read_video(self, run_id, key):
        return self.task(run_id).samples(key)

    def read_tables(self, run_id, key):
        return [
            {
                name: html.unescape(str(cell))
                for (name,), cell in zip(table["header"]["values"], row, strict=True)
            }
            for _, table in self.task(run_id).plots(key)
            for row in zip(*table["cells"]["values"], strict=True)
        ]

    def read_histograms(self, run_id, key):
        return [(step, sum(bars["y"])) for step, bars in self.task(run_id).plots(key)]

    def read_artifact(self, run_id, name):
        return (task := self.task(run_id)).unzip(task.artifacts()[name]["uri"])

    def read_alerts(self, run_id):
        lines = (event.get("msg", "") for event in self.task(run_id).events)
        return [line for line in lines if line.startswith("Alert: ")]

    def read_system(self, run_id):
        series = self.read_metrics(run_id).items()
        return {k: [v for _, v in points] for k, points in series if k.startswith(":monitor:")}

    def read_console(self, run_id):
        return self.task(run_id).console()

    def read_traceback(self, run_id):
        return self.task(run_id).console()

    def read_git(self, run_id):
        return self.task(run_id).fields["script"]["version_num"]

    def read_diff(self, run_id):
        return self.task(run_id).fields["script"]["diff"]

    def read_versions(self, run_id):
        return self.task(run_id).fields["script"]["requirements"]["pip"]


class TestOnline(ReadsTasks, TrackerContract):
    after_courier_kill = "once"
    hides_abandoned = True  # Those that the new attempt logs again, which are the kit's.

    @pytest.fixture(autouse=True)
    def _online(self, monkeypatch):
        with contextlib.closing(clearml_backend.Server()) as self.server:
            for name, value in self.server.env.items():
                monkeypatch.setenv(name, value)
            yield

    def tasks(self):
        return self.server.tasks()

    def outage(self):
        return self.server.answering(503)

    def refusal(self):
        return self.server.answering(401)

    # Both ways share the translation of keys and values, which the offline tests cover.
    test_every_kind_of_number_arrives_beside_values_that_cannot = None
    test_non_finite_values_harm_no_neighbour = None
    test_no_point_is_dropped_for_its_step = None
    test_a_wide_row_and_a_long_run_arrive_whole = None
    test_a_later_sync_keeps_the_original_times = None
