"""Azure ML, Databricks and SageMaker, as stand-ins on loopback in front of a real MLflow server."""

import json
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from proxy import Proxy

import hub
from hub.testing import install_plugin, run_python
from hub_mlflow.connection import Connection
from hub_mlflow.settings import Settings

ARN = "arn:aws:sagemaker:eu-west-1:123456789012:mlflow-tracking-server/team"


def refusal(status, code, message):
    return status, {"error_code": code, "message": message}


def sync(*arguments):
    subprocess.run([sys.executable, "-m", "hub", "sync", *arguments], check=True)


@pytest.fixture
def front(mlflow_server):
    proxy = Proxy(mlflow_server.port)
    yield proxy
    proxy.close()


@pytest.fixture
def install(monkeypatch, tmp_path_factory):
    def install(group, scheme, name):
        folder, target = tmp_path_factory.mktemp("plugin"), f"mlflow_platforms:{name}"
        install_plugin(monkeypatch, folder, scheme, target, group=group, distribution=name)

    return install


@pytest.fixture
def azure(front, install, monkeypatch):
    def gate(path, headers, body):
        if "get-by-name" in path and "%2F" in path:
            return refusal(404, "RESOURCE_DOES_NOT_EXIST", "No such experiment.")
        return None

    install("mlflow.tracking_store", "azureml", "AzureStore")
    install("mlflow.artifact_repository", "azureml", "AzureArtifacts")
    front.gate, front.tracking_uri = gate, front.uri.replace("http", "azureml")
    return front


@pytest.mark.parametrize("script_has_ended_its_run", [False, True])
def test_an_azure_jobs_token_is_used_after_the_script_has_started_its_run(
    azure, mlflow_server, script_has_ended_its_run
):
    job, id = mlflow_server.client.create_run("0").info.run_id, uuid.uuid4().hex
    script = f"""
        import hub, mlflow
        mlflow.start_run()
        if {script_has_ended_its_run}:
            mlflow.end_run()
        hub.init(id={id!r}, report_to="mlflow").log({{"x": 1}})
    """
    variables = {"MLFLOW_TRACKING_URI": azure.tracking_uri, "MLFLOW_TRACKING_TOKEN": "the job's"}
    variables |= {"MLFLOW_RUN_ID": job, "AZUREML_RUN_ID": job, "MLFLOW_EXPERIMENT_ID": "0"}
    run_python(script, env=variables)
    stored = mlflow_server.run(id)
    assert (stored.data.metrics, stored.info.run_id != job) == ({"x": 1}, script_has_ended_its_run)
    assert azure.credentials == {"Bearer the job's"}


def test_on_azure_a_path_that_is_taken_gets_a_version_and_a_slash_is_replaced(
    azure, mlflow_server, tmp_path, warnings_of_hub
):
    options = {"tracking_uri": azure.tracking_uri, "artifact_location": f"azureml://{tmp_path}/az"}
    given = {"project": f"team/{uuid.uuid4().hex}", "report_to": "mlflow"}
    Path("net").mkdir()
    Path("break off cut.txt").touch()
    Path("cut.txt").write_text("whole")
    with hub.init(**given, options={"mlflow": options}) as run:
        for name in ("a", "b"):
            Path("net", name).write_text(name)
            run.log_artifact("net")
            Path("net", name).rename("note.txt")
            Path("net", "config").write_text(name)
            run.log_artifact("note.txt")
        run.log_artifact("cut.txt")
        run.log_params({"prompt": "x" * 600})
        assert run.flush(120)
        run.log_params({"late": 1})
    with hub.init(**given, options={"mlflow": options}) as second:
        pass

    def files():
        (top,) = Path("az").glob("*/artifacts")
        return {str(p.relative_to(top)): p.read_text() for p in top.rglob("*") if p.is_file()}

    stored = files()
    sync(run.dir, "--from-start", "--server", azure.tracking_uri)
    assert files() == stored
    assert json.loads(stored.pop("hub_config.json")) == {"prompt": "x" * 600}
    assert json.loads(stored.pop("v2/hub_config.json")) == {"prompt": "x" * 600, "late": 1}
    assert stored == {"net/a": "a", "v2/net/b": "b", "v2/net/config": "a"} | (
        {"note.txt": "a", "v2/note.txt": "b", "cut.txt": "", "v2/cut.txt": "whole"}
    )
    assert len({mlflow_server.run(each.id).info.experiment_id for each in (run, second)}) == 1
    assert warnings_of_hub() == []


def test_sagemaker_is_told_the_arn_of_an_option(front, mlflow_server, install, monkeypatch):
    def gate(path, headers, body):
        return None if headers["x-mlflow-sm-tracking-server-arn"] == ARN else (403, {})

    install("mlflow.tracking_store", "arn", "SageMakerStore")
    install("mlflow.request_header_provider", "arn", "SageMakerHeaders")
    monkeypatch.setenv("SAGEMAKER_MLFLOW_CUSTOM_ENDPOINT", front.uri)
    front.gate = gate
    with hub.init(report_to="mlflow", options={"mlflow": {"tracking_uri": ARN}}) as run:
        run.log({"x": 1})
    stored = mlflow_server.run(run.id)
    assert (stored.data.metrics, stored.info.status) == ({"x": 1}, "FINISHED")
    assert run.links() == {"mlflow": f"run {stored.info.run_id} in {ARN}"}


NOTEBOOK = """
    import sys, types
    from unittest import mock
    import IPython, hub

    context = types.SimpleNamespace(
        isInNotebook=True, isInJob=False, notebookId={id!r}, notebookPath={path!r},
        apiUrl={url!r}, apiToken="in/memory", sslTrustAll=False,
        workspaceUrl=None, workspaceId="1", browserHostName=None,
    )
    sys.modules["dbruntime"] = types.ModuleType("dbruntime")
    sys.modules["dbruntime.databricks_repl_context"] = mock.Mock(get_context=lambda: context)
    IPython.InteractiveShell.instance(user_ns={{"dbutils": mock.MagicMock()}})
    with hub.init(id={run!r}, report_to="mlflow") as run:
        run.log({{"x": 1}})
"""


@pytest.fixture
def workspace(front, monkeypatch):
    """Takes one token, and as an experiment's name only a path where no notebook lies."""

    def gate(path, headers, body):
        if not path.startswith("/api/"):
            return 404, {}
        if headers["Authorization"] != "Bearer in/memory":
            return refusal(403, 403, "Invalid access token.")
        name = json.loads(body)["name"] if path.endswith("experiments/create") else "/"
        if not name.startswith("/") or name == "/Users/me/notebook":
            return refusal(400, "INVALID_PARAMETER_VALUE", f"Invalid experiment name {name}.")
        return None

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
    front.gate = gate
    return front


def in_a_notebook(workspace, mlflow_server, path, **variables):
    """Returns the run's id, which is also the name of the experiment that has the notebook's id."""
    run = uuid.uuid4().hex
    own = mlflow_server.client.create_experiment(run)
    script = NOTEBOOK.format(id=own, path=path, url=workspace.uri, run=run)
    done = run_python(script, env={"DATABRICKS_RUNTIME_VERSION": "16.4", **variables})
    saved = b"".join(file.read_bytes() for file in Path().rglob("*") if file.is_file())
    assert b"token:***@127.0.0.1" in saved
    assert "memory" not in saved.decode(errors="replace") + done.stdout + done.stderr
    return run


def experiment_name(mlflow_server, run):
    return mlflow_server.client.get_experiment(mlflow_server.run(run).info.experiment_id).name


def test_a_databricks_notebook_gives_its_experiment_and_its_token(workspace, mlflow_server):
    run = in_a_notebook(workspace, mlflow_server, "/Users/me/notebook")
    assert (mlflow_server.history(run, "x"), mlflow_server.status(run)) == ([(0, 1)], "FINISHED")
    assert experiment_name(mlflow_server, run) == run


def test_a_repo_notebooks_run_can_be_synced_from_outside(workspace, mlflow_server, monkeypatch):
    run = in_a_notebook(workspace, mlflow_server, "/Repos/me/repo/notebook", HUB_OFFLINE="1")
    monkeypatch.setenv("DATABRICKS_HOST", workspace.uri)
    monkeypatch.setenv("DATABRICKS_TOKEN", "in/memory")
    sync()
    assert mlflow_server.history(run, "x") == [(0, 1)]
    assert experiment_name(mlflow_server, run) == "/Repos/me/repo/notebook"


def test_outside_a_notebook_databricks_needs_credentials_and_a_path(
    workspace, monkeypatch, warnings_of_hub
):
    with pytest.raises(hub.SelectionError, match="no credentials for Databricks"):
        hub.init("/Shared/vision", report_to="mlflow")
    monkeypatch.setenv("DATABRICKS_HOST", workspace.uri)
    monkeypatch.setenv("DATABRICKS_TOKEN", "expired")
    with pytest.raises(hub.OptionError, match=r"'vision' is none.*option experiment_name"):
        hub.init("vision", report_to="mlflow")
    with hub.init("/Shared/vision", report_to="mlflow") as run:
        run.log({"x": 1})
    assert "DATABRICKS_TOKEN" in warnings_of_hub()[-1]


@pytest.mark.parametrize(
    ("status", "error"), [(401, hub.StopError), (400, hub.RejectError), (500, hub.RetryError)]
)
def test_a_gateway_before_databricks_counts_by_its_status(workspace, status, error):
    settings = Settings(tracking_uri="databricks", server=workspace.uri.replace("//", "//t:t@"))
    workspace.fault, workspace.only, workspace.body = status, "/api/", b'{"detail": "gateway"}'
    connection = Connection(settings)
    with pytest.raises(error, match=f"HTTP {status}.*gateway"), connection.calling():
        connection.client.set_tag("run", "key", "value")


@pytest.mark.parametrize(
    ("uri", "package"), [(ARN, "sagemaker-mlflow"), ("azureml://127.0.0.1:1", "azureml-mlflow")]
)
def test_a_platforms_missing_package_is_named_at_init(uri, package):
    with pytest.raises(hub.SelectionError, match=f"pip install {package}"):
        hub.init(report_to="mlflow", options={"mlflow": {"tracking_uri": uri}})
