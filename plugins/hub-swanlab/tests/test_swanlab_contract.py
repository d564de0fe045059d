import contextlib
import json
from pathlib import Path

import swanlab_backend
from linked_folder import LinkedFolder

from hub.testing import TrackerContract
from hub_swanlab.settings import run_id as swanlab_id


def stored(run_id):
    return swanlab_backend.runs()[swanlab_id(run_id)]


class TestContract(LinkedFolder, TrackerContract):
    tracker = "swanlab"
    tolerance = 0
    after_courier_kill = "at least once"

    def options(self):
        return {"mode": "offline"}

    @contextlib.contextmanager
    def refusal(self):
        Path("swanlog").write_text("a file, where the SDK's folder belongs")
        yield
        Path("swanlog").unlink()

    def read_metrics(self, run_id):
        return stored(run_id).scalars()

    def read_params(self, run_id):
        return stored(run_id).config

    def read_status(self, run_id):
        return stored(run_id).status

    def read_times(self, run_id, key):
        points = (each for each in stored(run_id).of("scalar") if each.key == key)
        return [each.timestamp.ToMicroseconds() / 1e6 for each in points]

    def read_text(self, run_id, key):
        return [(step, data.decode()) for step, data in stored(run_id).media()["text", key]]

    def read_images(self, run_id, key):
        return stored(run_id).media()["image", key]

    def read_tables(self, run_id, key):
        media = stored(run_id).media()
        tables = media["echarts", key] + media["echarts", f"{key} (2)"]
        return [row for _, data in tables for row in json.loads(data)["rowData"]]

    def read_audio(self, run_id, key):
        return stored(run_id).media()["audio", key]

    def read_video(self, run_id, key):
        return stored(run_id).media()["video", key]

    def read_html(self, run_id, key):
        return [(step, data.decode()) for step, data in stored(run_id).media()["html", key]]

    def read_histograms(self, run_id, key):
        found = (each for each in stored(run_id).of("histogram") if each.key == key)
        return [(each.step, sum(each.value.values)) for each in found]

    def read_artifact(self, run_id, name):
        saved = stored(run_id).saved()
        return {path.removeprefix(f"artifacts/{name}/"): data for path, data in saved.items()}

    def read_system(self, run_id):
        series = stored(run_id).scalars(system=True)
        return {key: [value for _, value in points] for key, points in series.items()}

    def read_console(self, run_id):
        return stored(run_id).console

    def read_traceback(self, run_id):
        return stored(run_id).console

    def read_git(self, run_id):
        return json.loads(stored(run_id).file("swanlab-metadata.json"))["git"]["commit"]

    def read_diff(self, run_id):
        return stored(run_id).saved()["diff.patch"].decode()

    def read_versions(self, run_id):
        return stored(run_id).file("requirements.txt")
