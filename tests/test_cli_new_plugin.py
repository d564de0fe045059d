import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import hub
from hub.cli.new_plugin import Kind, new_plugin
from hub.testing import run_python


def python(*arguments, cwd=None):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scaffolds")
    python("-m", "hub", "new-plugin", "My-Store", cwd=folder)
    python("-m", "hub", "new-plugin", "hub_be_patient", "--kind", "callback", cwd=folder)
    python("-m", "hub", "new-plugin", "old-logs", "--kind", "source", cwd=folder)
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
    python("-m", "pip", "install", *offline, "--target", folder / "site", *folder.glob("hub-*"))
    return folder


@pytest.fixture
def installed(built, monkeypatch, fakes):
    monkeypatch.setenv("PYTHONPATH", str(built / "site"), prepend=os.pathsep)
    return built


def test_each_kind_is_discovered_and_ready(installed):
    rows = json.loads(python("-m", "hub", "plugins", "--json"))
    found = {(r["kind"], r["name"], r["distribution"]) for r in rows if r["ready"]}
    assert ("tracker", "my-store", "hub-my-store") in found
    assert ("callback", "be_patient", "hub-be-patient") in found
    assert {("source", "old-logs", "hub-old-logs"), ("source", "files", "hub-core")} <= found
    assert (installed / "site/hub_my_store/py.typed").exists()


@pytest.mark.parametrize(
    ("package", "least"), [("hub-my-store", 16), ("hub-be-patient", 3), ("hub-old-logs", 5)]
)
def test_the_package_passes_its_own_tests(installed, tmp_path, package, least):
    output = python("-m", "pytest", "-q", "--basetemp", tmp_path / "kit", installed / package)
    assert int(re.match(r"(\d+) passed", output.splitlines()[-1])[1]) >= least


def test_the_readmes_examples_run_and_the_tracker_stores_data(installed):
    readmes = [path.read_text() for path in installed.glob("hub-*/README.md")]
    examples = [re.search(r"```python\n(.*?)```", text, re.DOTALL)[1] for text in readmes]
    run_python("\n".join(examples), env={"HUB_REPORT_TO": "none"})
    (stored,) = Path("my-store_runs").iterdir()
    records = [json.loads(line) for line in stored.read_text().splitlines()]
    assert [r["metrics"] for r in records if "metrics" in r] == [{"loss": 0.5}]


@pytest.mark.parametrize("kind", Kind)
def test_it_depends_on_hub_core_and_never_on_hub(kind):
    new_plugin("class", kind, Path("a b/c"))
    project = tomllib.loads(Path("a b/c/pyproject.toml").read_text())["project"]
    needs = project["dependencies"] + project["optional-dependencies"]["test"]
    assert {re.match(r"[\w-]+", need)[0] for need in needs} == {"hub-core"}


@pytest.mark.parametrize(
    "name", ["", "../up", "3d", "a b", "a--b", "é", "x" * 41, "all", "core", "MLflow", "nan-guard"]
)
def test_a_bad_name_is_refused_and_nothing_is_written(name):
    with pytest.raises(hub.UsageError, match="as in my_"):
        new_plugin(name)
    assert not os.listdir()


def test_existing_work_is_never_overwritten():
    Path("hub-acme").mkdir()
    new_plugin("acme")
    Path("hub-acme/README.md").write_text("mine")
    for folder in (None, Path("hub-acme/README.md")):
        with pytest.raises(hub.UsageError, match="--dir"):
            new_plugin("acme", dir=folder)
    assert Path("hub-acme/README.md").read_text() == "mine"
