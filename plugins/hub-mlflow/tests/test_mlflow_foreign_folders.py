"""A run's folder, and a store that lies beside it, may come from someone else."""

import contextlib
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from proxy import Proxy

import hub
from hub_mlflow import MlflowTracker, databricks
from hub_mlflow.artifacts import ArtifactStore
from hub_mlflow.connection import Connection
from hub_mlflow.settings import Settings, sagemaker_url


@pytest.fixture(autouse=True)
def _as_in_a_sync(monkeypatch):
    monkeypatch.setattr("hub_mlflow.connection.is_sync", lambda: True)


def upload(store, artifact_uri=None, **settings):
    """Into a run whose artifacts are, by the store's word, at this URI."""
    id = store.client.create_run("0").info.run_id
    with contextlib.closing(sqlite3.connect("mlflow.db")) as database, database:
        database.execute("UPDATE runs SET artifact_uri = ?", [artifact_uri])
    connection = Connection(settings := Settings(tracking_uri=store.uri, **settings))
    files = ArtifactStore(connection, store.client.get_run(id), settings, {})
    files.put_files({"notes/a.txt": b"new"})


def test_a_cursor_that_names_another_run_leaves_that_run_alone(mlflow_store):
    other = mlflow_store.client.create_run("0", run_name="other")
    hub.init(id="r", report_to="none").finish()
    tracker, state = MlflowTracker(), {"run_id": other.info.run_id}
    settings = Settings(tracking_uri=mlflow_store.uri, experiment_name="e")
    tracker.hub_open(hub.read_run("r").folder.info(), settings, state)
    tracker.hub_close("failed", 1)
    after = mlflow_store.client.get_run(other.info.run_id)
    assert (after.info.status, after.data.tags) == ("RUNNING", other.data.tags)
    assert (mlflow_store.status("r"), mlflow_store.run("r").info.run_id) == (
        "FAILED",
        state["run_id"],
    )


@pytest.mark.parametrize("way", ["path", "file URI", "link", "link within"])
def test_a_store_cannot_have_other_files_overwritten(mlflow_store, tmp_path, way):
    (mine := tmp_path / "home/notes/a.txt").parent.mkdir(parents=True)
    mine.write_text("mine")
    (usual := tmp_path / ("0" * 32) / "artifacts").parent.mkdir()
    if way == "link":
        usual.symlink_to(tmp_path / "home")
    elif way == "link within":
        usual.mkdir()
        (usual / "notes").symlink_to(mine.parent)
    uri = {"path": str(tmp_path / "home"), "file URI": (tmp_path / "home").as_uri()}
    with pytest.raises(hub.StopError, match="would have files written"):
        upload(mlflow_store, uri.get(way, str(usual)))
    assert mine.read_text() == "mine"


def test_a_local_store_sends_the_token_only_to_a_server_that_is_named_elsewhere(
    mlflow_store, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "mine")
    with contextlib.closing(Proxy(None)) as server:
        server.gate = lambda *_: (200, {})
        uri = f"{server.uri}/files/run/artifacts"
        with pytest.raises(hub.StopError, match="only the store's file says"):
            upload(mlflow_store, uri)
        assert server.requests == []
        upload(mlflow_store, uri, artifact_location=f"{server.uri}/files")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_store.uri)
        upload(mlflow_store, uri)
    assert server.requests == ["/files/run/artifacts/notes/a.txt"] * 2


def test_a_sync_makes_no_file_of_another_kind(monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    hub.init(
        report_to="mlflow", options={"mlflow": {"tracking_uri": "sqlite:///.profile"}}
    ).finish()
    done = subprocess.run([sys.executable, "-m", "hub", "sync"], capture_output=True, text=True)
    assert "odd name for a new store" in " ".join((done.stdout + done.stderr).split())
    assert not Path(".profile").exists()


@pytest.mark.parametrize("name", ["cookies.db", "file:cookies.db?uri=true"])
def test_another_programs_database_is_left_alone(name):
    with contextlib.closing(sqlite3.connect("cookies.db")) as database:
        database.execute("CREATE TABLE cookies (name)")
    before = Path("cookies.db").read_bytes()
    with pytest.raises(hub.StopError, match="name it in MLFLOW_TRACKING_URI"):
        Connection(Settings(tracking_uri=f"sqlite:///{name}"))
    assert Path("cookies.db").read_bytes() == before


@pytest.mark.parametrize("rest", ["/db?host=127.0.0.1&port=1", "localhost:1/a@127.0.0.1:1/db"])
def test_a_database_url_cannot_hide_its_host(rest):
    with pytest.raises(hub.StopError, match="another server than it shows"):
        Connection(Settings(tracking_uri=f"postgresql://{rest}"))


def test_a_saved_workspace_is_never_paired_with_the_users_token():
    assert databricks.variables("http://127.0.0.1:1") == {}
    assert databricks.variables("127.0.0.1:1") == {}


def test_an_arn_must_show_in_the_settings_as_a_url_and_hold_no_host_name():
    arn = "arn:aws:sagemaker:eu-west-1:123456789012:mlflow-tracking-server/theirs"
    with pytest.raises(hub.StopError, match="only the run's folder names"):
        Connection(Settings(tracking_uri=arn))
    assert sagemaker_url(arn) == "sagemaker://123456789012.eu-west-1/mlflow-tracking-server/theirs"
    with pytest.raises(hub.OptionError, match="is no ARN"):
        sagemaker_url(arn.replace("eu-west-1", "127.0.0.1/"))
