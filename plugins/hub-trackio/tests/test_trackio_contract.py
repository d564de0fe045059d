"""The conformance kits, on the real SDK."""

import contextlib
import json
import sqlite3
from datetime import UTC, datetime
from pathlib import Path

from linked_folder import LinkedFolder
from trackio_backend import Readers

from hub.testing import SourceContract, TrackerContract


class TestTracker(Readers, LinkedFolder, TrackerContract):
    tracker = "trackio"
    tolerance = 1e-12
    after_courier_kill = "once"

    def options(self):
        return {"dir": str(self.folder)}

    @contextlib.contextmanager
    def outage(self):
        (database,) = self.folder.glob("*.db")
        with contextlib.closing(sqlite3.connect(database)) as other_writer:
            other_writer.execute("begin immediate")
            yield

    @contextlib.contextmanager
    def refusal(self):
        self.folder.write_text("no folder")
        yield
        self.folder.unlink()


class TestSource(SourceContract):
    source = sdk = "trackio"
    keeps = (
        *("name", "project", "times", "params", "text", "image", "histogram", "table"),
        *("audio", "video", "html", "artifact"),
    )

    def write_run(self, run):
        import trackio

        from hub_trackio.private import use_folder

        use_folder(Path(self.folder).absolute())
        native = trackio.Run(None, run.project, None, run.name, f"id-{run.name}")
        self.grow_run(run, run.rows)
        native._config_logged = True
        makers = {
            "text": trackio.Markdown,
            "image": trackio.Image,
            "histogram": trackio.Histogram,
            "table": lambda rows: trackio.Table(data=rows),
            "audio": trackio.Audio,
            "video": trackio.Video,
            "html": trackio.Html,
        }
        for kind, logged in run.other.items():
            if kind == "artifact":
                native.log_artifact(logged.value, logged.key)
            else:
                native.log({logged.key: makers[kind](logged.value)}, logged.step)
        native.finish()

    def grow_run(self, run, rows):
        """`log` takes no time."""
        import trackio

        trackio.SQLiteStorage.bulk_log(
            run.project,
            run.name,
            [row.values for row in rows],
            steps=[row.step for row in rows],
            timestamps=[datetime.fromtimestamp(row.time, UTC).isoformat() for row in rows],
            config=run.params,
            run_id=f"id-{run.name}",
        )

    def cut_run(self, run):
        query = "update metrics set metrics = substr(metrics, 1, 9) where run_name = ? and step = ?"
        self.change(query, run.name, run.rows[-1].step)

    def tracker_options(self):
        return {"dir": self.folder}

    def delete_point(self, run_id, key, step):
        query = "update metrics set metrics = json_remove(cast(metrics as text), ?) where step = ?"
        self.change(query, f"$.{json.dumps(key)}", step)

    def change(self, query, *values):
        (database,) = Path(self.folder).glob("*.db")
        with contextlib.closing(sqlite3.connect(database)) as connection, connection:
            connection.execute(query, values)
