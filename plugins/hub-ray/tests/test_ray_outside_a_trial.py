import subprocess
import sys
from types import SimpleNamespace

import pytest

import hub
from hub.testing import run_python
from hub_ray import private


def test_all_neither_selects_nor_imports_ray():
    script = """
        import importlib.util, sys, hub
        with hub.init() as run:
            run.log({"eval/loss": 1})
        print(bool(importlib.util.find_spec("ray")), "ray" in sys.modules, run.trackers)
        print(run.skipped["ray"])
    """
    others = {"HUB_DISABLE_PLUGINS": "jsonl,mlflow,tensorboard,visualdl,wandb"}
    found, reason = run_python(script, env=others).stdout.splitlines()
    assert found == "True False []"
    assert "no Ray Tune trial" in reason


@pytest.mark.parametrize("name", ["ray", "autonlp"])
def test_naming_it_says_where_it_works(name):
    with pytest.raises(hub.SelectionError, match="inside the function that Ray trains"):
        hub.init(report_to=name)


def test_a_driver_that_has_imported_ray_is_no_trial():
    import ray.train.v2._internal.execution.train_fn_utils
    import ray.tune  # noqa: F401

    with pytest.raises(hub.SelectionError, match="no Ray Tune trial"):
        hub.init(report_to="ray")


def test_a_private_name_that_ray_has_dropped_is_reported_with_its_version(monkeypatch):
    import ray.tune

    session = SimpleNamespace(world_rank=None, training_thread=None)
    monkeypatch.setattr("ray.train._internal.session._session", session)
    with pytest.raises(hub.PluginError, match=f"ray {ray.__version__} lacks .*iteration"):
        private.tune_session()
    with pytest.raises(hub.SelectionError, match="private name"):
        hub.init(report_to="ray")


def test_a_run_is_never_replayed_to_ray():
    with hub.init(report_to="none") as run:
        run.log({"eval/loss": 1})
    command = [sys.executable, "-m", "hub", "sync", run.id, "--to", "ray"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "no Ray Tune trial" in done.stderr
