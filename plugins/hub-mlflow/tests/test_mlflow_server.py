"""Against a real `mlflow server`, through a proxy that injects faults."""

import base64
import subprocess
import sys
from pathlib import Path

import pytest
from mlflow_backend import Server
from proxy import Proxy

import hub
from hub.testing import wait_until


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
    assert run.links() == {"mlflow": f"{proxy.uri}/#/{path}"}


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
        proxy.fault = fault
        if fault == "gone":
            proxy.close()
        log(run, range(5, 10))
    assert warnings_of_hub()[-1].endswith(f"hub sync {run.dir}")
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
