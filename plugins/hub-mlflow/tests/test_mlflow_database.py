"""A new SQLite store, which other jobs and the user's own script want at the same moment."""

import contextlib
import errno
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy
from mlflow_backend import Store

import hub
from hub.plugins import Lock
from hub.testing import run_python
from hub_mlflow import database
from hub_mlflow.database import ensure_database

URI = "sqlite:///mlflow.db"


def execute(script):
    with contextlib.closing(sqlite3.connect("mlflow.db")) as connection:
        connection.executescript(script)


def experiments():
    with contextlib.closing(sqlite3.connect("mlflow.db")) as connection:
        return [name for (name,) in connection.execute("SELECT name FROM experiments")]


def store():
    return Store(f"sqlite:///{Path('mlflow.db').absolute()}")


@pytest.fixture
def while_drafting(empty_mlflow_database, monkeypatch):
    """Drafts are made at once. Functions in this list are called meanwhile."""
    meanwhile = []

    def draft(uri):
        shutil.copy(empty_mlflow_database, sqlalchemy.make_url(uri).database)
        for call in meanwhile:
            call()

    monkeypatch.setattr("mlflow.MlflowClient", draft)
    return meanwhile


@pytest.fixture(params=["with hard links", "without"])
def folder(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "without":
        monkeypatch.setattr(os, "link", refuse)


def test_jobs_that_start_at_once_on_one_core_all_arrive():
    # So short a timeout is over long before the couriers have imported MLflow.
    script = """if True:
        import os, hub
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        hub.init("same", report_to="mlflow", finish_timeout=8).log({"x": 1})
    """
    jobs = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]
    assert [job.wait() for job in jobs] == [0] * 4
    runs = store().runs()
    assert [(run.info.status, run.data.metrics) for run in runs] == [("FINISHED", {"x": 1})] * 4
    assert len({run.info.experiment_id for run in runs}) == 1
    assert list(Path().glob(".mlflow.db*")) == []


def test_a_script_that_makes_the_same_store_keeps_its_data():
    script = """
        import hub
        run = hub.init(id="r", report_to="mlflow", finish_timeout=240)
        import mlflow
        mlflow.log_metric("mine", 1)
        run.log({"hubs": 2})
        run.finish()
        mlflow.log_metric("later", 3)
    """
    run_python(script)
    stored = sorted((run.data.metrics for run in store().runs()), key=len)
    assert stored == [{"hubs": 2}, {"mine": 1, "later": 3}]


@pytest.mark.parametrize("empty_file", [False, True])
def test_the_draft_becomes_the_store(while_drafting, folder, empty_file):
    if empty_file:
        Path("mlflow.db").touch()
    ensure_database(URI)
    assert (experiments(), os.listdir()) == (["Default"], ["mlflow.db"])


@pytest.mark.parametrize("empty_file", [False, True])
def test_a_store_that_is_begun_meanwhile_is_left_alone_and_waited_for(
    while_drafting, folder, empty_file, monkeypatch
):
    if empty_file:
        Path("mlflow.db").touch()
    while_drafting.append(lambda: execute("CREATE TABLE experiments (name)"))
    steps = ["CREATE TABLE runs (id)", "", "INSERT INTO experiments VALUES ('the script')"]
    monkeypatch.setattr(database, "report_progress", lambda: execute(steps.pop(0)))
    ensure_database(URI)
    assert (steps, experiments()) == ([], ["the script"])


def test_a_store_that_was_only_opened_meanwhile_stays_the_same_file(while_drafting, folder):
    opened = []
    while_drafting.append(lambda: opened.append(sqlite3.connect("mlflow.db")))
    ensure_database(URI)
    opened[0].executescript("UPDATE experiments SET name = 'the script'")
    for connection in opened:
        connection.close()
    assert experiments() == ["the script"]


def test_a_builder_that_hangs_is_waited_for_with_progress_and_then_passed(
    while_drafting, monkeypatch
):
    reports = []
    monkeypatch.setattr(database, "QUIET_SECONDS", 0.3)
    monkeypatch.setattr(database, "report_progress", lambda: reports.append(os.listdir()))
    hung = Lock(Path(".mlflow.db.lock").absolute())
    assert hung.acquire()
    ensure_database(URI)
    hung.release()
    assert "mlflow.db" not in reports[0]
    assert experiments() == ["Default"]


def test_a_file_that_is_no_database_is_left_as_it_is():
    Path("mlflow.db").write_text("notes " * 100)
    with pytest.raises(hub.StopError, match="Choose another tracking_uri"):
        ensure_database(URI)
    assert Path("mlflow.db").read_text() == "notes " * 100
