import contextlib
import sqlite3
from pathlib import Path

import pytest
from linked_folder import LinkedFolder

from hub.testing import TrackerContract

pytestmark = pytest.mark.usefixtures("shared_couriers")


class TestContract(LinkedFolder, TrackerContract):
    tracker = "mlflow"
    tolerance = 0
    after_courier_kill = "once"

    @pytest.fixture(autouse=True)
    def _store(self, mlflow_store):
        self.store = mlflow_store

    @contextlib.contextmanager
    def outage(self):
        with contextlib.closing(sqlite3.connect("mlflow.db")) as another_job:
            another_job.execute("BEGIN EXCLUSIVE")
            yield

    @contextlib.contextmanager
    def refusal(self):
        experiment = self.store.client.create_experiment("closed")
        self.store.client.delete_experiment(experiment)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MLFLOW_EXPERIMENT_NAME", "closed")
            yield
        self.store.client.restore_experiment(experiment)

    def read_metrics(self, run_id):
        series = self.store.metrics(run_id).items()
        return {key: points for key, points in series if not key.startswith("system/")}

    def read_params(self, run_id):
        return self.store.run(run_id).data.params

    def read_status(self, run_id):
        return self.store.status(run_id).lower()

    def read_times(self, run_id, key):
        points = self.store.client.get_metric_history(self.store.run(run_id).info.run_id, key)
        return [point.timestamp / 1000 for point in points]

    def read_text(self, run_id, key):
        return [(step, data.decode()) for step, data in self._by_step(run_id, f"text/{key}")]

    def read_images(self, run_id, key):
        return self.store.images(run_id, key)

    def read_tables(self, run_id, key):
        return self.store.table(run_id, key).to_dict("records")

    def read_audio(self, run_id, key):
        return self._by_step(run_id, f"audio/{key}", captions=True)

    def read_video(self, run_id, key):
        return self._by_step(run_id, f"video/{key}", captions=True)

    def read_html(self, run_id, key):
        return [(step, data.decode()) for step, data in self._by_step(run_id, f"html/{key}")]

    def read_artifact(self, run_id, name):
        return self.store.files(run_id, name)

    def read_system(self, run_id):
        series = self.store.metrics(run_id).items()
        return {k: [value for _, value in points] for k, points in series if "system/" in k}

    def read_console(self, run_id):
        return self._logs(run_id, "console")

    def read_git(self, run_id):
        return self.store.run(run_id).data.tags["mlflow.source.git.commit"]

    def read_diff(self, run_id):
        return self._logs(run_id, "diff")

    def read_versions(self, run_id):
        return self._logs(run_id, "requirements")

    def read_traceback(self, run_id):
        return self._logs(run_id, "traceback")

    def _by_step(self, run_id, path, *, captions=False):
        files = self.store.files(run_id, path).items()
        kept = [(name, data) for name, data in files if not (captions and name.endswith(".txt"))]
        return [(int(Path(name).stem), data) for name, data in kept]

    def _logs(self, run_id, name):
        files = sorted(self.store.files(run_id, "logs").items())
        return b"".join(data for path, data in files if path.startswith(name)).decode()
