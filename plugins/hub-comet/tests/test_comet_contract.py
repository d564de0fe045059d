"""The conformance kit. Archives are read back by the SDK's own uploader, which validates them."""

import contextlib
import json
from pathlib import Path

import pytest
from comet_backend import RefusalError, Server, refusal, rows, uploaded

from hub.delivery.pool import pool
from hub.testing import TrackerContract


class Readers:
    tracker = "comet"
    tolerance = 0

    def experiment(self, run_id):
        (found,) = [e for e in self.experiments().values() if e.others["hub/id"] == run_id]
        return found

    def read_metrics(self, run_id):
        return self.experiment(run_id).series()


class TestArchives(Readers, TrackerContract):
    def experiments(self):
        return uploaded()

    def read_params(self, run_id):
        return self.experiment(run_id).params

    def read_status(self, run_id):
        return self.experiment(run_id).others["hub/status"]

    def read_times(self, run_id, key):
        metrics = self.experiment(run_id).metrics
        return [each["timestamp"] / 1000 for each in metrics if each["metricName"] == key]

    def read_text(self, run_id, key):
        return self.experiment(run_id).texts(key)

    def read_images(self, run_id, key):
        return [(each.step, each.data) for each in self.experiment(run_id).files("image", key)]

    def read_tables(self, run_id, key):
        parts = self.experiment(run_id).files("dataframe", f"{key}.csv")
        parts.sort(key=lambda part: part.metadata["time"])
        return [row for part in parts for row in rows(part)]

    def read_audio(self, run_id, key):
        return [(each.step, each.data) for each in self.experiment(run_id).files("audio", key)]

    def read_video(self, run_id, key):
        return [(each.step, each.data) for each in self.experiment(run_id).files("video", key)]

    def read_html(self, run_id, key):
        return self.experiment(run_id).pages(key)

    def read_histograms(self, run_id, key):
        files = self.experiment(run_id).files("histogram3d", key)
        return [(f.step, sum(n for _, n in json.loads(f.data)["index_values"])) for f in files]

    def read_artifact(self, run_id, name):
        files = self.experiment(run_id).files("model-element")
        return {each.name: each.data for each in files if each.group == name}

    def read_alerts(self, run_id):
        return sorted(text for _, text in self.experiment(run_id).texts("alert"))

    def read_system(self, run_id):
        series = self.read_metrics(run_id).items()
        return {key: [value for _, value in points] for key, points in series if key[:4] == "sys."}

    def read_console(self, run_id):
        return "".join(text for _, text in self.experiment(run_id).output)

    def read_git(self, run_id):
        return self.experiment(run_id).git["parent"]

    def read_diff(self, run_id):
        return self.experiment(run_id).assets["patch"].data.decode()

    def read_versions(self, run_id):
        return "\n".join(self.experiment(run_id).packages)

    def read_traceback(self, run_id):
        return self.experiment(run_id).texts("run/traceback")[0][1]

    def test_only_a_whole_archive_confirms_so_a_killed_courier_loses_nothing(self):
        with self.start(finish_timeout=120) as run:
            run.log({"x": 1, "note": "a"}, 1)
            assert not run.flush(120)
            (draft,) = Path(".cometml-runs").iterdir()
            assert b"metric_msg" in (draft / "messages.json").read_bytes()
            for worker in pool.workers:
                worker.kill()
            run.log({"x": 2}, 2)
        self.assert_points(run.id, {"x": [(1, 1), (2, 2)]})
        assert self.read_text(run.id, "note") == [(1, "a")]
        assert [path.suffix for path in Path(".cometml-runs").iterdir()] == [".zip"]


class TestServer(Readers, TrackerContract):
    """Only what depends on the way: an archive and a server are given the same messages."""

    test_a_wide_row_and_a_long_run_arrive_whole = None
    test_everything_arrives_after_kill_9 = None
    test_offline_attempts_synced_twice_from_elsewhere_arrive_once = None
    test_every_kind_of_number_arrives_beside_values_that_cannot = None
    test_odd_keys_each_arrive_under_a_name_of_their_own = None
    test_non_finite_values_harm_no_neighbour = None
    test_no_point_is_dropped_for_its_step = None
    test_two_runs_stay_apart = None
    test_a_replay_loses_nothing_and_invents_nothing = None

    @pytest.fixture(autouse=True)
    def _server(self, monkeypatch):
        with Server() as self.server:
            for name, value in (self.server.env | {"COMET_START_ONLINE": "true"}).items():
                monkeypatch.setenv(name, value)
            yield

    def experiments(self):
        return self.server.experiments

    def outage(self):
        return self._failing(RefusalError(503, {"msg": "Down"}, {}))

    def refusal(self):
        return self._failing(refusal(90212, "Unknown key"))

    @contextlib.contextmanager
    def _failing(self, error):
        def fail(path, body):
            raise error

        usual, self.server.fault = self.server.fault, fail
        yield
        self.server.fault = usual
