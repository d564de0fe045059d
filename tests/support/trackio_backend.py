"""Reading Trackio's SQLite files back, with neither its SDK nor hub's plugin."""

import contextlib
import hashlib
import json
import sqlite3
from datetime import datetime
from pathlib import Path

from stored_runs import StoredRun, flat

PARITY_ENV = {"TRACKIO_DIR": "trackio_dir"}
OWN = {"_Username", "_Created", "_Group", "_Command", "_Code", "_Environment", "allow_val_change"}
"""What a config has besides params. The last is an argument that the built-ins pass by mistake."""
KINDS = {"markdown": "text", "html": "text"}


def select(database, query, *values):
    with contextlib.closing(sqlite3.connect(database, timeout=60)) as connection:
        return connection.execute(query, values).fetchall()


def stored_runs(folder):
    for database in sorted(Path(folder, PARITY_ENV["TRACKIO_DIR"]).glob("*.db")):
        query = "select run_id, run_name from metrics group by 1, 2 order by min(timestamp)"
        for id, name in select(database, query):
            run = StoredRun(database.stem, name)
            for (config,) in select(database, "select config from configs where run_id = ?", id):
                run.params = flat({k: v for k, v in json.loads(config).items() if k not in OWN})
            rows = select(database, "select step, metrics from metrics where run_id = ?", id)
            _add_rows(run, [(step, json.loads(values)) for step, values in rows])
            yield run


def _add_rows(run, rows):
    """Beside the rows of transformers' built-in, Trackio's own step only counts calls."""
    counts_calls = any("train/global_step" in row for _, row in rows)
    for own_step, row in rows:
        step = row.get("train/global_step") if counts_calls else own_step
        for key, value in row.items():
            if not isinstance(value, dict):
                run.series["scalar", key].append((step, float(value)))
                continue
            kind = value["_type"].removeprefix("trackio.")
            size = len(value["_value"]) if kind == "table" else None
            run.series[KINDS.get(kind, kind), key].append((step, size))


class Readers:
    """For `TrackerContract`, and for any test of what a folder holds."""

    folder = Path("store")

    def select(self, query, *values):
        return [row for each in self.folder.glob("*.db") for row in select(each, query, *values)]

    def values(self, run_id, key):
        rows = self.select("select step, metrics from metrics where run_id = ? order by id", run_id)
        return [(step, row[key]) for step, text in rows if key in (row := json.loads(text))]

    def files(self, run_id, key, kind):
        found = self.values(run_id, key)
        assert {value["_type"] for _, value in found} == {f"trackio.{kind}"}
        return [(step, self.file(value)) for step, value in found]

    def file(self, value):
        return (self.folder / "media" / value["file_path"]).read_bytes()

    def runs(self):
        """Each name and id, oldest first."""
        return self.select("select run_name, run_id from metrics group by 1, 2 order by min(id)")

    def read_metrics(self, run_id):
        points = {}
        query = "select step, metrics from metrics where run_id = ? order by step, id"
        for step, text in self.select(query, run_id):
            for key, value in json.loads(text).items():
                if not isinstance(value, dict):
                    points.setdefault(key, []).append((step, float(value)))
        return points

    def read_params(self, run_id):
        ((config,),) = self.select("select config from configs where run_id = ?", run_id)
        return json.loads(config)

    def read_times(self, run_id, key):
        rows = self.select("select timestamp, metrics from metrics where run_id = ?", run_id)
        stamps = [stamp for stamp, text in rows if key in json.loads(text)]
        return [datetime.fromisoformat(stamp).timestamp() for stamp in stamps]

    def read_text(self, run_id, key):
        return [(step, value["_value"]) for step, value in self.values(run_id, key)]

    def read_images(self, run_id, key):
        return self.files(run_id, key, "image")

    def read_audio(self, run_id, key):
        return self.files(run_id, key, "audio")

    def read_video(self, run_id, key):
        return self.files(run_id, key, "video")

    def read_html(self, run_id, key):
        return [(step, page.decode()) for step, page in self.files(run_id, key, "html")]

    def read_tables(self, run_id, key):
        return [row for _, value in self.values(run_id, key) for row in value["_value"]]

    def read_histograms(self, run_id, key):
        return [(step, sum(value["values"])) for step, value in self.values(run_id, key)]

    def read_artifact(self, run_id, name):
        ((manifest,),) = self.select(
            "select manifest from artifact_versions v join artifacts a on a.id = artifact_id"
            " where producer_run_id = ? and name = ?",
            run_id,
            name,
        )
        blobs = {path.name: path for path in self.folder.glob("artifacts/*/blobs/sha256/*/*")}
        return {each["path"]: blobs[each["digest"]].read_bytes() for each in json.loads(manifest)}

    def read_alerts(self, run_id):
        query = "select level, title, text from alerts where run_id = ? order by id"
        return [f"{level}: {title}: {text}" for level, title, text in self.select(query, run_id)]

    def read_system(self, run_id):
        series = {}
        for (text,) in self.select("select metrics from system_metrics where run_id = ?", run_id):
            for key, value in json.loads(text).items():
                series.setdefault(key, []).append(value)
        return series

    def read_console(self, run_id):
        pattern = f"media/*/*/console-*-{hashlib.sha256(run_id.encode()).hexdigest()}-*.log"
        return "".join(path.read_text("utf-8") for path in sorted(self.folder.glob(pattern)))

    def read_git(self, run_id):
        return self.read_params(run_id)["_Code"]["git_commit"]

    def read_versions(self, run_id):
        return json.dumps(self.read_params(run_id)["_Environment"])

    def read_diff(self, run_id):
        return self.read_text(run_id, "run/diff")[0][1]

    def read_traceback(self, run_id):
        return self.read_text(run_id, "run/traceback")[0][1]
