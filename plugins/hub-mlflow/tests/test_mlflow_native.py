"""A script looks for MLflow's run where hub has taken a built-in's place."""

import getpass
import json
import os
import shutil
import subprocess
import sys

import pytest
from mlflow_backend import Store

import hub
from hub_mlflow import private

SCRIPT = """
import json, os, sys, threading, time
import hub
from hub.training import Lifecycle, Setup, stand_in

hub.enable()
seen = {}

def train(id, **options):
    options = {"mlflow": {"tracking_uri": os.environ["STORE"], **options}}
    lifecycle = Lifecycle("toy", id=id, project="digits", report_to="mlflow", options=options)
    lifecycle.begin(Setup())
    stand_in(["mlflow"], lifecycle.run)
    lifecycle.log({"loss": 1}, 1)
    return lifecycle

def end(lifecycle):
    lifecycle.end()
    stand_in(["mlflow"], None)

os.environ["MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING"] = "true"
first = train("unseen", run_name="named", description="told", logging_dir="files")
while not any(isinstance(e, hub.System) for e, _ in hub.read_run("unseen").folder.events()):
    time.sleep(0.1)
end(first)
first.finish()
del os.environ["MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING"]
seen["imported"] = "mlflow" in sys.modules
import mlflow
seen["last"] = mlflow.last_active_run().info.run_id

second = train("seen")
mlflow.log_metric("mine", 2, step=1)
mlflow.log_table({"a": [1]}, "mine.json")
second.run.log_table("hubs", [{"b": 2}])
seen["active"] = mlflow.active_run().info.run_id
thread = threading.Thread(target=lambda: seen.update(in_thread=mlflow.active_run()))
thread.start()
thread.join()
with mlflow.start_run(nested=True, run_name="child"):
    mlflow.log_metric("score", 3)
end(second)
seen["after"] = mlflow.active_run(), mlflow.last_active_run().info.run_id
second.finish()

third = train("given up")
mlflow.end_run("KILLED")
seen["ended"] = mlflow.active_run()
third.log({"loss": 2}, 2)
end(third)
third.finish()

with mlflow.start_run(run_name="own", tags={"small": "true"}) as own:
    mlflow.log_metric("mine", 1)
    hub.current_run().log({"theirs": 2}, 3)
    hub.current_run().log_params({"sizes": (1, 2), "lr": 0.001, "seed": 1})
    assert hub.current_run().flush(120)
    mlflow.log_params({"sizes": (1, 2), "seed": 1})
    mlflow.log_param("lr", "1e-3", synchronous=False).wait()
    try:
        mlflow.log_param("seed", 2)
    except mlflow.MlflowException as error:
        seen["changed"] = error.error_code
    seen["own"] = own.info.run_id, own.data.tags
    mlflow.end_run("FAILED")

print(json.dumps(seen))
train("crashed")
mlflow.log_metric("mine", 1)
raise MemoryError
"""


@pytest.fixture(scope="module")
def ran(empty_mlflow_database, tmp_path_factory):
    """The store, what the script saw, and its folder, which is a git repository."""
    folder = tmp_path_factory.mktemp("native")
    store = Store(f"sqlite:///{shutil.copy(empty_mlflow_database, folder / 'chosen.db')}")
    (folder / "train.py").write_text(SCRIPT)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init", "-b", "trunk"], ["add", "train.py"], ["commit", "-m", "Train"]):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    variables = {"STORE": store.uri, "HUB_REPORT_TO": "mlflow", "HUB_CAPTURE": "default"}
    variables |= {"HUB_DIR": str(folder / "hub_runs"), "HUB_FINISH_TIMEOUT": "120"}
    done = subprocess.run(
        [sys.executable, "-u", "train.py"],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert "\nMemoryError" in done.stderr, done.stderr
    assert "could not" not in done.stderr, done.stderr
    return store, json.loads(done.stdout.splitlines()[-1]), folder


def test_a_script_that_never_looks_imports_no_sdk_and_finds_the_run_afterwards(ran):
    store, seen, _ = ran
    assert (seen["imported"], seen["last"]) == (False, store.run("unseen").info.run_id)


def test_a_run_has_what_start_run_would_have_given_it_and_no_more(ran):
    store, _, folder = ran
    run = store.run("unseen")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, text=True).strip()
    assert run.data.tags == {
        "hub.run_id": "unseen",
        "mlflow.runName": "named",
        "mlflow.note.content": "told",
        "mlflow.user": getpass.getuser(),
        "mlflow.source.name": "train.py",
        "mlflow.source.type": "LOCAL",
        "mlflow.source.git.commit": commit,
        "mlflow.source.git.branch": "trunk",
    }
    assert run.info.artifact_uri.startswith(str(folder / "files"))
    assert store.client.list_artifacts(run.info.run_id) == []
    assert 0 < run.data.metrics["system/system_memory_usage_percentage"] < 100
    assert not any(key.startswith("system/") for key in store.run("seen").data.metrics)


def test_fluent_calls_go_to_the_run_that_the_courier_fills(ran):
    store, seen, folder = ran
    run = store.run("seen")
    assert (seen["active"], seen["in_thread"]) == (run.info.run_id, None)
    assert seen["after"] == [None, run.info.run_id]
    assert store.metrics("seen") == {"train/loss": [(1, 1)], "mine": [(1, 2)]}
    listed = {entry["path"] for entry in json.loads(run.data.tags["mlflow.loggedArtifacts"])}
    assert {"mine.json", "tables/hubs.json"} <= listed
    assert hub.read_run("seen", folder / "hub_runs").summary == {"train/loss": 1, "mine": 2}
    assert not (folder / "mlflow.db").exists()


def test_a_nested_run_lies_under_hubs_in_both(ran):
    store, _, folder = ran
    parent, (child,) = (
        store.run("seen").info,
        [r for r in store.runs() if "score" in r.data.metrics],
    )
    assert child.data.tags["mlflow.parentRunId"] == parent.run_id
    assert child.info.experiment_id == parent.experiment_id
    assert hub.read_run(child.info.run_id, folder / "hub_runs").parent == "seen"


def test_each_training_is_one_run_with_the_right_status(ran):
    store, seen, _ = ran
    statuses = [store.status(id) for id in ("unseen", "seen", "given up", "crashed")]
    assert statuses == ["FINISHED", "FINISHED", "KILLED", "FAILED"]
    assert len(store.runs()) == len([*statuses, "child", "own"])
    assert (seen["ended"], store.history("given up", "train/loss")) == (None, [(1, 1), (2, 2)])


def test_the_scripts_own_run_gains_only_what_others_were_given(ran):
    store, seen, _ = ran
    id, tags = seen["own"]
    run = store.client.get_run(id)
    assert (run.data.tags, run.info.status) == (tags, "FAILED")
    assert run.data.metrics == {"mine": 1, "theirs": 2}
    assert len(store.client.get_metric_history(id, "mine")) == 1


def test_a_param_that_hub_set_first_fails_no_call_but_changing_its_own_does(ran):
    store, seen, _ = ran
    params = store.client.get_run(seen["own"][0]).data.params
    assert (params["sizes.v2"], params["lr.v2"], params["seed"]) == ("(1, 2)", "1e-3", "1")
    assert seen["changed"] == "INVALID_PARAMETER_VALUE"


def test_the_variable_that_tells_a_server_is_mlflows():
    from mlflow.server.constants import BACKEND_STORE_URI_ENV_VAR

    assert private.SERVER_VARIABLE == BACKEND_STORE_URI_ENV_VAR


def test_a_renamed_stack_of_active_runs_is_reported(monkeypatch):
    monkeypatch.delattr("mlflow.tracking.fluent._active_run_stack")
    with pytest.raises(hub.PluginError, match=r"mlflow-skinny 3\.\d+.*_active_run_stack"):
        private.active_run_variables()
