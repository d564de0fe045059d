"""Importing and verifying through the SDK's public API, against a stand-in on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import wandb
from wandb_api_server import ApiServer
from wandb_server import KEY

import hub
from hub.testing import run_python

SCRIPT = """
    import os, pathlib
    import numpy as np, wandb

    settings = {"console": "wrap", "git_commit": "c" * 40}
    given = {"name": "first", "group": "g", "tags": ["t"], "notes": "n", "settings": settings}
    run = wandb.init(id="a", project="p", config={"net": {"value": 1}}, **given)
    print("one\\ntwo\\nthree")
    run.define_metric("val/*", step_metric="epoch")
    for step in range(2_500):
        run.log({"loss": step} | ({"rare": 1, "n": {"a": 2}} if step % 1_200 == 0 else {}))
    image = wandb.Image(np.zeros((4, 4, 3), "uint8"))
    run.log({"epoch": 3, "val/acc": float("inf"), "image": image})
    pathlib.Path("w.txt").write_text("weights")
    artifact = wandb.Artifact("model", "model", metadata={"m": 1})
    artifact.add_file("w.txt")
    artifact.add_reference("file://" + os.path.abspath("w.txt"), name="ref")
    run.log_artifact(artifact, aliases=["best"]).wait()
    cell = wandb.Image(np.ones((4, 4, 3), "uint8"), caption="c")
    run.log({"cells": wandb.Table(["i"], [[cell]])})
    run.save("w.txt")
    run.summary["best"] = 9
    run.finish(1)
    for id in "bc":
        with wandb.init(id=id, project="p") as run:
            run.log({"x": 1}, step=10**9)
"""


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    with ApiServer() as server, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("HOME", str(folder))
        sign_in(server, patch)
        run_python(SCRIPT)
        server.folder = folder
        patch.undo()
        yield server


@pytest.fixture
def server(filled, monkeypatch):
    wandb.teardown()
    sign_in(filled, monkeypatch)
    filled.asked.clear()
    return filled


def sign_in(server, patch):
    patch.setenv("WANDB_BASE_URL", server.url)
    patch.setenv("WANDB_API_KEY", KEY)
    patch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "1")
    patch.delenv("WANDB_MODE")


def points(run, key):
    return [(point.step, point.value) for point in run.history(key)]


def test_a_project_arrives_whole_from_exports_and_live_rows(server, monkeypatch):
    monkeypatch.setattr(server, "exported", 1_500)
    sample = json.dumps({"_timestamp": 9, "system.gpu.0.gpu": 50})
    monkeypatch.setitem(server.streams, ("a", "wandb-events.jsonl"), [sample])
    before = dict(os.environ)
    reports = hub.import_runs("wandb://team/p", artifacts=True)

    assert [(each.name, each.problems) for each in reports] == [("first", []), ("b", []), ("c", [])]
    run, sparse, _ = (hub.read_run(each.id) for each in reports)
    assert (run.project, run.group, run.tags, run.notes) == ("p", "g", ["t"], "n")
    assert (run.status, sparse.status, run.params) == ("failed", "finished", {"net/value": 1})
    assert points(run, "loss") == [(step, step) for step in range(2_500)]
    assert points(run, "n/a") == [(0, 2), (1_200, 2), (2_400, 2)]
    assert (points(run, "val/acc"), points(sparse, "x")) == ([(3, np.inf)], [(10**9, 1)])
    assert run.summary.keys() == {"loss", "rare", "n/a", "epoch", "val/acc", "best"}
    assert run.history("loss")[7].time == server.runs["a"].rows[7]["_timestamp"]
    assert [each.step for each in run.logged(hub.Image)] == [2_500]
    assert run.table("cells").rows[0][0].caption == "c"
    assert [each.text for each in run.logged(hub.Console)][:3] == ["one\n", "two\n", "three\n"]
    assert [each.values for each in run.logged(hub.System)] == [{"gpu/0/percent": 50}]
    assert [each.commit for each in run.logged(hub.Git)] == ["c" * 40]
    files = [(a.name, a.aliases, run.file(a).read_text()) for a in run.logged(hub.Artifact)]
    assert files == [("model", ["best"], "weights"), ("w.txt", [], "weights")]
    assert reports[0].left_out == {"files that artifacts only refer to": 1}
    assert (dict(os.environ), list(Path.home().rglob("*.parquet"))) == (before, [])

    server.asked.clear()
    again = hub.import_runs(f"{server.url}/team/p/workspace?x=1", source="wandb", to="wandb")
    assert {(each.outcome, *each.notes) for each in again} == {
        ("unchanged", "wandb has it already: the run came from there")
    }
    assert "RunParquetHistory" not in dict(server.asked)


def test_the_server_filters_and_what_it_samples_is_not_passed_off_as_whole(server, monkeypatch):
    monkeypatch.setattr(server, "most_samples", 500)
    monkeypatch.setitem(server.streams, ("a", "wandb-events.jsonl"), ["{}"] * 501)
    (report,) = hub.import_runs("wandb://team/p", name="fir*", since="2025-01-01")

    assert [name for name, _ in server.asked].count("Runs") == 1
    assert report.problems == ["The server has given only 1,500 of the run's 2,502 rows."]
    assert report.left_out["samples of system metrics, of which the server gives only some"] == 501


def test_an_online_runs_own_files_are_read_without_an_account_and_not_sent_back(server):
    options = {"wandb": {"api_key": KEY}}
    del os.environ["WANDB_API_KEY"]
    (report,) = hub.import_runs(server.folder, name="b", to="wandb", options=options)

    assert points(hub.read_run(report.id), "x") == [(10**9, 1)]
    assert (report.notes, server.asked) == (["wandb has it already: the run came from there"], [])


def test_credentials_are_needed_and_go_only_to_the_configured_server(server, monkeypatch):
    with ApiServer() as other, pytest.raises(hub.SourceError, match="set WANDB_BASE_URL"):
        hub.import_runs(f"{other.url}/team/p", source="wandb")
    assert other.requests == 0
    with pytest.raises(hub.SourceError, match="has no run missing"):
        hub.import_runs("wandb://team/p/missing")
    with pytest.raises(hub.SourceError, match="names no project"):
        hub.import_runs("wandb://team")
    monkeypatch.delenv("WANDB_API_KEY")
    with pytest.raises(hub.SourceError, match=r"no credentials for .* Run `wandb login`"):
        hub.import_runs("wandb://team/p")
    with pytest.raises(hub.SourceError, match="W&B cannot be read"):
        hub.import_runs("wandb://team/p", source_options={"api_key": "f" * 40})
    monkeypatch.setenv("WANDB_BASE_URL", "nonsense")
    with pytest.raises(hub.SourceError, match="is no server's URL"):
        hub.import_runs("wandb://team/p", source_options={"api_key": KEY})


def test_a_run_that_is_sent_on_verifies_and_says_nothing_of_the_importer(server):
    identity = ["-c", "user.name=n", "-c", "user.email=n@example.com"]
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", *identity, "commit", "-qm", "m", "--allow-empty"], check=True)
    with hub.init(config={"lr": 1}, report_to="none", dir="first") as run:
        run.log({"loss": np.nan, "a*": 1, "say": "<hi>"}, 4)
        run.log({"loss": 2}, 3)
        run.log_image("image", np.zeros((2, 2, 3)), 3)
        run.log_params({"lr": 2})
    Path("run.jsonl").write_text(export(run))
    (report,) = hub.import_runs("run.jsonl", to="wandb", verify=True)

    assert [(each.differences, each.compared >= 5) for each in report.verdicts] == [([], True)]
    stored = server.runs[report.id]
    assert not {"host", "program", "commit", "repo"} & {k for k, v in stored.fields.items() if v}
    stored.lines[:] = [line for line in stored.lines if json.loads(line).get("loss") != 2]
    (verdict,) = hub.verify(report.id)
    assert verdict.differences == ["'loss' lacks 1 of the journal's 2: step 3 (2.0)"]


def export(run):
    command = [sys.executable, "-m", "hub", "export", str(run.dir), "--format=jsonl", "--kind=all"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
