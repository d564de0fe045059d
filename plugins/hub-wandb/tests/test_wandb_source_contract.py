from pathlib import Path

import wandb
import wandb_backend as backend

from hub.testing import SourceContract


class TestFiles(SourceContract):
    source = sdk = "wandb"
    keeps = (
        *("name", "project", "tags", "times", "params", "status", "text", "image"),
        *("histogram", "table", "audio", "video", "html", "artifact"),
    )

    def write_run(self, run):
        native = self._log(run, run.rows, name=run.name, tags=run.tags, config=run.params)
        for kind, logged in run.other.items():
            if kind == "artifact":
                native.log_artifact(logged.value, name=logged.key)
            else:
                row = {logged.key: _value(kind, logged.value), "_timestamp": run.rows[-1].time}
                native.log(row, step=logged.step)
        native.finish(int(run.status == "failed"))
        wandb.teardown()  # Its service writes its log a moment longer.

    def grow_run(self, run, rows):
        self._log(run, rows, resume="allow").finish()
        wandb.teardown()

    def cut_run(self, run):
        (path,) = backend.files(run.name, self.folder)
        data = path.read_bytes()
        path.write_bytes(data[: data.rindex(b"train/loss")])

    def tracker_options(self):
        return {"dir": self.folder}

    def delete_point(self, run_id, key, step):
        for path in backend.files(run_id, self.folder):
            records = backend.read(path)
            for items in (record.history.item for record in records):
                if backend.values(items).get("hub/step") == step:
                    for item in [item for item in items if item.nested_key == [key]]:
                        items.remove(item)
            backend.write(path, records)

    def _log(self, run, rows, **arguments):
        Path(self.folder).mkdir(exist_ok=True)
        native = wandb.init(id=run.name, project=run.project, dir=self.folder, **arguments)
        for row in rows:
            native.log(row.values | {"_timestamp": row.time}, step=row.step)
        return native


def _value(kind, value):
    if kind == "table":
        return wandb.Table(list(value[0]), [list(row.values()) for row in value])
    if kind == "video":
        return wandb.Video(value, format="gif")
    types = {"image": wandb.Image, "audio": wandb.Audio, "html": wandb.Html}
    return (types | {"text": str, "histogram": wandb.Histogram})[kind](value)
