from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest

import hub


def test_flat_keys_choose_and_configure_trackers(fakes):
    Path("there").mkdir()
    log_args = {
        "enable_notebook": True,
        "notebook_dir": Path("there"),
        "notebook_api_key": None,
        "enable_other": "False",
        "other_dir": "unused",
        "hub_project": "rl",
    }
    manager = hub.MetricManager(log_args, config={"policy": {"rate": 0.1}})
    manager.log("train", 3, {"reward": np.float32(0.5)})
    manager.stop()
    run = manager.run
    assert (run.trackers, run.info.project) == (["notebook"], "rl")
    assert fakes.points(run.id, "train/reward", dir="there") == [(3, 0.5)]
    assert fakes.calls(run.id, "params", dir="there") == [[{"policy/rate": 0.1}]]
    assert fakes.calls(run.id, dir="there")[-1] == ["close", "finished"]


@pytest.mark.parametrize(
    ("prefix", "values", "key"),
    [
        ("train", {"a": 2}, "train/a"),
        ("/train/", {"/a/": 2}, "train/a"),
        ("train", {"a": {"b": 2}}, "train/a/b"),
        ("", {"a": 2}, "a"),
        (None, {"a": 2}, "a"),
        ("/timer/step/", 2, "timer/step"),
        ("/", np.int64(2), "value"),
    ],
)
def test_keys(prefix, values, key):
    with hub.MetricManager(None) as manager:
        manager.log(prefix, 7, values)
    assert [(row.step, row.values) for row in hub.read_run(manager.run.id).rows()] == [
        (7, {key: 2})
    ]


@pytest.mark.parametrize("log_args", [None, {}, {"enable_notebook": None}])
def test_nothing_is_enabled_unasked(fakes, log_args):
    assert hub.MetricManager(log_args).run.trackers == []


def test_the_engines_own_keys_are_ignored(fakes, warnings_of_hub):
    log_args = Namespace(enable_notebook="yes", enable_offload="auto", weights=np.ones(3))
    assert hub.MetricManager(log_args).run.trackers == ["notebook"]
    assert warnings_of_hub() == []


def test_a_tracker_whose_name_begins_with_anothers_keeps_its_options(fakes):
    fakes.add("notebook_two", "fake_trackers:Other")
    Path("two").mkdir()
    log_args = {"enable_notebook": 1, "enable_notebook_two": 1, "notebook_two_dir": "two"}
    with hub.MetricManager(log_args) as manager:
        manager.log("x", 1, 5)
    assert fakes.points(manager.run.id) == [(1, 5)]
    assert fakes.points(manager.run.id, name="other", dir="two") == [(1, 5)]


BROKEN = """
class Plugin:
    @hub.hookimpl
    def hub_prepare(self):
        raise OSError("no licence file")
"""


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"enable_broken": True}, "no licence file"),
        ({"enable_other": True, "other_dri": "x"}, "Did you mean 'dir'"),
        ({"enable_notebok": True}, "Did you mean 'notebook'"),
    ],
)
def test_a_tracker_that_cannot_be_set_up_leaves_the_others(fakes, warnings_of_hub, more, cause):
    fakes.add("broken", source=BROKEN)
    with hub.MetricManager({**more, "enable_notebook": True}) as manager:
        manager.log("x", 1, 5)
    (warning,) = warnings_of_hub()
    assert cause in warning
    assert fakes.points(manager.run.id) == [(1, 5)]


@pytest.mark.parametrize(
    ("log_args", "message"),
    [(["notebook"], "must be a mapping"), ({"enable_notebook": "maybe"}, "true or false")],
)
def test_bad_log_args_are_refused(fakes, log_args, message):
    with pytest.raises(hub.UsageError, match=message):
        hub.MetricManager(log_args)


def test_an_exception_fails_the_run_and_stopping_again_is_harmless():
    with pytest.raises(KeyError), hub.MetricManager(None) as manager:
        raise KeyError
    manager.stop()
    assert hub.read_run(manager.run.id).status == "failed"
