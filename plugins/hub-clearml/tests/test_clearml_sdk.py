"""The real SDK in a script: the mirror, the task on demand, and its import of hub's sessions."""

import contextlib
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import clearml_backend
import pytest

import hub

pytestmark = pytest.mark.timeout(900)


def run_script(name, folder, env):
    script = Path(__file__).with_name("scripts") / name
    env = os.environ | {"HOME": str(folder), "HUB_FINISH_TIMEOUT": "300"} | env
    done = subprocess.run(
        [sys.executable, script], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "hub could not" not in done.stderr
    return json.loads((folder / "seen.json").read_text())


class Outcome:
    def __init__(self, folder, seen, tasks, server=None):
        self.seen, self.server = seen, server
        self.runs = {run.name: run for run in hub.list_runs(folder / "hub_runs")}
        self.tasks = {task.fields["name"]: task for task in tasks}
        assert len(self.tasks) == len(tasks)

    def points(self, name, key):
        return [(point.step, point.value) for point in self.runs[name].history(key)]


@pytest.fixture(scope="module")
def online(tmp_path_factory):
    folder = tmp_path_factory.mktemp("online")
    with contextlib.closing(clearml_backend.Server()) as server:
        seen = run_script("online.py", folder, server.env)
    return Outcome(folder, seen, server.tasks(), server)


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("offline")
    env = {"CLEARML_OFFLINE_MODE": "1", "CLEARML_CACHE_DIR": str(folder / "clearml_cache")}
    seen = run_script("offline.py", folder, env)
    return Outcome(folder, seen, list(clearml_backend.sessions(folder)))


@pytest.mark.parametrize("name", ["sent", "imported"])
def test_every_kind_reaches_the_server_directly_and_through_the_sdks_import(online, name):
    task = online.tasks[name]
    scalars = task.scalars()
    assert scalars["train/loss"] == [(1, 0.5)]
    assert scalars["non-finite values/train/loss is NaN"] == [(2, 1)]
    assert task.params() == {"lr": "0.1"}
    assert task.samples("notes/first") == [(1, "héllo".encode())]
    assert [data[:4] for _, data in task.samples("digit")] == [b"\x89PNG"]
    assert task.samples("digit/digit (caption)") == [(1, b"a one")]
    assert task.plots("answers")[0][1]["cells"]["values"] == [["&lt;a href=x&gt;"]]
    assert task.unzip(task.artifacts()["data"]["uri"]) == {"weights.bin": b"123"}
    assert "too hot" in task.console()
    assert (task.fields["tags"], task.fields["status"]) == (["a"], "completed")
    assert online.server.tables["projects"][task.fields["project"]]["name"] == "vision"


def test_the_sdk_fetches_a_model_and_older_checkpoints_go_as_with_the_built_in(online):
    models = online.server.tables["models"].values()
    assert [model["name"] for model in models] == ["checkpoint-2", "checkpoint-3"]
    assert all(model["system_tags"] == ["package"] for model in models)
    assert online.seen["last model"] == "checkpoint-3"


def test_the_task_on_demand_is_the_one_that_hub_fills(online):
    task = online.tasks["native"]
    assert online.seen["native id"] == task.fields["id"]
    assert task.scalars()["loss"] == [(5, 1.0), (6, 0.5)]
    assert task.scalars()["own/x"] == online.points("native", "own/x") == [(5, 2.0)]
    assert task.params() == {"lr": "0.1", "depth": "3"}
    assert task.fields["status"] == "failed"


def test_the_task_on_demand_reseeds_nothing_and_asks_for_no_update(online):
    assert online.seen["random state kept"]
    assert online.seen["update checks"] == 0
    assert online.seen["seed of the script's task"] == 1337


def test_a_scripts_own_task_is_mirrored_and_gets_nothing_twice(online):
    run, task = online.runs["own"], online.tasks["own"]
    assert (run.project, run.status, run.id) == ("mine", "finished", task.fields["id"])
    assert run.params == {"lr": 0.1, "net/depth": 3, "extra/amp": True, "optimizer/name": "sgd"}
    assert online.points("own", "loss/train") == [(1, 0.5)]
    assert math.isnan(online.points("own", "diverged")[0][1])
    assert online.points("own", "best") == [(2, 0.9)]
    kinds = {(type(each).__name__, getattr(each, "subject", "")) for each in run.events()}
    assert kinds >= {("Image", "digit"), ("Table", "answers"), ("Html", "page"), ("Artifact", "w")}
    assert len(task.samples("digit")) == 1
    assert task.scalars().keys() >= {"loss/train", "from_hub"}


def test_a_built_in_stays_where_the_script_has_a_task(online):
    assert online.seen["routed"] == [[["clearml"], []], [[], ["clearml"]]]


def test_accelerate_gets_hubs_session_as_its_task(offline):
    task = offline.tasks["routed"]
    assert offline.seen["task"] == task.fields["id"]
    assert task.scalars()["loss"] == [(1, 1.0), (2, 0.5)]
    assert task.scalars()["own/x"] == offline.points("routed", "own/x") == [(1, 2.0)]
    assert task.params() == {"lr": "0.1", "depth": "3"}
    assert task.fields["status"] == "completed"


def test_accelerates_built_in_is_mirrored_under_the_scripts_keys(offline):
    assert offline.tasks["kept"].scalars()["loss/train"] == [(1, 1.0)]
    assert offline.points("kept", "loss") == [(1, 1.0)]
    assert offline.points("kept", "loss/train") == []


def test_a_scripts_session_keeps_hubs_params_when_the_sdk_ends_it_last(offline):
    assert offline.tasks["open"].params() == {"from_hub": "1"}
    assert offline.tasks["open"].scalars()["loss"] == [(1, 1.0)]
