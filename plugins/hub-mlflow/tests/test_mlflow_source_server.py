"""Importing from a real `mlflow server`, through a proxy that counts requests and adds faults."""

import contextlib
import json
import math
import uuid
from pathlib import Path

import pytest
from mlflow.entities import LoggedModelOutput, Metric
from PIL import Image
from proxy import Proxy

import hub
from hub_mlflow import private
from hub_mlflow.source import server

T = 1_700_000_000_000


@pytest.fixture
def proxy(mlflow_server, monkeypatch):
    monkeypatch.setattr(server, "PAUSES", (0, 0))
    with contextlib.closing(Proxy(mlflow_server.port)) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def project(mlflow_server, tmp_path_factory):
    client, name = mlflow_server.client, uuid.uuid4().hex
    experiment = client.create_experiment(name)
    for day in range(6):
        id = client.create_run(experiment, T + day * 86_400_000, {}, f"run {day}").info.run_id
        client.log_batch(id, [Metric(k, s + day, T + s, s) for k in "ab" for s in range(7)])
        if day == 0:
            client.log_image(id, Image.new("L", (2, 2)), key="val/shots", step=3)
            client.log_text(id, "hello", "notes/deep/first.txt")
            model = client.create_logged_model(experiment, "net", source_run_id=id).model_id
            client.log_outputs(id, [LoggedModelOutput(model, 0)])
            (weights := tmp_path_factory.mktemp("model") / "weights").write_text("123")
            client.log_model_artifact(model, str(weights))
    client.delete_run(id)
    return name


def count(proxy, endpoint):
    return sum(path.endswith(endpoint) for path in proxy.requests)


def test_every_page_arrives_through_passing_faults(proxy, project, monkeypatch):
    monkeypatch.setattr(server, "PAGE_RUNS", 2)
    monkeypatch.setattr(server, "PAGE_POINTS", 3)
    faults = {"experiments/search": [503, 429], "get-history": [500], "/artifacts/": [502]}

    def gate(path, *_):
        pending = next((left for part, left in faults.items() if part in path), None)
        return (pending.pop(), {}) if pending else None

    proxy.gate = gate
    *reports, rest = hub.import_runs(
        f"{proxy.uri}/#/experiments/1", project=project, artifacts=True
    )
    assert ([each.problems for each in reports], rest.left_out) == ([[]] * 5, {"deleted runs": 1})
    assert (count(proxy, "runs/search"), any(faults.values())) == (3, False)
    assert count(proxy, "get-history") > 5 * 2 * 3
    for day, report in enumerate(reports):
        rows = [(row.step, row.values) for row in hub.read_run(report.id).logged(hub.Metrics)]
        assert rows == [(step, dict.fromkeys("ab", step + day)) for step in range(7)]
    run = hub.read_run(reports[0].id)
    assert [(image.key, image.step) for image in run.logged(hub.Image)] == [("val/shots", 3)]
    notes, net = map(run.file, run.logged(hub.Artifact))
    assert [(notes / "deep/first.txt").read_text(), (net / "weights").read_text()] == [
        "hello",
        "123",
    ]


def test_filters_go_to_the_server_and_one_that_it_refuses_is_applied_here(proxy, project):
    queries = []

    def names(refusal=None, **filters):
        def gate(path, _, body):
            if "runs/search" in path and (query := json.loads(body).get("filter")):
                queries.append(query)
                return refusal
            return None

        proxy.gate = gate
        found = hub.import_runs(proxy.uri, project=project, dry_run=True, **filters)
        return [each.name for each in found if each.id]

    assert names(since="2023-11-16T12:00Z", until="2023-11-18T12:00Z") == ["run 2", "run 3"]
    assert names(name="r?n 4*") == names((400, {}), name="r?n 4*") == ["run 4"]
    assert ["start_time" in queries[0], "LIKE 'r_n 4%'" in queries[1]] == [True, True]
    assert names(name="it's") == []


def test_a_server_that_is_dead_or_refuses_says_so_at_once(proxy, project, monkeypatch):
    proxy.fault, proxy.only = 503, "get-history"
    reports = hub.import_runs(proxy.uri, project=project)
    assert [each.outcome for each in reports] == ["failed"] * 5 + ["left out"]
    assert proxy.faulted <= 2 * (3 + 4)  # Only the first run waits for it.
    proxy.fault, proxy.only = 401, ""
    with pytest.raises(hub.SourceError, match="MLFLOW_TRACKING_TOKEN"):
        hub.import_runs(proxy.uri)
    monkeypatch.setattr(server, "FIRST_ANSWER_SECONDS", 1)
    monkeypatch.setattr(server, "PAUSES", (3_600,))
    proxy.fault = "hang"
    with pytest.raises(hub.SourceError, match=r"not available.*timed out"):
        hub.import_runs(proxy.uri)
    proxy.close()
    with pytest.raises(hub.SourceError, match=r"not available.*Connection refused"):
        hub.import_runs(proxy.uri)


def test_credentials_go_to_no_other_server_and_no_name_leads_out(
    mlflow_server, proxy, project, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "mine")
    with contextlib.closing(Proxy(mlflow_server.port)) as other:
        uris = [
            f"{other.uri}/api/2.0/mlflow-artifacts/artifacts/x",
            f"{proxy.uri}@127.0.0.1:{other.port}/api/2.0/mlflow-artifacts/artifacts/x",
            f"mlflow-artifacts://127.0.0.1:{other.port}/x",
        ]
        infos = [{"run_id": str(n) * 32, "artifact_uri": uri} for n, uri in enumerate(uris)]
        runs = [{"info": info | {"status": "FINISHED", "start_time": T}} for info in infos]
        proxy.gate = lambda url, *_: (200, {"runs": runs}) if "runs/search" in url else None
        reports = hub.import_runs(proxy.uri, project=project, artifacts=True)
        assert ["from.artifact_root" in each.problems[0] for each in reports] == [True] * 3
        assert (other.requests, proxy.credentials) == ([], {"Bearer mine"})
        named = {"artifact_root": other.uri}
        assert hub.import_runs(proxy.uri, project=project, source_options=named)[0].ok
        assert other.requests
    for path in ("../../outside", "/outside", "a/b"):
        listed = 200, {"files": [{"path": path, "is_dir": False, "file_size": 1}]}
        proxy.gate = lambda url, *_, listed=listed: listed if "artifacts?" in url else None
        (report,) = hub.import_runs(proxy.uri, project=project, name="run 1", artifacts=True)
        assert "Its files cannot be read" in report.problems[0]
    assert not list(Path().rglob("outside"))


def test_a_run_moves_from_a_database_to_a_server_and_verifies(mlflow_store, proxy, monkeypatch):
    monkeypatch.delenv("HUB_CAPTURE")  # The sandbox's would hold the system metric back.
    client = mlflow_store.client
    id = client.create_run("0", T, {"team": "a"}).info.run_id
    values = {"a:b": -math.inf, "nan": math.nan, "system/cpu_utilization_percentage": 12.5}
    client.log_batch(id, [Metric(key, value, T + 123, 1) for key, value in values.items()])
    client.log_image(id, Image.new("L", (2, 2)), key="val/shots", step=3)
    client.log_text(id, "hello", "notes/first.txt")
    client.set_terminated(id, "FAILED")
    options = {"mlflow": {"tracking_uri": proxy.uri}}
    (report,) = hub.import_runs(
        "mlflow.db", to="mlflow", options=options, artifacts=True, verify=True
    )
    (verdict,) = report.verdicts
    assert (report.problems, verdict.differences, verdict.compared) == ([], [], 6)


def test_databricks_is_read_with_its_token(proxy, project, monkeypatch):
    monkeypatch.setattr(server, "PAGE_POINTS", 4)
    monkeypatch.setenv("DATABRICKS_HOST", proxy.uri)
    monkeypatch.setenv("DATABRICKS_TOKEN", "mine")
    proxy.gate = lambda path, *_: None if path.startswith("/api/") else (404, {})
    (report,) = hub.import_runs("databricks", project=project, name="run 1")
    assert (report.added["metrics"], proxy.credentials - {None}) == (14, {"Bearer mine"})


def test_a_private_name_for_reading_that_mlflow_drops_is_reported():
    for use in (private.downloader, lambda client: private.history_page(client, "", "", 1, None)):
        with pytest.raises(hub.PluginError, match=r"mlflow-skinny 3\.\d+"):
            use(object())
