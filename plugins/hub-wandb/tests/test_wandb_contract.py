import contextlib
from pathlib import Path

import wandb_backend as backend
from wandb_server import KEY, Server

from hub.testing import TrackerContract


class TestContract(TrackerContract):
    tracker = "wandb"
    tolerance = 0
    after_courier_kill = "once"

    @contextlib.contextmanager
    def outage(self):
        service = backend.service()
        service.suspend()
        try:
            yield
        finally:
            service.resume()

    @contextlib.contextmanager
    def refusal(self):
        Path("wandb").write_text("a file, where the SDK's folder belongs")
        yield
        Path("wandb").unlink()

    def read_metrics(self, run_id):
        return backend.scalars(run_id)

    def read_params(self, run_id):
        return backend.config(run_id)

    def read_status(self, run_id):
        return backend.status(run_id)

    def read_times(self, run_id, key):
        return [row["_timestamp"] for row in backend.rows(run_id) if key in row]

    def read_text(self, run_id, key):
        return backend.texts(run_id, key)

    def read_images(self, run_id, key):
        return [(step, image["data"]) for step, image in backend.media(run_id, key)]

    def read_tables(self, run_id, key):
        return [row for piece in backend.tables(run_id, key) for row in piece]

    def read_audio(self, run_id, key):
        return self.read_images(run_id, key)

    def read_video(self, run_id, key):
        return self.read_images(run_id, key)

    def read_html(self, run_id, key):
        return [(step, page.decode()) for step, page in self.read_images(run_id, key)]

    def read_alerts(self, run_id):
        return [f"{each['title']} {each['text']}" for each in self.server.alerts]

    def test_an_alert_arrives_once_and_only_from_a_live_run(self, monkeypatch):
        """Offline there is nobody to tell, and `wandb sync` must not find one."""
        with self.start() as run:
            run.alert("Offline")
        assert backend.records(run.id, "alert") == []
        with Server() as self.server:
            monkeypatch.setenv("WANDB_BASE_URL", self.server.url)
            monkeypatch.setenv("WANDB_API_KEY", KEY)
            monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "1")
            monkeypatch.delenv("WANDB_MODE")
            super().test_an_alert_arrives_once_and_only_from_a_live_run()

    def read_system(self, run_id):
        return backend.system(run_id)

    def read_console(self, run_id):
        return backend.console(run_id)

    def read_traceback(self, run_id):
        return backend.console(run_id)

    def read_git(self, run_id):
        return backend.records(run_id, "run")[-1].git.commit

    def read_diff(self, run_id):
        return backend.saved(run_id, "diff.patch").decode()

    def read_versions(self, run_id):
        return backend.saved(run_id, "requirements.txt").decode()

    def read_histograms(self, run_id, key):
        return [(step, sum(each["values"])) for step, each in backend.media(run_id, key)]

    def read_artifact(self, run_id, name):
        (artifact,) = [each for each in backend.artifacts(run_id) if each.name == name]
        return backend.contents(artifact)
