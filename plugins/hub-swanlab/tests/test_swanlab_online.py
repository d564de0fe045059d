"""The real SDK, against a stand-in for the server. A test's runs share one courier."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from swanlab_backend import Server, runs

import hub


@pytest.fixture
def server(monkeypatch):
    with Server() as server:
        monkeypatch.setenv("SWANLAB_API_HOST", server.url)
        monkeypatch.setenv("SWANLAB_API_KEY", server.KEY)
        yield server


def start(**arguments):
    return hub.init("my digits", id="r", report_to="swanlab", finish_timeout=120, **arguments)


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "hub", *arguments], capture_output=True, text=True)


def test_a_run_outlasts_outages_and_a_resume(server):
    failures = iter([503] * 2)
    server.fault = lambda path, body: path.endswith("/experiment") and next(failures, None)
    Path("weights.bin").write_bytes(b"\0\1")
    with start(name="first", tags=["a"], config={"lr": 0.5, "depth": None}) as run:
        run.log({"loss": 1}, 1)
        assert run.flush(120)
        for step, status in ((2, 503), (3, 429)):  # The SDK alone would drop the second.
            server.fault = lambda path, body, status=status: status
            run.log({"loss": step}, step)
            assert not run.flush(1)
            server.fault = lambda path, body: None
            assert run.flush(120)
        run.log_image("digit", np.eye(4), 3)
        run.log_artifact("weights.bin", name="../net")
        server.fault = lambda path, body: path.endswith("/state") and next(refusals, None)
        refusals = iter([409])
        run.finish("failed")
    assert server.points("loss") == [(1, 1), (2, 2), (3, 3)]
    ((_, (image,)),) = server.points("digit", "media")
    assert server.uploads.pop(image)[:4] == b"\x89PNG"
    ((name, data),) = server.uploads.items()
    assert (data, name.split("/")[::2], ".." in name.split("/")) == (
        b"\0\1",
        ["artifacts", "net"],
        False,
    )

    with start(resume=True, from_step=1, config={"lr": 0.25}) as run:
        run.log({"loss": 20}, 2)
    assert server.points("loss")[3:] == [(2, 20)]
    assert {key: each["value"] for key, each in server.profile["config"].items()} == {
        "lr": 0.25,
        "depth": None,
    }
    assert server.states == ["failed", "finished"]
    assert {(each["cuid"], each["name"]) for each in server.openings} == {("r", "first")}
    assert server.openings[0]["labels"] == [{"name": "a"}]
    assert [each["visibility"] for each in server.projects] == ["PRIVATE"]
    assert not any(server.KEY.encode() in f.read_bytes() for f in run.dir.rglob("*") if f.is_file())


def test_what_swanlab_cannot_take_is_held_back_and_the_rest_arrives(server, warnings_of_hub):
    def refuse_a_key(path, body):
        is_row = path.endswith("/metrics") and body["type"] == "scalar"
        return is_row and any(each["key"] == "bad" for each in body["metrics"]) and 400

    server.fault = refuse_a_key
    with start() as run:
        run.log({"x": -1}, -1)
        run.log({"x": 0, "bad": 5}, 0)
        run.log({"x": 1}, 1)
        for value in (7, 7, 8, *range(100, 120)):
            run.log({"again": value}, 1)
        run.log({"x": "a text", "again (2)": 9}, 2)
        run.log_histogram("wide", np.ones(1000), 2, edges=np.arange(1001))
        assert not run.flush(120)
    assert (server.points("x"), server.points("bad")) == ([(0, 0), (1, 1)], [])
    charts = [server.points(f"again{end}") for end in ("", " (2)", " (10)", " (11)")]
    assert charts == [[(1, 7)], [(1, 8)], [(1, 107)], []]
    assert [step for step, _ in server.points("x (2)", "media")] == [2]
    ((_, wide),) = server.points("wide", "histogram")
    assert (wide["values"], wide["bins"]) == ([2] * 500, [*range(0, 1001, 2)])
    said = "\n".join(warnings_of_hub())
    assert "steps go from 0" in said
    assert "'again' has more at step 1" in said


def test_a_rename_and_tags_arrive_by_a_sync_and_the_rest_stays(server):
    with start(name="old", tags=["a"], config={"lr": 0.5}) as run:
        run.log({"loss": 1}, 1)
        run.finish("failed")
    assert not command("sync", "--to", "swanlab", "--option", "swanlab.mode=offline").returncode
    profile = dict(server.profile)
    command("rename", "r", "new")
    command("tag", "r", "--add", "best", "--remove", "a")
    done = command("sync")
    assert not done.returncode, done
    last = server.openings[-1]
    assert (last["cuid"], last["name"], last["labels"]) == ("r", "new", [{"name": "best"}])
    assert (server.points("loss"), server.states) == ([(1, 1)], ["failed"] * 2)
    assert server.profile == profile
    offline = runs()["r"]
    last = offline.of("start")[-1]
    assert (last.name, [*last.tags], offline.status) == ("new", ["best"], "failed")
    assert offline.config == {"lr": 0.5}


def test_a_wrong_key_stops_delivery_and_a_sync_leaves_a_running_run_open(server, monkeypatch):
    monkeypatch.setenv("SWANLAB_API_KEY", "a-wrong-one")
    with start() as run:
        run.log({"x": 1}, 1)
        assert not run.flush(120)
        assert not list(Path("swanlog").glob("*/*.swanlab"))
        monkeypatch.setenv("SWANLAB_API_KEY", server.KEY)
        done = command("sync", run.dir)
        assert (server.points("x"), server.states) == ([(1, 1)], []), done
