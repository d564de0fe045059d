"""Real MLflow stores and servers, and reading runs back from them."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import ViewType

from hub.plugins import file_name
from hub.testing import wait_until


def create_database(path):
    script = "import sys, mlflow; mlflow.MlflowClient(sys.argv[1]).search_experiments()"
    command = [sys.executable, "-c", script, f"sqlite:///{path}"]
    subprocess.run(command, cwd=path.parent, check=True, capture_output=True)
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Store:
    """Methods take hub's run id."""

    def __init__(self, uri):
        self.uri = uri
        self.client = MlflowClient(uri)

    def runs(self, hub_id=None):
        experiments = [e.experiment_id for e in self.client.search_experiments(ViewType.ALL)]
        query = "" if hub_id is None else f"tags.`hub.run_id` = '{file_name(hub_id)}'"
        return list(self.client.search_runs(experiments, query, ViewType.ALL))

    def run(self, hub_id):
        (run,) = self.runs(hub_id)
        return run

    def status(self, hub_id):
        """MLflow's word, or None while there is no such run."""
        return self.run(hub_id).info.status if self.runs(hub_id) else None

    def history(self, hub_id, key):
        return self._history(self.run(hub_id), key)

    def metrics(self, hub_id):
        run = self.run(hub_id)
        return {key: self._history(run, key) for key in run.data.metrics}

    def files(self, hub_id, path=""):
        """The artifacts under a path, by their paths within it."""
        with tempfile.TemporaryDirectory() as scratch:
            top = Path(self.client.download_artifacts(self.run(hub_id).info.run_id, path, scratch))
            found = [file for file in top.rglob("*") if file.is_file()]
            return {file.relative_to(top).as_posix(): file.read_bytes() for file in found}

    def images(self, hub_id, key):
        """A key's steps and files, as MLflow's image charts find them."""
        assert self.run(hub_id).data.tags["mlflow.loggedImages"] == "True"
        found, files = [], self.files(hub_id, "images")
        for name, data in files.items():
            if name.endswith(".png") and "/" not in name:
                own, _, step, *_ = name.split("+")
                assert files[name.replace(".png", "+compressed.webp")][8:12] == b"WEBP"
                found += [(int(step), data)] * (own.replace("~", "/") == key)
        return sorted(found)

    def table(self, hub_id, key):
        """As MLflow's own `load_table` reads it."""
        info = self.run(hub_id).info
        return self.client.load_table(info.experiment_id, f"tables/{key}.json", [info.run_id])

    def _history(self, run, key):
        return sorted(
            (m.step, m.value) for m in self.client.get_metric_history(run.info.run_id, key)
        )


class Server(Store):
    """`mlflow server` on the database in a folder. It can be stopped and started again."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        super().__init__(f"http://127.0.0.1:{self.port}")

    def start(self):
        command = [
            sys.executable,
            "-m",
            "mlflow",
            "server",
            "--workers",
            "1",
            "--host",
            "127.0.0.1",
        ]
        command += ["--port", str(self.port), "--backend-store-uri", "sqlite:///mlflow.db"]
        with open(self.folder / "server.log", "ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(self._answers, timeout=240)
        return self

    def stop(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "server.log").read_text()
        try:
            return urllib.request.urlopen(f"{self.uri}/health", timeout=5).status == 200
        except OSError:
            return False
