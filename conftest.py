"""Keeps every test on this machine, and offers the real backends as fixtures."""

import contextlib
import dataclasses
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import filelock
import pytest

pytest.register_assert_rewrite(
    "call_orders",
    "command_line",
    "file_sources",
    "mlflow_backend",
    "promises",
    "tensorboard_backend",
)

for name in list(os.environ):
    if name.startswith(
        (
            "MLFLOW_",
            "SWANLAB_",
            "WANDB_",
            "TENSORBOARD_",
            "HF_MLFLOW_",
            "AML_",
            "CLEARML_",
            "TRAINS_",
            "TRACKIO_",
            "COMET_",
        )
    ):
        del os.environ[name]
os.environ.update(
    CLEARML_CONFIG_FILE=os.devnull,
    COMET_AUTO_LOG_CO2="false",
    COMET_AUTO_LOG_ENV_DETAILS="false",  # It would ask the cloud metadata address.
    COMET_DISABLE_AUTO_LOGGING="1",
    COMET_ERROR_TRACKING_ENABLE="false",
    COMET_INTERNAL_REPORTING="false",
    COMET_START_ONLINE="false",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    OMP_NUM_THREADS="1",
    RAY_USAGE_STATS_ENABLED="0",
    WANDB_ERROR_REPORTING="false",
    WANDB_MODE="offline",
    WANDB_X_DISABLE_META="true",
    WANDB_X_DISABLE_STATS="true",
)
SUPPORT = Path(__file__).parent / "tests" / "support"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(SUPPORT), os.getenv("PYTHONPATH")]))


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """One worker collects before the others, or each would compile the same fresh libraries."""
    if hasattr(session.config, "workerinput"):
        collected = Path(session.config.option.basetemp).with_name("collected")
        with filelock.FileLock(collected.with_suffix(".lock")):
            if not collected.exists():
                collected.touch()
                return (yield)
    return (yield)


@pytest.fixture(autouse=True)
def _no_state_left_in_libraries():
    """Lightning's MLflow logger sets the process's tracking URI, and a crashed accelerate loop
    leaves its loader in the next Accelerator."""
    with mock.patch.dict(os.environ):
        yield
        if mlflow := sys.modules.get("mlflow"):
            mlflow.set_tracking_uri(None)
        if accelerate := sys.modules.get("accelerate.state"):
            accelerate.GradientState._reset_state()


@pytest.fixture(scope="module")
def shared_couriers(tmp_path_factory):
    """A module's tests reuse couriers, as the runs of a sweep do, and so import a slow SDK once.

    The couriers have one working folder and home, in place of each test's own.
    """
    from hub.delivery.launch import Surroundings
    from hub.delivery.pool import dismiss_idle_couriers

    folder, current = str(tmp_path_factory.mktemp("couriers")), Surroundings.current

    def shared(job):
        own = current(job)
        environment = own.environment | {"HOME": folder, "PYTEST_CURRENT_TEST": ""}
        return dataclasses.replace(own, cwd=folder, environment=environment)

    with (
        mock.patch.object(Surroundings, "current", shared),
        mock.patch("hub.testing.fixtures.dismiss_idle_couriers"),
    ):
        yield
    dismiss_idle_couriers()


@pytest.fixture(scope="session")
def empty_mlflow_database(tmp_path_factory):
    """Creating one takes seconds, so tests copy this one."""
    from mlflow_backend import create_database

    return create_database(tmp_path_factory.mktemp("template") / "mlflow.db")


@pytest.fixture
def mlflow_store(empty_mlflow_database, tmp_path):
    """A real SQLite store, where hub-mlflow puts it by default."""
    from mlflow_backend import Store

    return Store(f"sqlite:///{shutil.copy(empty_mlflow_database, tmp_path / 'mlflow.db')}")


@pytest.fixture(scope="session")
def mlflow_server(empty_mlflow_database, tmp_path_factory):
    """A real `mlflow server` on loopback, shared by the tests: give runs ids of their own."""
    from mlflow_backend import Server

    folder = tmp_path_factory.mktemp("server")
    shutil.copy(empty_mlflow_database, folder / "mlflow.db")
    with Server(folder) as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    from s3_backend import S3

    with contextlib.closing(S3()) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An S3 stand-in on loopback, with an empty bucket at `s3.url`."""
    s3_server.new_bucket(monkeypatch)
    return s3_server


@pytest.fixture
def fakes(monkeypatch, tmp_path_factory):
    """Installs the trackers of `fake_trackers`, and keeps the real ones out of `"all"`."""
    import fake_trackers

    return fake_trackers.install(monkeypatch, tmp_path_factory.mktemp("plugins"))


@pytest.fixture
def cli(monkeypatch, capsys, caplog):
    """Runs the command in this process: into a pipe, or a terminal with so many `columns`."""
    from command_line import caller

    return caller(monkeypatch, capsys, caplog)


@pytest.fixture
def warnings_of_hub(caplog):
    """A function that gives hub's warnings so far."""
    return lambda: [
        record.getMessage()
        for record in caplog.get_records("call")
        if record.name == "hub" and record.levelname == "WARNING"
    ]
