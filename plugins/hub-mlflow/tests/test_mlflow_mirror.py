"""Scripts that call MLflow themselves. One runs for many tests, since importing it is slow."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest
from mlflow.entities import Metric
from mlflow_backend import Store

import hub
from hub.plugins import CellImage, read_table
from hub_mlflow import translation

SCRIPT = """
import multiprocessing, os, pathlib, sys, threading, time
import mlflow, numpy as np
from matplotlib.figure import Figure
from mlflow.entities import Metric, Param, RunTag
from sklearn.linear_model import LinearRegression

def work(run_id, step):
    mlflow.MlflowClient().log_metric(run_id, "worker", step, step=step)

client = mlflow.MlflowClient()
old = os.environ["OLD"]
client.set_tag(old, "stage", "archived")
client.log_metric(old, "backfilled", 1)
with mlflow.start_run(run_id=os.environ["RETAGGED"]):
    mlflow.set_tag("stage", "best")

mlflow.set_experiment("digits")
with mlflow.start_run(run_name="first", tags={"team": "a"}, description="notes") as run:
    mlflow.log_param("lr", 0.1)
    mlflow.log_params({"act": "gelu", "zip": "007"})
    mlflow.log_metric("loss", np.float32(2), step=5, timestamp=1_500_000_000_000)
    mlflow.log_metrics({"loss": 1, "acc": 0.5}, step=7, synchronous=False)
    client.log_batch(
        run.info.run_id,
        [Metric("loss", 0.5, 1_600_000_000_000, 9)],
        [Param("depth", "3")],
        [RunTag("small", "true")],
    )
    thread = threading.Thread(target=work, args=(run.info.run_id, 1))
    thread.start()
    thread.join()
    fork = multiprocessing.get_context("fork").Process(target=work, args=(run.info.run_id, 2))
    fork.start()
    fork.join()
    mlflow.set_tag("mlflow.runName", "everything")
    mlflow.log_text("héllo", "notes/a.txt")
    mlflow.log_text("<b>page</b>", "page.html")
    mlflow.log_dict({"a": 1, "password": "x7Kq2mZp"}, "config/a.json")
    mlflow.log_figure(Figure(figsize=(1, 1)), "plots/curve.png")
    mlflow.log_image(np.eye(4), key="val/now", step=3, synchronous=True)
    mlflow.log_image(np.eye(4), key="val/later", step=4, synchronous=False)
    mlflow.flush_artifact_async_logging()
    for number in range(2):
        mlflow.log_table({"n": [number], "seen": [mlflow.Image(np.eye(4))]}, "rows.json")
    pathlib.Path("out/sub").mkdir(parents=True)
    pathlib.Path("out/sub/w.bin").write_text("w")
    mlflow.log_artifact("out/sub/w.bin", "weights")
    mlflow.log_artifacts("out")
    with mlflow.start_run(run_name="child", nested=True, log_system_metrics=True) as child:
        mlflow.log_metric("system/mine", 1, step=8)
        while len(client.get_run(child.info.run_id).data.metrics) < 2:
            time.sleep(0.05)
        mlflow.end_run("KILLED")
with mlflow.start_run(run_id=run.info.run_id):
    mlflow.log_metric("loss", 0.25, step=11)

mlflow.sklearn.autolog(log_datasets=False, log_model_signatures=False)
mlflow.models.infer_pip_requirements = lambda *_, **__: []  # It starts a slow process.
x, y = np.eye(3), np.arange(3)
model = LinearRegression().fit(x, y)
model.score(x, y)
client.update_run(mlflow.last_active_run().info.run_id, name="autolog")

pooled = client.create_run("0", run_name="pooled").info.run_id
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.starmap(work, [(pooled, step) for step in range(4)], chunksize=1)
client.set_terminated(pooled)

mlflow.start_run(run_name="crashed")
mlflow.log_metric("loss", 1)
raise MemoryError
"""


class Outcome:
    """What the script left in MLflow and in hub, each by the name of MLflow's run."""

    def __init__(self, folder, store):
        self.folder, self.store = folder, store
        self.native = {run.info.run_name: run for run in store.runs()}

    def __getitem__(self, name):
        return hub.read_run(self.native[name].info.run_id, self.folder / "hub_runs")

    def events(self, name, kind):
        return [event for event, _ in self[name].folder.events() if isinstance(event, kind)]


@pytest.fixture(scope="module")
def outcome(empty_mlflow_database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirror")
    store = Store(f"sqlite:///{shutil.copy(empty_mlflow_database, folder / 'mlflow.db')}")
    variables = {"MLFLOW_SYSTEM_METRICS_SAMPLING_INTERVAL": "0.1"}
    for name in ("OLD", "RETAGGED"):
        variables[name] = store.client.create_run("0", run_name=name).info.run_id
        store.client.set_terminated(variables[name])
    (folder / "train.py").write_text(textwrap.dedent(SCRIPT))
    command = [sys.executable, "-m", "hub", "run", "--report-to", "none", "--"]
    done = subprocess.run(
        [*command, sys.executable, "train.py"],
        cwd=folder,
        env=os.environ | variables | {"HUB_DIR": str(folder / "hub_runs")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "\nMemoryError" in done.stderr, done.stderr
    assert "could not" not in done.stderr, done.stderr
    return Outcome(folder, store)


def points(run, key):
    return sorted((point.step, point.value) for point in run.history(key))


def test_each_run_that_the_script_works_on_is_one_hub_run(outcome):
    worked_on = outcome.native.keys() - {"OLD", "RETAGGED"}
    assert len(hub.list_runs(outcome.folder / "hub_runs")) == len(worked_on)
    assert {name: outcome[name].status for name in worked_on} == {
        "everything": "finished",
        "child": "killed",
        "autolog": "finished",
        "pooled": "finished",
        "crashed": "failed",
    }
    assert outcome["child"].parent == outcome["everything"].id


def test_metrics_keep_their_steps_and_times_however_they_are_logged(outcome):
    run = outcome["everything"]
    assert points(run, "loss") == [(5, 2), (7, 1), (9, 0.5), (11, 0.25)]
    assert [run.history("loss")[index].time for index in (0, 2)] == [1.5e9, 1.6e9]
    assert points(run, "worker") == [(1, 1), (2, 2)]
    assert points(outcome["pooled"], "worker") == [(step, step) for step in range(4)]
    assert {row.origin for row in run.rows()} == {("mlflow",)}


def test_params_and_tags_describe_the_run(outcome):
    run = outcome["everything"]
    assert (run.project, run.name, run.notes, run.tags) == (
        "digits",
        "everything",
        "notes",
        ["small"],
    )
    assert run.params == {"lr": 0.1, "act": "gelu", "zip": "007", "depth": 3, "tags/team": "a"}


def test_media_come_once_and_without_mlflows_own_files(outcome):
    def events(kind):
        return outcome.events("everything", kind)

    images = {event.key: event.step for event in events(hub.Image)}
    assert (images, len(events(hub.Image))) == ({"plots/curve": 1, "val/now": 3, "val/later": 4}, 3)
    assert [(event.key, event.value) for event in events(hub.Text)] == [("notes/a", "héllo")]
    assert [event.key for event in events(hub.Html)] == ["page"]
    assert [e.name for e in events(hub.Artifact)] == ["config/a.json", "weights/w.bin", "sub"]
    top = outcome["everything"].folder.path
    config = top / events(hub.Artifact)[0].path
    assert config.read_text().split() == ["{", '"a":', "1,", '"password":', '"***"', "}"]
    assert [(event.key, event.append) for event in events(hub.Table)] == [("rows", True)] * 2
    rows = [row for event in events(hub.Table) for row in read_table(top / event.path).rows]
    assert [(number, type(seen)) for number, seen in rows] == [(0, CellImage), (1, CellImage)]


def test_mlflows_system_metrics_are_no_steps(outcome):
    assert "system/cpu_utilization_percentage" in outcome.native["child"].data.metrics
    assert outcome["child"].summary == {"system/mine": 1}


def test_autologs_params_scores_and_model_arrive_once(outcome):
    run, native = outcome["autolog"], outcome.native["autolog"]
    assert "LinearRegression_score_x" in native.data.metrics
    assert {key: points(run, key) for key in native.data.metrics} == {
        key: [(0, value)] for key, value in native.data.metrics.items()
    }
    assert run.params["fit_intercept"] is True
    (model,) = [event for event in outcome.events("autolog", hub.Artifact) if event.kind == "model"]
    assert (run.folder.path / model.path / "MLmodel").is_file()


def test_a_sync_does_not_send_a_run_back(outcome):
    command = [sys.executable, "-m", "hub", "sync", str(outcome["child"].dir), "--to", "mlflow"]
    done = subprocess.run(command, cwd=outcome.folder, capture_output=True, text=True, check=True)
    assert "has it already" in done.stdout
    assert len(outcome.store.runs()) == len(outcome.native)


@pytest.mark.parametrize(
    "value", [1, -0.5, 1e-05, True, None, "007", "1.10", "1e5", "2-1", "1.2.3", "[1]", "nan"]
)
def test_a_param_gets_its_type_back_only_if_no_character_is_lost(value):
    restored = translation.from_param(value)
    assert (restored, type(restored)) == (value, type(value))


def test_a_batch_keeps_each_value_but_not_its_repeats_for_models():
    given = [("a", 1, 0), ("a", 1, 0), ("b", 2, 0), ("a", 3, 0), ("a", 3, 1)]
    rows = translation.from_metrics(Metric(key, value, 2000, step) for key, value, step in given)
    assert list(rows) == [({"a": 1, "b": 2}, 0, 2), ({"a": 3}, 0, 2), ({"a": 3}, 1, 2)]
