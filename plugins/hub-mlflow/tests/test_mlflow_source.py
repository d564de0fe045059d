"""Importing from a database and from an `mlruns` folder, which MLflow's own SDK has filled."""

import contextlib
import math
import shutil
import sqlite3
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, LoggedModelOutput, Metric, Param
from PIL import Image

import hub
from hub.testing import SourceContract
from hub_mlflow.source import rows, sql

T = 1_700_000_000_000


def execute(database, script):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


def new_run(client, name, points=(), experiment="0", **tags):
    """Each point is a key, a value, a step, and milliseconds since the start."""
    id = client.create_run(experiment, T, tags, name).info.run_id
    client.log_batch(id, [Metric(key, value, T + ms, step) for key, value, step, ms in points])
    return id


def by_name(reports):
    return {each.name: each for each in reports}


class WrittenByTheSdk:
    source, sdk = "mlflow", "mlflow"
    keeps = ("name", "project", "tags", "times", "params", "status", "image", "table", "artifact")

    def write_run(self, run):
        client = self.client()
        found = client.get_experiment_by_name(run.project)
        location = str(Path("store/mlruns/1").absolute()) if self.place() != "store" else None
        experiment = (
            found.experiment_id if found else client.create_experiment(run.project, location)
        )
        id = new_run(client, run.name, (), experiment, **dict.fromkeys(run.tags, "true"))
        self.ids = getattr(self, "ids", {}) | {run.name: (experiment, id)}
        client.log_batch(id, params=[Param(key, str(value)) for key, value in run.params.items()])
        self.grow_run(run, run.rows)
        if run.other:
            image, table = run.other["image"], run.other["table"]
            with Image.open(image.value) as opened:
                client.log_image(id, opened, key=image.key, step=image.step)
            columns = {name: [row[name] for row in table.value] for name in table.value[0]}
            client.log_table(id, columns, f"{table.key}.json")
            client.log_artifact(id, run.other["artifact"].value)
        client.set_terminated(id, run.status.upper())

    def grow_run(self, run, rows):
        points = [(k, v, int(r.time * 1000), r.step) for r in rows for k, v in r.values.items()]
        self.client().log_batch(self.ids[run.name][1], [Metric(*point) for point in points])


class TestDatabase(WrittenByTheSdk, SourceContract):
    @pytest.fixture(autouse=True)
    def _store(self, empty_mlflow_database, tmp_path):
        (tmp_path / "store").mkdir()
        shutil.copy(empty_mlflow_database, tmp_path / "store/mlflow.db")

    def place(self):
        return "sqlite:///store/mlflow.db"

    def client(self):
        return MlflowClient(f"sqlite:///{Path('store/mlflow.db').absolute()}")

    def tracker_options(self):
        return {"tracking_uri": self.place(), "artifact_location": "store/mlruns/1"}

    def delete_point(self, run_id, key, step):
        execute("store/mlflow.db", f"DELETE FROM metrics WHERE key = '{key}' AND step = {step}")


class TestFileStore(WrittenByTheSdk, SourceContract):
    @pytest.fixture(autouse=True)
    def _allowed(self, monkeypatch):
        monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")

    def client(self):
        return MlflowClient(Path("store").absolute().as_uri())

    def cut_run(self, run):
        file = Path("store", *self.ids[run.name], "metrics/train/loss")
        file.write_bytes(file.read_bytes()[:-5])


@pytest.fixture(params=["database", "files"])
def store(request, monkeypatch, empty_mlflow_database):
    """A client, and the place."""
    if request.param == "files":
        with monkeypatch.context() as patch:  # Reading needs no such leave.
            patch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
            client = MlflowClient(str(Path("old/mlruns").absolute()))
            yield client, "old/mlruns"
    else:
        Path("old").mkdir()
        file = Path(shutil.copy(empty_mlflow_database, "old/mlflow.db")).absolute()
        yield MlflowClient(f"sqlite:///{file}"), "old/mlflow.db"


def test_all_of_a_moved_store_arrives_or_is_counted(store, monkeypatch):
    client, place = store
    experiment = client.create_experiment("vision", tags={"owner": "ann"})
    if place.endswith(".db"):
        execute(place, f"UPDATE experiments SET artifact_location = '{Path.cwd()}/old/mlruns/1'")
    parent = new_run(client, "sweep", experiment=experiment)
    tags = {"team": "a", "best": "true", "mlflow.user": "ann", "mlflow.note.content": "why"}
    tags |= {"mlflow.parentRunId": parent, "mlflow.source.git.commit": "c" * 40}
    points = [("a", 1, 1, 20), ("b", math.inf, 1, 20), ("a", math.nan, 5, 10), ("a", 2, 1, 20)]
    points += [
        ("system/gpu_0_memory_usage_megabytes", 2**31 / 1e6, 0, 30),
        ("system/mine", 3, 0, 40),
    ]
    id = new_run(client, "trial", points, experiment, **tags)
    client.log_batch(id, params=[Param("lr", "0.5"), Param("lr.v2", "007"), Param("a/b", "x")])
    client.log_inputs(id, [DatasetInput(Dataset("mnist", "d1", "local", "{}"))])
    client.log_text(id, "hello", "notes/first.txt")
    model = client.create_logged_model(experiment, "net", source_run_id=id).model_id
    client.log_outputs(id, [LoggedModelOutput(model, 0)])
    Path("weights").write_text("123")
    client.log_model_artifact(model, "weights")
    client.set_terminated(id, "KILLED", T + 50_000)
    client.delete_run(new_run(client, "mistake", experiment=experiment))
    client.delete_experiment(client.create_experiment("gone"))
    monkeypatch.delenv("MLFLOW_ALLOW_FILE_STORE", raising=False)
    Path("old").rename("moved")
    before = listing("moved")

    reports = by_name(hub.import_runs("moved"))
    assert [each.problems for each in reports.values()] == [[]] * 3
    assert reports[""].left_out == {
        "deleted runs": 1,
        "deleted experiments": 1,
        "tags and descriptions of experiments": 1,
    }
    assert reports["trial"].left_out == {
        "datasets": 1,
        "artifacts, which --artifacts would bring": 2,
    }
    run = hub.read_run(reports["trial"].id)
    assert (run.project, run.parent, run.tags) == ("vision", reports["sweep"].id, ["best"])
    assert (run.notes, run.status, run.created) == ("why", "killed", T / 1000)
    assert (run.summarize().as_of, hub.read_run(run.parent).status) == (T / 1000 + 50, "running")
    assert run.params == {"lr": 0.5, "lr.v2": "007", "a/b": "x"} | {
        "tags/team": "a",
        "tags/mlflow.user": "ann",
    }
    assert str([(row.step, sorted(row.values.items())) for row in run.logged(hub.Metrics)]) == str(
        [
            (5, [("a", math.nan)]),
            (1, [("a", 1.0), ("b", math.inf)]),
            (1, [("a", 2.0)]),
            (0, [("system/mine", 3.0)]),
        ]
    )
    assert [each.values for each in run.logged(hub.System)] == [{"gpu/0/memory_gib": 2}]
    assert [each.commit for each in run.logged(hub.Git)] == ["c" * 40]

    for added in ({"artifact": 2}, {}):
        assert by_name(hub.import_runs("moved", artifacts=True))["trial"].added == added
    notes, net = run.logged(hub.Artifact)
    assert (run.file(notes) / "first.txt").read_text() == "hello"
    assert (net.name, net.kind, (run.file(net) / "weights").read_text()) == ("net", "model", "123")
    assert listing("moved") == before
    for filters in ({"project": "Def*"}, {"since": "2024-01-01"}, {"until": "2023-01-01"}):
        assert not any(each.id for each in hub.import_runs("moved", dry_run=True, **filters))


def test_a_long_run_is_read_in_pages_and_sorted_on_disk(store, monkeypatch):
    client, place = store
    monkeypatch.setattr(sql, "PAGE_POINTS", 7)
    monkeypatch.setattr("hub_mlflow.source.file_store.PAGE_POINTS", 7)
    monkeypatch.setattr(rows, "POINTS_IN_MEMORY", 10)
    values = {"a": 0.1, "b": math.nan}
    new_run(client, "r", [(k, v, s, s) for k, v in values.items() for s in reversed(range(21))])
    (report,) = hub.import_runs(place)
    found = [(row.step, row.values) for row in hub.read_run(report.id).logged(hub.Metrics)]
    assert str(found) == str([(step, values) for step in range(21)])


def test_a_table_is_imported_again_when_it_has_grown_and_only_then(mlflow_store):
    client, added = mlflow_store.client, []
    id = new_run(client, "r")
    for n in range(2):
        client.log_table(id, {"n": [n]}, "answers.json")
        added += [each.added for each in hub.import_runs("mlflow.db")]
    client.log_metric(id, "a", 1, step=9)
    (last,) = hub.import_runs("mlflow.db")
    assert [*added, last.added] == [{"table": 1}, {"table": 1}, {"metrics": 1}]
    assert hub.read_run(last.id).table("answers").rows == [[0], [1]]


def test_a_store_of_another_schema_is_read_and_not_upgraded(mlflow_store):
    new_run(mlflow_store.client, "r", [("a", 1, 3, 0)])
    execute(
        "mlflow.db",
        "UPDATE alembic_version SET version_num = 'unknown'; DROP TABLE logged_models;"
        " DROP TABLE inputs; ALTER TABLE runs ADD COLUMN later; CREATE TABLE first AS"
        " SELECT key, value, timestamp, run_uuid FROM metrics; DROP TABLE metrics;"
        " ALTER TABLE first RENAME TO metrics",
    )
    before = Path("mlflow.db").read_bytes()
    (report,) = hub.import_runs(mlflow_store.uri)
    assert hub.read_run(report.id).history("a") == [(0, 1, T / 1000)]
    assert Path("mlflow.db").read_bytes() == before
    execute("mlflow.db", "ALTER TABLE metrics RENAME value TO number")
    with pytest.raises(hub.SourceError, match=r"no column metrics\.value.*import from that server"):
        hub.import_runs("mlflow.db")


def test_the_first_file_stores_are_read_and_a_bad_run_stops_no_other():
    files = {
        "meta.yaml": "artifact_location: /gone/0\nexperiment_id: 0\nname: Default\n",
        f"{'1' * 32}/meta.yaml": f"name: null\ntags: []\nrun_uuid: '{'1' * 32}'\nstatus: 3",
        f"{'1' * 32}/metrics/loss": "1530000000 0.5\n1530000001000 0.25 7 mnist d1\n",
        "cut/meta.yaml": "",
        "deep/meta.yaml": "[" * 5_000,
    }
    for name, text in files.items():
        (path := Path("mlruns/0", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    Path("secret").write_text("1 2 3\n")
    Path("mlruns/0", "1" * 32, "metrics/link").symlink_to(Path("secret").absolute())
    before = listing("mlruns")
    cut, deep, good = hub.import_runs("file:mlruns")
    assert ("is cut" in cut.problems[0], "no YAML" in deep.problems[0]) == (True, True)
    assert good.problems == ["The metric 'link' is no plain file, and is left out."]
    run = hub.read_run(good.id)
    assert run.history("loss") == [(0, 0.5, 1530000000), (7, 0.25, 1530000001)]
    assert (run.name, run.status, listing("mlruns")) == ("1" * 32, "finished", before)


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("sqlite:///typo/mlflow.db", "There is no file"),
        ("sqlite://mlflow.db", "three slashes"),
        ("mlrun", "There is no file or folder"),
        ("file:///nowhere/mlruns", "There is no file or folder"),
        (".", "is no store of MLflow's"),
        ("sqlite:///notes.txt", "not a database"),
        ("postgresql+none://ann:hunter22@127.0.0.1/db", "driver is installed"),
        ("databricks", "no credentials for Databricks"),
    ],
)
def test_a_wrong_place_is_refused_and_nothing_is_made(place, message, monkeypatch):
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", "none")
    Path("notes.txt").write_text("no database " * 20)
    before = listing(".")
    with pytest.raises(hub.SourceError, match=message) as refusal:
        hub.import_runs(place, source="mlflow")
    assert "hunter22" not in str(refusal.value)
    assert listing(".") == before


def test_a_store_cannot_have_the_users_other_files_read(mlflow_store):
    Path("home/artifacts").mkdir(parents=True)
    Path("home/artifacts/key").write_text("private")
    home = Path("home/artifacts").absolute()
    ids = [new_run(mlflow_store.client, str(n), [("a", 1, 0, 0)]) for n in range(5)]
    Path(ids[2]).mkdir()
    Path(ids[2], "artifacts").symlink_to(home)
    Path(ids[3], "artifacts").mkdir(parents=True)
    Path(ids[3], "artifacts/key").symlink_to(home / "key")
    uris = [home, home.as_uri(), *(f"{id}/artifacts" for id in ids[2:4])]
    uris.append(f"{Path.cwd()}/{ids[3]}/artifacts/../../home/artifacts")
    for id, uri in zip(ids, uris, strict=True):
        execute("mlflow.db", f"UPDATE runs SET artifact_uri = '{uri}' WHERE run_uuid = '{id}'")
    for report in hub.import_runs("mlflow.db", artifacts=True):
        (problem,) = report.problems
        assert ("leads out" if report.name == "3" else "from.artifact_root") in problem
        assert "artifact" not in report.added
        assert report.added["metrics"] == 1
    named = hub.import_runs("mlflow.db", artifacts=True, source_options={"artifact_root": "home"})
    assert {each.name for each in named if each.added} == {"0", "1", "2", "4"}


def test_a_servers_database_has_its_files_beside_it_or_counts_them_as_left_out(mlflow_store):
    id = new_run(mlflow_store.client, "r")
    execute("mlflow.db", f"UPDATE runs SET artifact_uri = 'mlflow-artifacts:/0/{id}/artifacts'")
    (report,) = hub.import_runs("mlflow.db", artifacts=True)
    assert (report.ok, ["server's URL" in what for what in report.left_out]) == (True, [True])
    (folder := Path("mlartifacts/0", id, "artifacts")).mkdir(parents=True)
    (folder / "weights").write_text("123")
    (report,) = hub.import_runs("mlflow.db", artifacts=True)
    assert (report.added, report.left_out) == ({"artifact": 1}, {})


def test_of_a_bucket_only_a_runs_own_folder_is_read(mlflow_store, s3_server, monkeypatch):
    s3_server.new_bucket(monkeypatch)
    client = mlflow_store.client
    experiment = client.create_experiment("cloud", s3_server.url)
    own, other = (new_run(client, name, (), experiment) for name in ("own", "other"))
    client.log_text(own, "hello", "notes/first.txt")
    execute(
        "mlflow.db", f"UPDATE runs SET artifact_uri = '{s3_server.url}' WHERE run_uuid = '{other}'"
    )
    reports = by_name(hub.import_runs("mlflow.db", artifacts=True))
    run = hub.read_run(reports["own"].id)
    assert [(run.file(e) / "first.txt").read_text() for e in run.logged(hub.Artifact)] == ["hello"]
    assert "from.artifact_root" in reports["other"].problems[0]


def test_a_run_is_not_sent_back_however_its_store_is_spelt(mlflow_store):
    new_run(mlflow_store.client, "r", [("a", 1, 0, 0)])
    Path("same store").symlink_to(".")
    options = {"mlflow": {"tracking_uri": "sqlite:///same%20store/mlflow.db?timeout=9"}}
    (report,) = hub.import_runs("mlflow.db", to="mlflow", options=options)
    assert report.notes == ["mlflow has it already: the run came from there"]
