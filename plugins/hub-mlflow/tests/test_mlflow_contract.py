import contextlib
import sqlite3
from pathlib import Path

import pytest

from hub.testing import TrackerContract


class TestContract(TrackerContract):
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
        return self.store.metrics(run_id)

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
        return self._by_step(run_id, f"images/{key}")

    def read_artifact(self, run_id, name):
        return self.store.files(run_id, name)

    def _by_step(self, run_id, path):
        return [
            (int(Path(name).stem), data) for name, data in self.store.files(run_id, path).items()
        ]
