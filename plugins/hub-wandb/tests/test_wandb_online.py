"""The real SDK in online mode, against a stand-in on loopback."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import wandb_backend as backend
from wandb_server import KEY, Server

import hub
from hub.testing import run_python, wait_until


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with Server() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "1")
        monkeypatch.delenv("WANDB_MODE")
        yield server


def start(**arguments):
    return hub.init(report_to="wandb", options={"wandb": {"api_key": KEY}}, **arguments)


def command(*words, **variables):
    return subprocess.run(
        [sys.executable, "-m", *map(str, words)],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )


def test_a_run_resumed_elsewhere_is_one_run_and_the_key_is_in_no_file(server, tmp_path):
    with pytest.raises(ZeroDivisionError), start(id="r", config={"lr": 0.5}) as run:  # noqa: PT012
        run.log({"loss": 3, "acc": 1}, 1)
        run.log({"loss": 1 / 0})
    stored = server.runs["r"]
    assert stored.exit_code == 1
    shutil.rmtree(run.dir)
    Path("w").write_text("weights")
    with start(id="r", resume=True, config={"lr": 0.25}) as run:
        run.log({"loss": 2}, 2)
        run.log_artifact("w", kind="model", aliases=["best"], metadata={"loss": 2})

    assert run.links() == {"wandb": f"{server.url}/team/{stored.fields['project']}/runs/r"}
    assert (stored.points("loss"), stored.exit_code) == ([(1, 3), (2, 2)], 0)
    assert {"loss": 2, "acc": 1}.items() <= json.loads(stored.summary).items()
    assert (stored.config["lr"], stored.config["hub/earlier/lr"]) == (0.25, [0.5])
    (artifact,) = server.artifacts
    assert {each["alias"] for each in artifact["aliases"]} == {"best", "latest"}
    assert (json.loads(artifact["metadata"]), artifact["committed"]) == ({"loss": 2}, True)
    assert server.files["artifact/w"] == b"weights"
    assert json.loads(next(run.dir.glob("delivery/*/cursor.json")).read_text())["rejected"] == 0
    assert backend.files_with(KEY, tmp_path, Path.home()) == []


@pytest.mark.parametrize("rows_held", [None, 4])
def test_a_killed_courier_goes_on_from_what_the_server_holds(server, rows_held):
    """With four rows held, the summary has overtaken the history, so it counts for nothing."""
    with start(id="r") as run:
        run.log({"x": -1}, -1)
    stored = server.runs["r"]
    server.history_limit, server.loses_files = rows_held, True
    with start(id="r", resume=True, config={"lr": 1}) as run:
        wait_until(run.links)
        server.lags = True  # Else the cursor would move, and leave nothing to skip.
        run.log_image("image", np.eye(2), 0)
        for step in range(10):
            run.log({"x": step}, step)
        wait_until(lambda: json.loads(stored.summary)["x"] == 9)
        wait_until(lambda: len(stored.lines) == (rows_held or 12))
        assert not run.flush(2)
        service = backend.service()
        service.suspend()
        service.parent().kill()
        service.kill()
        server.history_limit, server.loses_files, server.lags = None, False, False
        run.log({"x": 10}, 10)
        assert run.flush(90)
    repeats = [(0, 0), (1, 1)] if rows_held else []
    assert stored.points("x") == [(-1, -1), *repeats, *((step, step) for step in range(11))]
    for _, image in stored.points("image"):
        assert server.files[f"r/{image['path']}"].startswith(b"\x89PNG")
    assert (stored.config["lr"], stored.exit_code) == (1, 0)


def test_a_sync_leaves_a_running_run_open(server, monkeypatch):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with start(id="r") as run:
        run.log({"x": 1})
        done = command("hub", "sync", "r", "--option", f"wandb.api_key={KEY}")
    assert done.returncode == 0, done.stderr
    assert (server.runs["r"].points("x"), server.runs["r"].exit_code) == ([(0, 1)], None)


def test_a_refused_key_stops_it_with_the_remedy(monkeypatch, warnings_of_hub):
    monkeypatch.setenv("WANDB_API_KEY", "b" * 40)
    with hub.init(report_to="wandb") as run:
        run.log({"x": 1})
    assert "Check the API key" in warnings_of_hub()[-1]
    assert "hub sync" in warnings_of_hub()[-1]


def test_a_journal_from_a_cluster_is_synced_as_the_trainers_and_only_to_a_known_server(server):
    script = """
        import hub
        with hub.init(id="r", name="job", report_to="wandb") as run:
            run.log({"x": 1}, 3)
    """
    run_python(script, env={"HUB_OFFLINE": "1"})
    with Server() as other:
        done = command("hub", "sync", "r", WANDB_API_KEY=KEY, WANDB_BASE_URL=other.url)
    assert f"no credentials for {server.url}" in " ".join((done.stdout + done.stderr).split())
    assert server.requests == other.requests == 0

    done = command("hub", "sync", "r", WANDB_API_KEY=KEY, WANDB_NAME="the login shell's")
    assert done.returncode == 0, done.stderr
    stored = server.runs["r"]
    assert (stored.points("x"), stored.exit_code) == ([(3, 1)], 0)
    assert (stored.fields["displayName"], Path(stored.fields["program"]).name) == (
        "job",
        "train.py",
    )
    assert "r/requirements.txt" not in server.files


def test_wandb_sync_makes_one_run_of_offline_files_even_if_one_is_torn(server, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for steps in ((1, 2, 3), (4, 5)):
        with hub.init(id="r", resume=True, report_to="wandb") as run:
            for step in steps:
                run.log({"x": step}, step)
        if 3 in steps:
            (file,) = backend.files("r")
            last = backend.records("r", "history")[-1].SerializeToString()
            data = file.read_bytes()
            file.write_bytes(data[: data.index(last) + len(last) + 40])
    words = run.links()["wandb"].split()
    done = command(*words, WANDB_API_KEY=KEY, WANDB_MODE="online")
    assert server.runs["r"].points("x") == [(step, step) for step in range(1, 6)], done.stderr
    assert server.runs["r"].exit_code == 0
