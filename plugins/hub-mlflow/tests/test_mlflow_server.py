"""Against a real `mlflow server`, through a proxy that injects faults."""

import base64
import json
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import sqlalchemy.exc
from mlflow_backend import Server
from proxy import Proxy

import hub
from hub.testing import wait_until
from hub_mlflow import private
from hub_mlflow.artifacts import ArtifactStore
from hub_mlflow.connection import Connection
from hub_mlflow.settings import Settings


@pytest.fixture
def proxy(mlflow_server, monkeypatch):
    proxy = Proxy(mlflow_server.port)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.uri)
    yield proxy
    proxy.close()


def log(run, steps):
    for step in steps:
        run.log({"x": step}, step)


def points(steps):
    return [(step, step) for step in steps]


def sync(*arguments):
    command = [sys.executable, "-m", "hub", "sync", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def bad_request(error):
    """What MLflow's server answers when SQLAlchemy raises."""
    return json.dumps({"error_code": "BAD_REQUEST", "message": str(error)}).encode()


POOL = bad_request(sqlalchemy.exc.TimeoutError("QueuePool limit of size 5 reached", code="3o7r"))
TOO_LONG = bad_request(sqlalchemy.exc.DataError("INSERT", (), Exception("value too long")))
CLOSED = bad_request(sqlalchemy.exc.InterfaceError("INSERT", (), Exception("connection closed")))
GATEWAY = b'{"detail": "said the gateway"}'


def test_every_kind_of_data_arrives(mlflow_server, proxy):
    Path("report.txt").write_text("fine")
    with hub.init("over http", config={"lr": 0.5}, report_to="mlflow") as run:
        log(run, range(2_500))
        run.log({"acc@1": float("nan"), "note": "hi"})
        run.log_artifact("report.txt")
    native = mlflow_server.run(run.id)
    assert (native.info.status, native.data.params) == ("FINISHED", {"lr": "0.5"})
    assert mlflow_server.history(run.id, "x") == points(range(2_500))
    assert len(native.data.metrics) == 2
    assert mlflow_server.files(run.id) == {"report.txt": b"fine", "text/note/2500.txt": b"hi"}
    path = f"experiments/{native.info.experiment_id}/runs/{native.info.run_id}"
    assert run.links() == {"mlflow": f"{proxy.uri}/#/{path}?workflowType=machine_learning"}


def test_through_every_passing_fault_each_point_arrives_once(mlflow_server, proxy, warnings_of_hub):
    proxy.close()  # Down at the start.
    with hub.init(report_to="mlflow") as run:
        log(run, range(10))
        assert "Connection refused" in wait_until(warnings_of_hub)[0]
        proxy.fault, proxy.only = "lose the answer", "runs/create"
        proxy.open()
        assert run.flush(120)
        assert proxy.faulted == 1
        proxy.only = ""
        for index, fault in enumerate((503, 429, 500, "lose the answer"), start=1):
            proxy.fault, proxy.faulted = fault, 0
            log(run, range(index * 10, index * 10 + 10))
            wait_until(lambda: not run.flush(0.1) and proxy.faulted >= 3)
            proxy.fault = None
            assert run.flush(120)
    assert mlflow_server.history(run.id, "x") == points(range(50))
    assert len(warnings_of_hub()) == 10  # For each outage, its start and its end.


def test_an_exhausted_pool_is_waited_out_and_what_is_rejected_stays_owed(mlflow_server, proxy):
    with hub.init(report_to="mlflow") as run:
        proxy.fault, proxy.body, proxy.only = 400, POOL, "log-batch"
        log(run, range(10))
        wait_until(lambda: not run.flush(0.1) and proxy.faulted >= 3)
        proxy.fault = None
        assert run.flush(120)
        proxy.fault, proxy.body = 400, TOO_LONG
        log(run, [10])
        assert not run.flush(120)
        proxy.fault = None
        log(run, [11])
    assert mlflow_server.history(run.id, "x") == points([*range(10), 11])
    assert sync(run.dir).returncode == 0
    assert mlflow_server.history(run.id, "x") == points(range(12))


@pytest.mark.parametrize(
    ("status", "body", "error", "cause"),
    [
        (401, GATEWAY, hub.StopError, "HTTP 401.*said the gateway.*MLFLOW_TRACKING_TOKEN"),
        (403, b"<html>", hub.StopError, "403.*MLFLOW_TRACKING_TOKEN"),
        (404, GATEWAY, hub.StopError, "HTTP 404.*Check the tracking URI"),
        (400, GATEWAY, hub.RejectError, "HTTP 400.*said the gateway"),
        (413, GATEWAY, hub.RejectError, "HTTP 413.*said the gateway"),
        (400, b'{"error_code": "UserError"}', hub.RejectError, "HTTP 400.*UserError"),
        (400, TOO_LONG, hub.RejectError, "value too long"),
        (400, CLOSED, hub.RetryError, "connection closed"),
        (409, b'{"error_code": "ABORTED"}', hub.RetryError, "ABORTED"),
        (502, GATEWAY, hub.RetryError, "HTTP 502.*said the gateway"),
    ],
)
def test_an_answer_counts_by_its_status_and_is_shown(proxy, status, body, error, cause):
    connection = Connection(Settings(tracking_uri=proxy.uri))
    proxy.fault, proxy.body = status, body
    with pytest.raises(error, match=cause), connection.calling():
        connection.client.set_tag("run", "key", "value")
    assert proxy.faulted == 1


def artifact_store(proxy):
    connection = Connection(settings := Settings(tracking_uri=proxy.uri))
    native = connection.client.create_run(connection.client.create_experiment(uuid.uuid4().hex))
    return ArtifactStore(connection, native, settings, {}), native.info.run_id


@pytest.mark.parametrize("only", ["runs/get", "mlflow-artifacts"])
def test_the_servers_retry_after_is_passed_on(proxy, only):
    store, _ = artifact_store(proxy)
    proxy.fault, proxy.headers, proxy.only = 429, {"Retry-After": "17"}, only
    with pytest.raises(hub.RetryError) as caught:
        store.put_files({"a.txt": b"x"})
    assert caught.value.after == 17


def test_an_upload_gets_more_time_than_a_request_by_its_size(mlflow_server, proxy, monkeypatch):
    store, id = artifact_store(proxy)
    store.put_files({"small": b"x"})
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    proxy.delay = 1.2
    with pytest.raises(hub.RetryError, match="timed out"):
        store.put_files({"small": b"x"})
    store.put_files({"large": bytes(30 * 2**20)})
    stored = {file.path: file.file_size for file in mlflow_server.client.list_artifacts(id)}
    assert stored["large"] == 30 * 2**20


def test_a_label_or_the_same_params_at_every_step_cost_no_requests(
    mlflow_server, proxy, monkeypatch
):
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with hub.init(report_to="mlflow") as run:
        for step in range(500):
            run.log({"x": step, "phase": "train"}, step)
            run.log_params({"lr": 0.5, "prompt": "x" * 7000})
    assert sync(run.dir).returncode == 0
    names = [path.rpartition("/")[2] for path in proxy.requests]
    assert mlflow_server.history(run.id, "x") == points(range(500))
    assert (names.count("0.txt"), names.count("hub_config.json")) == (1, 1)
    assert len(names) <= 13, names


def test_finish_takes_a_request_for_the_last_rows_and_one_for_the_status(proxy):
    with hub.init(report_to="mlflow") as run:
        run.log({"x": 0, "phase": "train"})
        assert run.flush(120)
        proxy.requests.clear()
        run.log({"x": 1, "phase": "train"})
    assert [path.rpartition("/")[2] for path in proxy.requests] == ["log-batch", "update"]


def test_a_private_name_that_mlflow_drops_is_reported_with_its_version(monkeypatch):
    monkeypatch.delattr("mlflow.utils.rest_utils._get_http_response_with_retries")
    with pytest.raises(hub.PluginError, match=r"mlflow-skinny 3\.\d+.*_get_http_response"):
        private.keep_responses.__wrapped__()


def test_a_server_that_is_killed_and_comes_back_gets_every_point(mlflow_store, tmp_path):
    options = {"mlflow": {"tracking_uri": (server := Server(tmp_path)).uri}}
    with server, hub.init(report_to="mlflow", options=options) as run:
        log(run, range(10))
        assert run.flush(120)
        server.stop()
        log(run, range(10, 20))
        assert not run.flush(1)
        server.start()
    assert mlflow_store.history(run.id, "x") == points(range(20))


@pytest.mark.parametrize("fault", ["gone", "hang", 401])
def test_finish_names_the_command_that_sends_the_rest(mlflow_server, proxy, fault, warnings_of_hub):
    with hub.init(report_to="mlflow", finish_timeout=2) as run:
        log(run, range(5))
        assert run.flush(120)
        proxy.fault, proxy.body = fault, b'{"detail": "no session"}'
        if fault == "gone":
            proxy.close()
        log(run, range(5, 10))
    assert warnings_of_hub()[-1].endswith(f"hub sync {run.dir} --server {proxy.uri}")
    assert ("MLFLOW_TRACKING_TOKEN" in warnings_of_hub()[-1]) == (fault == 401)
    assert mlflow_server.status(run.id) == "RUNNING"
    proxy.close()
    proxy.fault = None
    proxy.open()
    assert sync(run.dir).returncode == 0
    assert mlflow_server.history(run.id, "x") == points(range(10))
    assert mlflow_server.status(run.id) == "FINISHED"


def test_a_broken_artifact_store_holds_up_no_metric(mlflow_server, proxy, warnings_of_hub):
    proxy.fault, proxy.only = 500, "mlflow-artifacts"
    with hub.init(report_to="mlflow", finish_timeout=120) as run:
        run.log_text("note", "hi", 0)
        log(run, range(5))
    assert mlflow_server.history(run.id, "x") == points(range(5))
    assert mlflow_server.status(run.id) == "FINISHED"
    assert "artifact store" in warnings_of_hub()[-1]
    proxy.fault = None
    assert sync().returncode == 0
    assert mlflow_server.files(run.id) == {"text/note/0.txt": b"hi"}


def test_a_param_that_fits_only_in_a_file_is_owed_until_that_is_stored(mlflow_server, proxy):
    proxy.fault, proxy.only = 403, "mlflow-artifacts"
    with hub.init(report_to="mlflow", config={"lr": 0.5, "prompt": "x" * 7000}) as run:
        log(run, [1])
        assert not run.flush(120)
    assert mlflow_server.history(run.id, "x") == points([1])
    proxy.fault = None
    assert sync().returncode == 0
    assert json.loads(mlflow_server.files(run.id)["hub_config.json"])["prompt"] == "x" * 7000


def test_a_password_in_the_uri_is_used_and_never_saved(mlflow_server, proxy, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.uri.replace("//", "//me:hunter2@"))
    monkeypatch.setenv("HUB_OFFLINE", "1")
    with hub.init(report_to="mlflow") as run:
        log(run, [1])
    done = sync()
    assert mlflow_server.history(run.id, "x") == [(1, 1)]
    assert proxy.credentials == {f"Basic {base64.b64encode(b'me:hunter2').decode()}"}
    assert "hunter2" not in done.stdout + done.stderr
    assert [p for p in Path().rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()] == []


def test_sync_to_fills_a_second_server_with_the_original_times(mlflow_store, mlflow_server):
    with hub.init(report_to="mlflow") as run:
        log(run, [3, 4])
    assert (
        sync("--to", "mlflow", "--option", f"mlflow.tracking_uri={mlflow_server.uri}").returncode
        == 0
    )

    def stored(store):
        info = store.run(run.id).info
        history = store.client.get_metric_history(info.run_id, "x")
        return info.start_time, info.end_time, [(m.step, m.value, m.timestamp) for m in history]

    assert stored(mlflow_server) == stored(mlflow_store)
    assert len(stored(mlflow_server)[2]) == 2
