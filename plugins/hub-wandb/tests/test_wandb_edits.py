"""``hub tag`` and ``hub rename``, with the real SDK: offline, and against a stand-in."""

import copy
import subprocess
import sys

import pytest
import wandb_backend as backend
from wandb_server import KEY, Server

import hub
from hub.testing import run_python, wait_until


@pytest.fixture
def server(monkeypatch):
    with Server() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "1")
        yield server


def labels(stored):
    return stored.fields.get("displayName"), stored.fields.get("tags")


def test_online_they_change_nothing_else_and_outlast_a_resume(server, cli, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    script = {"id": "r", "name": "old", "tags": ["draft"], "report_to": "wandb"}
    run = hub.init(**script)
    run.log({"x": 1})
    wait_until(run.links)
    stored = server.runs["r"]
    cli("tag", "r", "--add", "live")
    wait_until(lambda: labels(stored) == ("old", ["draft", "live"]))
    run.finish("failed")

    stored.fields["tags"].append("by-hand")
    expected = copy.deepcopy(stored)
    expected.fields |= {"displayName": "new", "tags": ["live", "by-hand", "best"]}
    cli("rename", "r", "new")
    cli("tag", "r", "--remove", "draft", "--add", "best")
    cli("sync")
    assert (stored, stored.exit_code) == (expected, 1)

    with hub.init(**script, resume=True) as run:
        wait_until(run.links)
        assert labels(stored)[0] == "new"
        assert "draft" not in labels(stored)[1]
        cli("tag", "r", "--remove", "best", "--remove", "live")
        wait_until(lambda: "best" not in labels(stored)[1])
        run.log_params({"late": 1})
    assert labels(stored) == ("new", [])
    cli("sync", "--dry-run")


def test_offline_they_are_one_more_folder_that_wandb_sync_uploads(server, cli, monkeypatch):
    run = hub.init(id="r", name="old", tags=["draft", "a"], config={"lr": 1}, report_to="wandb")
    run.log({"x": 1})
    run.finish("failed")
    (first,) = backend.files("r")
    data = first.read_bytes()
    cli("rename", "r", "new")
    cli("tag", "r", "--remove", "draft", "--add", "best")
    cli("sync")
    assert (first.read_bytes(), backend.scalars("r")) == (data, {"x": [(0, 1)]})

    monkeypatch.delenv("WANDB_MODE")
    for file in backend.files("r"):
        subprocess.run([sys.executable, "-m", "wandb", "sync", file.parent], check=True)
    stored = server.runs["r"]
    assert labels(stored) == ("new", ["a", "best"])
    assert (stored.points("x"), stored.config["lr"], stored.exit_code) == ([(0, 1)], 1, 1)


def test_a_run_that_the_script_opened_itself_gets_them(server, cli, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("HUB_REPORT_TO", "wandb")
    run_python("""
        import hub
        hub.enable()
        import wandb
        wandb.init(id="own", project="p", name="old", tags=["draft"])
        wandb.log({"x": 1})
        wandb.finish(3)
    """)
    expected = copy.deepcopy(server.runs["own"])
    expected.fields["tags"] = []
    assert "sends this to wandb" in cli("tag", "old", "--remove", "draft").errors
    cli("sync")
    cli("sync", "--dry-run")
    assert server.runs["own"] == expected


def test_a_native_run_gets_them_in_the_trainer():
    run_python("""
        import hub
        from hub.journal.edits import add_edits
        from hub.training import Lifecycle, Setup, stand_in
        hub.enable()
        life = Lifecycle("transformers", id="r", report_to="wandb")
        life.begin(Setup())
        stand_in(["wandb"], life.run)
        import wandb
        wandb.run.tags += ("own",)
        add_edits(life.run.dir, name="new", add=["best"])
        life.run.log({"x": 1}, 1)
        life.end()
    """)
    last = backend.records("r", "run")[-1]
    assert (last.display_name, list(last.tags)) == ("new", ["own", "best"])
    assert backend.scalars("r")["x"] == [(1, 1)]
