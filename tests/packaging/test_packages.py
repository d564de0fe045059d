"""Builds every distribution, and installs some as a user would, outside the checkout."""

import email
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
PROJECTS = [ROOT, *sorted(ROOT.glob("plugins/hub-*"))]
JOB = """
import importlib.util, hub
with hub.init("digits", config={"lr": 0.5}, report_to="all", finish_timeout=240) as run:
    run.log({"train/loss": 0.25}, 3)
assert hub.read_run(run.id).summary == {"train/loss": 0.25}
assert importlib.util.find_spec("torch") is None
print(*run.trackers)
"""


def call(*command):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    for project in PROJECTS:  # Each wheel is built from its sdist.
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, project)
    return folder


@pytest.fixture
def python(tmp_path):
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    return tmp_path / "env" / "bin" / "python"


def pip(python, *arguments):
    call(sys.executable, "-m", "pip", "--python", python, *arguments)


def test_each_has_its_types_licence_and_metadata(dist):
    wheels = sorted(dist.glob("*.whl"))
    assert len(wheels) == len(list(dist.glob("*.tar.gz"))) == len(PROJECTS)
    for wheel in wheels:
        name, version = wheel.name.split("-")[:2]
        package, about = "hub" if name == "hub_core" else name, f"{name}-{version}.dist-info"
        with zipfile.ZipFile(wheel) as archive:
            files = set(archive.namelist())
            metadata = email.message_from_bytes(archive.read(f"{about}/METADATA"))
        assert {file.partition("/")[0] for file in files} == {package, about}
        assert {f"{package}/py.typed", f"{about}/licenses/LICENSE"} <= files
        assert (metadata["License-Expression"], metadata["Requires-Python"]) == ("MIT", ">=3.11")
        assert len(metadata.get_payload()) > 100, f"{name} needs a README"
        needs = {each.name: each for each in map(Requirement, metadata.get_all("Requires-Dist"))}
        assert "hub" not in needs  # That distribution is someone else's.
        assert name == "hub_core" or "hub-core" in needs
        assert all(">=" in str(each.specifier) for each in needs.values()), name
        with tarfile.open(dist / f"{name}-{version}.tar.gz") as archive:
            assert f"{name}-{version}/LICENSE" in archive.getnames()


def test_the_lowest_environment_pins_the_cores_lower_bounds(dist):
    with zipfile.ZipFile(next(dist.glob("hub_core*.whl"))) as archive:
        (path,) = [name for name in archive.namelist() if name.endswith("METADATA")]
        needs = email.message_from_bytes(archive.read(path)).get_all("Requires-Dist")
    bounds = {need.partition(";")[0].replace(">=", "==") for need in needs}
    assert bounds <= set((ROOT / "requirements/lowest.txt").read_text().split())


def test_from_wheels_trackers_come_and_go_with_their_packages(dist, python):
    pip(python, "install", "--no-compile", "--find-links", dist, "hub-mlflow")
    assert call(python, "-c", JOB) == "mlflow"
    read = """import mlflow
client = mlflow.MlflowClient()
(run,) = client.search_runs([client.get_experiment_by_name("digits").experiment_id])
print(run.info.status, run.data.params, run.data.metrics)"""
    assert call(python, "-c", read) == "FINISHED {'lr': '0.5'} {'train/loss': 0.25}"
    pip(python, "uninstall", "-y", "hub-mlflow")
    pip(python, "install", "--no-compile", "--find-links", dist, "hub-tensorboard")
    assert call(python, "-c", JOB) == "tensorboard"
    assert len(list(Path("runs").glob("*/events.*"))) == 1
    pip(python, "uninstall", "-y", "hub-tensorboard")
    assert call(python, "-c", JOB) == ""
    assert len(json.loads(call(python.with_name("hub"), "ls", "--json"))) == 3


def test_from_a_git_url(python, tmp_path):
    clone = tmp_path / "clone"  # Of the files as they are, committed or not.
    for name in ("hub", "plugins/hub-jsonl"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)
    git = ("git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add hub"]):
        call(*git, *arguments)
    url = f"git+{clone.as_uri()}"
    pip(python, "install", "--no-compile", url, f"{url}#subdirectory=plugins/hub-jsonl")
    assert call(python, "-c", JOB) == "jsonl"
    (losses,) = Path().glob("hub_runs/*/training_logs.jsonl")
    assert json.loads(losses.read_text())["data"]["value"] == 0.25
