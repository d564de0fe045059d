"""What W&B, MLflow, TensorBoard and VisualDL hold under a folder, read without hub's plugins."""

import contextlib
import json
import re
import sqlite3
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

WANDB_AXES = ("hub/step", "train/global_step", "trainer/global_step")
WANDB_KINDS = {
    "audio-file": "audio",
    "html-file": "text",
    "image-file": "image",
    "images/separated": "image",
    "incremental-table-file": "table",
    "table-file": "table",
    "video-file": "video",
}


@dataclass
class StoredRun:
    place: str
    """The project, the experiment or the folder."""
    name: str | None = None
    status: str | None = None
    series: dict = field(default_factory=lambda: defaultdict(list))
    """For each `(kind, key)`, its `(step, value)` pairs. A table's value is its number of rows."""
    params: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)
    files: list = field(default_factory=list)
    """Paths within artifacts."""
    aliases: list = field(default_factory=list)

    def points(self, key, kind="scalar"):
        return sorted(self.series.get((kind, key), ()), key=lambda point: point[0] or 0)

    def steps(self, key, kind="scalar"):
        return [step for step, _ in self.points(key, kind)]

    def count(self, kind):
        return sum(len(points) for (its, _), points in self.series.items() if its == kind)


def read(folder, readers=None):
    """For each backend, its runs, oldest first. `readers` are for other backends than these."""
    readers = readers or {
        "wandb": _wandb,
        "mlflow": _mlflow,
        "tensorboard": _tensorboard,
        "visualdl": _visualdl,
    }
    return {backend: list(reader(Path(folder))) for backend, reader in readers.items()}


def flat(mapping, prefix=""):
    found = {}
    for key, value in mapping.items():
        nested = isinstance(value, dict) and value
        found |= flat(value, f"{prefix}{key}/") if nested else {f"{prefix}{key}": value}
    return found


def _wandb(folder):
    import wandb_backend

    by_id = defaultdict(list)
    for path in sorted(folder.rglob("offline-run-*/run-*.wandb"), key=lambda p: p.parent.name):
        by_id[path.name] += wandb_backend.read(path)
    started = [records for records in by_id.values() if any(r.HasField("run") for r in records)]
    for records in sorted(started, key=_wandb_start):
        run, rows, axes = StoredRun(""), [], {}
        for record in records:
            if record.HasField("run"):
                run.place, run.name = record.run.project, record.run.display_name or None
                run.tags |= dict.fromkeys(record.run.tags, True)
                run.tags |= {"group": record.run.run_group} if record.run.run_group else {}
            elif record.HasField("history"):
                rows.append(_wandb_values(record.history.item))
            elif record.HasField("metric") and record.metric.step_metric:
                axes[record.metric.name or record.metric.glob_name] = record.metric.step_metric
            elif record.HasField("exit") and not record.exit.not_complete:
                run.status = "failed" if record.exit.exit_code else "finished"
            elif record.HasField("artifact") and record.artifact.type != "run_table":
                run.files += [entry.path for entry in record.artifact.manifest.contents]
                run.aliases += record.artifact.aliases
            run.params |= flat(_wandb_values([*record.run.config.update, *record.config.update]))
            run.summary |= _wandb_values(record.summary.update)
        run.params = {key: value for key, value in run.params.items() if key[:6] != "_wandb"}
        run.summary = {key: value for key, value in run.summary.items() if key[0] != "_"}
        _add_wandb_rows(run, rows, axes)
        yield run


def _wandb_start(records):
    return next(r.run.start_time.ToNanoseconds() for r in records if r.HasField("run"))


def _wandb_values(items):
    found = {}
    for item in items:
        *parents, last = item.nested_key or [item.key]
        node = found
        for parent in parents:
            node = node.setdefault(parent, {})
        node[last] = json.loads(item.value_json)
    return found


def _add_wandb_rows(run, rows, axes):
    """Beside a trainer's rows, W&B's own step only counts calls, and is not compared.

    Where hub has only added keys to the script's run, each has the step that its chart shows.
    """
    has_axis = any(axis in row for row in rows for axis in WANDB_AXES)
    has_added_keys = "hub/step" in axes.values() and "*" not in axes
    for row in rows:
        own = row.get("hub/wandb_step") if has_axis else row.get("_step")
        step = next((row[axis] for axis in WANDB_AXES if axis in row), own)
        for key, value in row.items():
            if key in WANDB_AXES or key == "hub/wandb_step" or key[0] == "_":
                continue
            if has_added_keys:
                axis = axes.get(key) or axes.get(f"{key}.*", "")
                if not axis and isinstance(value, dict) and "hub/wandb_step" in row:
                    axis = "hub/wandb_step"  # A custom chart's table is drawn over no steps.
                step = row.get(axis if axis.startswith("hub/") else "_step")
            if isinstance(value, dict) and "_type" in value:
                kind = WANDB_KINDS.get(value["_type"], value["_type"])
                run.series[kind, key] += [(step, value.get("nrows"))] * value.get("count", 1)
                continue
            for name, each in flat({key: value}).items():
                is_number = isinstance(each, int | float)
                point = (step, each if is_number else None)
                run.series["scalar" if is_number else "text", name].append(point)


def _mlflow(folder):
    for path in sorted(folder.rglob("mlflow.db")):
        with contextlib.closing(sqlite3.connect(path)) as database:
            runs = database.execute(
                "select run_uuid, e.name, r.name, status, artifact_uri from runs r"
                " join experiments e using (experiment_id) order by start_time,"
                " (select group_concat(value) from params where run_uuid = r.run_uuid)"
            )
            yield from [_mlflow_run(database, *row) for row in runs.fetchall()]


def _mlflow_run(database, id, experiment, name, status, artifacts):
    def select(query):
        return database.execute(query, [id]).fetchall()

    made_up = re.fullmatch(r"[a-z]+-[a-z]+-\d+", name)
    run = StoredRun(experiment, None if made_up else name, status.lower())
    run.params = dict(select("select key, value from params where run_uuid = ?"))
    run.tags = dict(select("select key, value from tags where run_uuid = ?"))
    for key, step, value, is_nan in select(
        "select key, step, value, is_nan from metrics where run_uuid = ? order by timestamp"
    ):
        run.series["scalar", key].append((step, float("nan") if is_nan else value))
    models = select("select artifact_location from logged_models where source_run_id = ?")
    for uri in (artifacts, *(location for (location,) in models)):
        top = Path(uri.removeprefix("file://"))
        run.files += [str(file.relative_to(top)) for file in top.rglob("*") if file.is_file()]
    return run


def _folders(folder, pattern):
    """Each folder that has such files, with them. Both kinds of file have their time as a name."""
    found = defaultdict(list)
    for path in sorted(folder.rglob(pattern), key=lambda path: path.stat().st_mtime_ns):
        if "wandb" not in path.relative_to(folder).parts:  # W&B keeps links to them.
            found[str(path.parent.relative_to(folder))].append(path)
    return found.items()


def _frames(path, before=0, after=0):
    """Records that have their length in front, and checksums of these sizes around them."""
    data, at = path.read_bytes(), 0
    while at + 8 <= len(data):
        start = at + 8 + before
        end = start + struct.unpack_from("<Q", data, at)[0]
        if (at := end + after) <= len(data):
            yield data[start:end]


def _tensorboard(folder):
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.plugins.hparams import metadata
    from tensorboard.util.tensor_util import make_ndarray

    kinds = {"scalars": "scalar", "images": "image", "histograms": "histogram"}
    fields = {"simple_value": "scalar", "histo": "histogram", "image": "image", "audio": "audio"}
    runs = []
    for place, paths in _folders(folder, "*tfevents*"):
        run, plugins = StoredRun(place), {}
        events = [Event.FromString(frame) for path in paths for frame in _frames(path, 4, 4)]
        for event, value in ((e, value) for e in events for value in e.summary.value):
            plugin = plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name)
            kind = fields.get(value.WhichOneof("value")) or kinds.get(plugin, plugin)
            if value.tag == metadata.SESSION_START_INFO_TAG:
                content = value.metadata.plugin_data.content
                given = metadata.parse_session_start_info_plugin_data(content).hparams
                run.params |= {k: getattr(v, v.WhichOneof("kind")) for k, v in given.items()}
            elif kind == "scalar":
                plain = value.HasField("simple_value")
                number = value.simple_value if plain else make_ndarray(value.tensor).item()
                run.series[kind, value.tag].append((event.step, number))
            elif kind != "hparams":
                run.series[kind, value.tag.removesuffix("/text_summary")].append((event.step, None))
        runs.append((min((event.wall_time for event in events), default=0), run))
    by_place = {run.place: run for _, run in sorted(runs, key=lambda pair: pair[0])}
    for place in list(by_place):  # `add_hparams` gives params a folder, named after the time.
        parent, _, name = place.rpartition("/")
        if re.fullmatch(r"\d{10}\.\d+", name) and parent in by_place and not by_place[place].series:
            by_place[parent].params |= by_place.pop(place).params
    return list(by_place.values())


def _visualdl(folder):
    for place, paths in _folders(folder, "*vdlrecords*"):
        from visualdl.proto.record_pb2 import Record

        run, shown = StoredRun(place), max(paths)  # VisualDL shows one file of a folder.
        for value in (v for frame in _frames(shown) for v in Record.FromString(frame).values):
            kind = value.WhichOneof("one_value")
            if kind == "hparam":
                for info in value.hparam.hparamInfos:
                    which = info.WhichOneof("type")
                    run.params[info.name] = which and getattr(info, which)
            elif kind == "value":
                run.series["scalar", value.tag].append((value.id, value.value))
            elif kind not in (None, "meta_data"):
                run.series[kind, value.tag].append((value.id, None))
        yield run
