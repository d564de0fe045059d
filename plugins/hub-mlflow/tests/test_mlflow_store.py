"""Against a real SQLite store."""

import enum
import json
import math
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric_name
from mlflow_backend import Store

import hub
from hub.testing import run_python, wait_until
from hub_mlflow.limits import fit_key

pytestmark = pytest.mark.usefixtures("shared_couriers")


def start(project=None, options=None, **arguments):
    return hub.init(project, report_to="mlflow", options={"mlflow": options or {}}, **arguments)


def experiment(store, hub_id):
    return store.client.get_experiment(store.run(hub_id).info.experiment_id)


def test_name_notes_tags_group_and_parent_come_from_the_run(mlflow_store):
    with start("digits", name="base", notes="first try", tags=["small"], group="g") as parent:
        options = {"tags": '{"team": "vision", "n@": 1}'}
        start("digits", options, parent=parent).log({"x": 1})
        child = hub.current_run()
        assert parent.flush(120)
        child.finish()
    native = mlflow_store.run(parent.id)
    assert (native.info.run_name, experiment(mlflow_store, parent.id).name) == ("base", "digits")
    tags = {"mlflow.note.content": "first try", "small": "true", "hub.group": "g"}
    assert tags.items() <= native.data.tags.items()
    tags = {"mlflow.parentRunId": native.info.run_id, "team": "vision", fit_key("n@"): "1"}
    assert tags.items() <= mlflow_store.run(child.id).data.tags.items()


def test_mlflows_variables_win_over_options(mlflow_store, monkeypatch):
    options = {"experiment_name": "option", "tags": {"a": "option", "b": "option"}}
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "platform")
    monkeypatch.setenv("MLFLOW_TAGS", '{"a": "platform"}')
    start("project", options | {"artifact_location": Path("kept here")}, id="r").finish()
    assert experiment(mlflow_store, "r").name == "platform"
    assert experiment(mlflow_store, "r").artifact_location.endswith("here")
    assert {"a": "platform", "b": "option"}.items() <= mlflow_store.run("r").data.tags.items()


def test_a_platforms_run_gets_the_first_run_and_nests_the_rest(mlflow_store, monkeypatch):
    job = mlflow_store.client.create_run("0", run_name="job").info.run_id
    monkeypatch.setenv("MLFLOW_RUN_ID", job)
    monkeypatch.setenv("MLFLOW_NESTED_RUN", "false")
    for id in ("first", "second"):
        with start(options={"run_id": "ignored", "nested_run": True}, id=id) as run:
            run.log({"x": 1})
    first, second = mlflow_store.run("first"), mlflow_store.run("second")
    assert (first.info.run_id, first.info.run_name, first.data.metrics) == (job, "job", {"x": 1})
    assert second.data.tags["mlflow.parentRunId"] == job


def test_the_users_open_run_is_logged_into_or_nested_under_and_left_open(mlflow_store):
    Path("mlflow.db").rename("mine.db")
    script = """
        import hub, mlflow
        mlflow.set_tracking_uri("sqlite:///mine.db")
        mlflow.set_experiment("chosen in code")
        with mlflow.start_run(run_name="mine") as mine:
            for id, nested in (("into", False), ("under", True)):
                options = {"mlflow": {"nested_run": nested}}
                with hub.init(id=id, report_to="mlflow", options=options) as run:
                    run.log({id: 1})
            print(mlflow.get_run(mine.info.run_id).info.status)
        hub.init(id="after", report_to="mlflow")
    """
    assert run_python(script).stdout.split()[-1] == "RUNNING"
    store = Store(f"sqlite:///{Path('mine.db').absolute()}")
    mine, nested = store.run("into"), store.run("under")
    assert (mine.info.run_name, mine.data.metrics) == ("mine", {"into": 1})
    assert (nested.data.tags["mlflow.parentRunId"], nested.info.status) == (
        mine.info.run_id,
        "FINISHED",
    )
    assert {experiment(store, id).name for id in ("into", "under", "after")} == {"chosen in code"}
    assert not Path("mlflow.db").exists()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("MLFLOW_TAGS", "[1]", "MLFLOW_TAGS must be a JSON object"),
        ("DISABLE_MLFLOW_INTEGRATION", "TRUE", "is not ready"),
    ],
)
def test_a_variable_that_stands_in_the_way_is_named(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(hub.HubError, match=message):
        start()


@pytest.mark.parametrize("value", ["perhaps", "-1", "null"])
def test_what_the_built_ins_take_for_off_is_off(monkeypatch, value, warnings_of_hub):
    names = "NESTED_RUN", "MAX_LOG_PARAMS", "FLATTEN_PARAMS", "ENABLE_SYSTEM_METRICS_LOGGING"
    others = "HF_MLFLOW_LOG_ARTIFACTS", "DISABLE_MLFLOW_INTEGRATION"
    for name in (*(f"MLFLOW_{name}" for name in names), *others):
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MLFLOW_TAGS", "null")
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with start() as run:
        (chosen,) = run._session.selection.chosen
    prepared = chosen.prepared
    assert (prepared.log_model, prepared.captures) == (None, ["git"])
    assert prepared.settings.get("max_params") is None
    assert "is no count" in warnings_of_hub()[0]


def test_an_awkward_config_arrives_cut_visibly_and_whole_as_an_artifact(mlflow_store):
    config = {"list": [1], "none": None, "path": Path("a"), "enum": enum.Enum("E", "ON").ON}
    config |= {"long": "x" * 7000, "f1 (macro)": math.inf} | {f"p{i}": i for i in range(250)}
    config["cycle"] = config
    with start(config=config) as run:
        run.log_params({"late": 1})
    params = mlflow_store.run(run.id).data.params
    assert len(params) == 258
    assert [params[key] for key in ("list", "none", "path", "enum")] == ["[1]", "None", "a", "ON"]
    assert (len(params["long"]), params["long"][-26:]) == (6000, "[cut from 7000 characters]")
    whole = json.loads(mlflow_store.files(run.id)["hub_config.json"], parse_constant=pytest.fail)
    assert (whole["long"], whole["late"], whole["f1 (macro)"]) == ("x" * 7000, 1, "Infinity")


def test_texts_at_one_step_are_all_kept_and_a_constant_label_is_stored_once(mlflow_store):
    with start() as run:
        for step, phase in enumerate("aab"):
            run.log({"phase": phase}, step)
        for sample in "xyz":
            run.log_text("sample", sample)
    samples = {"sample/2.txt": b"x", "sample/2-2.txt": b"y", "sample/2-3.txt": b"z"}
    assert mlflow_store.files(run.id, "text") == samples | {
        "phase/0.txt": b"a",
        "phase/2.txt": b"b",
    }


def test_a_param_that_the_script_logged_meanwhile_costs_no_other(mlflow_store, warnings_of_hub):
    with start() as run:
        assert run.flush(120)
        mlflow_store.client.log_param(mlflow_store.run(run.id).info.run_id, "lr", "1e-3")
        run.log_params({"lr": 0.001, "seed": 1})
    expected = {"lr": "1e-3", "lr.v2": "0.001", "seed": "1"}
    assert (mlflow_store.run(run.id).data.params, warnings_of_hub()) == (expected, [])


def test_a_changed_param_stands_beside_the_old_one(mlflow_store, warnings_of_hub):
    for lr in (0.5, 0.25, 0.25, 0.125):
        start(id="r", resume=True, config={"lr": lr, "seed": 1}).finish()
    expected = {"lr": "0.5", "lr.v2": "0.25", "lr.v3": "0.125", "seed": "1"}
    assert (mlflow_store.run("r").data.params, warnings_of_hub()) == (expected, [])


@pytest.mark.parametrize(
    ("ending", "code", "status"),
    [
        ("pass", 0, "FINISHED"),
        ("1 / 0", 1, "FAILED"),
        ("os.kill(os.getpid(), 15)", -signal.SIGTERM, "KILLED"),
    ],
)
def test_a_script_that_never_finishes_its_run_gets_the_right_status(
    mlflow_store, ending, code, status
):
    script = f"""
        import os, hub
        run = hub.init(id="r", report_to="mlflow")
        for step in range(2000):
            run.log({{"x": step}})
        {ending}
    """
    run_python(script, exit_code=code)
    wait_until(lambda: mlflow_store.status("r") == status)
    assert mlflow_store.history("r", "x") == [(step, step) for step in range(2000)]


@pytest.mark.parametrize("kind", ["run", "experiment"])
def test_what_is_deleted_stops_delivery_until_it_is_restored(mlflow_store, kind, warnings_of_hub):
    with start() as run:
        assert run.flush(120)
        id = getattr(mlflow_store.run(run.id).info, f"{kind}_id")
        getattr(mlflow_store.client, f"delete_{kind}")(id)
        run.log({"x": 1})
    assert "Restore it in MLflow" in warnings_of_hub()[-1]
    getattr(mlflow_store.client, f"restore_{kind}")(id)
    subprocess.run([sys.executable, "-m", "hub", "sync"], check=True)
    assert (mlflow_store.history(run.id, "x"), mlflow_store.status(run.id)) == (
        [(0, 1)],
        "FINISHED",
    )


def test_a_new_run_in_a_deleted_experiment_says_so(mlflow_store, warnings_of_hub):
    mlflow_store.client.delete_experiment(mlflow_store.client.create_experiment("old"))
    start("old").finish()
    assert "experiment 'old' is deleted" in warnings_of_hub()[-1]


def test_the_trainer_imports_no_sdk_and_no_secret_reaches_a_backend(mlflow_store):
    script = """
        import sys, hub
        config = {"wandb_api_key": "SECRET", "s3": {"s3_secret_key": "SECRET"}, "lr": 1}
        with hub.init(id="r", config=config, report_to="mlflow,tensorboard") as run:
            run.log({"x": 1})
        print({"mlflow", "tensorboard", "torch", "sqlalchemy", "numpy"} & set(sys.modules))
    """
    assert run_python(script, "--hub_token", "SECRET").stdout == "set()\n"
    assert mlflow_store.run("r").data.params["s3/s3_secret_key"] == "***"
    assert list(Path("runs").glob("r/events.*"))
    assert [p for p in Path().rglob("*") if p.is_file() and b"SECRET" in p.read_bytes()] == []


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.sets(st.text("a./ @:损\n", max_size=6) | st.text(min_size=245, max_size=255), max_size=9))
def test_mlflow_takes_every_renamed_key_and_no_two_collide(keys):
    for key in keys:
        _validate_metric_name(fit_key(key))
        assert len(fit_key(key)) <= 250
    assert len(set(map(fit_key, keys))) == len(keys)


def test_an_old_copy_of_the_folder_does_not_reopen_the_run(mlflow_store):
    with start(id="r") as run:
        run.log({"x": 1})
        shutil.copytree(run.dir, "copies/r")
    subprocess.run([sys.executable, "-m", "hub", "sync", "copies/r"], check=True)
    assert mlflow_store.run("r").info.status == "FINISHED"
    with start(id="r", resume=True) as run:
        assert run.flush(120)
        assert mlflow_store.run("r").info.status == "RUNNING"
