"""Tables, media and system use in a real store. The hooks are called here, as a courier would."""

import io
import itertools
import json
import math
from pathlib import Path

import pytest
from mlflow import Image as MlflowImage
from mlflow import MlflowClient
from PIL import Image

import hub
from hub.journal.tables import encode_table
from hub.plugins import CellImage, Rows
from hub_mlflow import MlflowTracker, captured
from hub_mlflow.settings import Settings
from hub_mlflow.tables import with_table

times = (1e9 + tick / 1000 for tick in itertools.count())


@pytest.fixture
def open_tracker(mlflow_store):
    def open_tracker(id="r", state=None, **settings):
        with hub.init(id=id, resume=True, report_to="none") as run:
            pass
        tracker = MlflowTracker()
        settings = Settings(tracking_uri=mlflow_store.uri, experiment_id="0", **settings)
        tracker.hub_open(run.info, settings, {} if state is None else state)
        return tracker

    return open_tracker


@pytest.fixture
def uploads(monkeypatch):
    """The size of each."""
    sizes, upload = [], MlflowClient.log_artifact

    def counted(client, run_id, path, folder):
        sizes.append(Path(path).stat().st_size)
        upload(client, run_id, path, folder)

    monkeypatch.setattr(MlflowClient, "log_artifact", counted)
    return sizes


def log_table(tracker, step, rows, *, append=True, time=None):
    Path("table").write_bytes(encode_table(Rows([*rows[0]], [[*row.values()] for row in rows])))
    fields = {"key": "t", "path": "table", "rows": len(rows), "append": append}
    tracker.hub_log_table(hub.Table(time=time or next(times), step=step, **fields), Path("table"))


def picture(format, frames=1):
    first, *rest = (Image.new("RGB", (300, 1), (90 * n, 0, 0)) for n in range(frames))
    first.save(
        file := io.BytesIO(), format, **{"save_all": True, "append_images": rest} if rest else {}
    )
    return file.getvalue()


def test_ten_times_the_appends_upload_about_ten_times_as_much(open_tracker, mlflow_store, uploads):
    totals = []
    for count in (100, 1_000):
        tracker = open_tracker(str(count))
        for step in range(count):
            log_table(tracker, step, [{"n": step, "text": "word " * 50}])
        assert len(mlflow_store.table(str(count), "t")) >= count / 2
        tracker.hub_close("finished", 2e9)
        assert mlflow_store.table(str(count), "t")["n"].tolist() == [*range(count)]
        totals.append((len(uploads), sum(uploads)))
        uploads.clear()
    assert all(many <= 12 * few for few, many in zip(*totals, strict=True))


@pytest.mark.parametrize("keeps_state", [True, False])
def test_a_table_grows_across_couriers_without_repeats(open_tracker, mlflow_store, keeps_state):
    first = open_tracker(state=(state := {}))
    log_table(first, 0, [{"a": "replaced"}])
    log_table(first, 1, [{"a": "x"}], append=False)
    log_table(first, 2, [{"a": "y", "b": math.inf}], time=(repeated := next(times)))
    second = open_tracker(state=json.loads(json.dumps(state)) if keeps_state else None)
    log_table(second, 2, [{"a": "y", "b": math.inf}], time=repeated)
    log_table(second, 2, [{"b": math.nan}])
    second.hub_close("finished", 2e9)
    assert json.loads(mlflow_store.files("r", "tables")["t.json"]) == {
        "columns": ["step", "a", "b"],
        "data": [[1, "x", None], [2, "y", "inf"], [2, None, None]],
    }


def test_where_no_path_is_written_twice_the_whole_table_comes_at_the_end(open_tracker, uploads):
    tracker = open_tracker(azure=True)
    for step in range(4):
        log_table(tracker, step, [{"n": step}])
    tracker.hub_close("finished", 2e9)
    assert len(uploads) == 4 + 1


def test_image_cells_are_as_mlflows_own(open_tracker, mlflow_store):
    log_table(open_tracker(), 0, [{"seen": CellImage(picture("JPEG"), ".jpg")}], append=False)
    id = mlflow_store.run("r").info.run_id
    mlflow_store.client.log_table(id, {"seen": [Image.new("L", (2, 2))]}, "own.json")
    files = mlflow_store.files("r")
    ours, own = (json.loads(files[name])["data"][0][0] for name in ("tables/t.json", "own.json"))
    assert (ours.keys(), ours["type"]) == (own.keys(), own["type"])
    kinds = [Image.open(io.BytesIO(files[path])).format for path in [*ours.values()][1:]]
    assert kinds == ["PNG", "WEBP"]


def test_the_list_of_tables_keeps_the_scripts_and_leaves_it_room():
    listed = json.dumps([{"path": "own.json", "type": "table"}])
    for step in range(200):
        listed = with_table(listed, f"tables/t/step-{step}-1.json", 1_000)
    paths = [entry["path"] for entry in json.loads(listed)]
    assert (paths[0], paths[-1]) == ("own.json", "tables/t/step-199-1.json")
    assert len(listed) <= 500


def test_any_image_shows_by_its_key_and_step_with_its_caption(open_tracker, mlflow_store):
    tracker, file = open_tracker(), Path("image")
    for number, data in enumerate([picture("JPEG"), picture("GIF", frames=2)]):
        file.write_bytes(data)
        image = hub.Image(time=1e9, step=5, key="a/b", path=str(number), caption=f"no. {number}")
        tracker.hub_log_image(image, file)
    shown = [mlflow_store.images("r", key) for key in ("a/b", "a/b/2")]
    opened = [(step, Image.open(io.BytesIO(data))) for ((step, data),) in shown]
    assert [(step, i.format, i.n_frames) for step, i in opened] == [(5, "PNG", 1), (5, "PNG", 2)]
    captions = {data for name, data in mlflow_store.files("r").items() if name.endswith(".txt")}
    assert captions == {b"no. 0", b"no. 1"}
    for key in ("a+step+1", "世" * 300):
        tracker.hub_log_image(hub.Image(time=1e9, step=6, key=key, path="p"), file)
    names = [name for name in mlflow_store.files("r", "images") if name.endswith(".png")]
    assert sorted(name.split("+")[2] for name in names) == ["5", "5", "6", "6"]
    file.write_bytes(b"cut off")
    with pytest.raises(hub.RejectError, match="cannot be read"):
        tracker.hub_log_image(image, file)


def test_log_takes_mlflows_image():
    with hub.init(report_to="none") as run:
        run.log({"seen": MlflowImage(Image.new("L", (3, 2)))})
    (event,) = [e for e, _ in hub.read_run(run.id).folder.events() if isinstance(e, hub.Image)]
    assert Image.open(run.dir / event.path).size == (3, 2)


def test_the_console_is_whole_and_no_upload_grows_with_it(open_tracker, mlflow_store, uploads):
    tracker, lines = open_tracker(), [f"{number:>9999}\n" for number in range(30)]
    for offset, line in enumerate(lines):
        tracker.hub_log_console(hub.Console(time=1e9, offset=offset, stream="stdout", text=line))
    stored = sorted(mlflow_store.files("r", "logs").items())
    assert b"".join(data for _, data in stored).decode() == "".join(lines)
    assert max(uploads) <= captured.CONSOLE_FILE_BYTES


def test_system_use_has_mlflows_names_and_units():
    totals, values = {}, {"network/sent_mib_per_s": 1, "gpu/1/memory_gib": 1, "gpu/1/celsius": 70}
    values["rank_8/cpu/percent"] = 50
    for time in (1e9, 1e9 + 10):
        metrics = captured.system_metrics(hub.System(time=time, values=values), totals, None)
    assert metrics == {
        "system/network_transmit_megabytes": 10.486,
        "system/gpu_1_memory_usage_megabytes": 1073.742,
        "system/gpu_1_celsius": 70,
        "system/rank_8/cpu_utilization_percentage": 50,
    }


def test_a_run_that_mlflow_monitors_gets_no_second_set_of_samples(open_tracker, mlflow_store):
    open_tracker(monitored=True).hub_log_system(hub.System(time=1e9, values={"cpu/percent": 1}))
    assert mlflow_store.metrics("r") == {}
