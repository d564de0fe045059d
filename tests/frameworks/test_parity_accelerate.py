"""A script that uses accelerate's own trackers does no less under `hub run`."""

import json
import sys
from pathlib import Path

import parity
import pytest

import hub

SCRIPT = Path(__file__).parent / "scripts" / "accelerate_trackers.py"
LOSS = [(1, 1), (2, 1 / 2), (3, 1 / 3)]


@pytest.fixture(scope="module")
def both(tmp_path_factory, empty_mlflow_database):
    folder, command = tmp_path_factory.mktemp("accelerate"), [sys.executable, SCRIPT]
    return parity.run(command, folder, report_to="jsonl", copy=[empty_mlflow_database])


@pytest.fixture(scope="module")
def runs(both):
    return hub.list_runs(dir=both.hub.folder / "hub_runs")


def noted(outcome, name):
    return json.loads((outcome.folder / name).read_text())


def test_each_backend_keeps_all_that_it_kept_in_the_same_place(both):
    both.check()
    assert [len(both.hub.runs[name]) for name in ("tensorboard", "wandb", "mlflow")] == [4, 3, 3]
    assert len(list((both.hub.folder / "out" / "numbers").glob("*/hparams.yml"))) == 1


def test_the_script_meets_the_same_trackers_in_the_same_order(both):
    assert noted(both.hub, "seen.json") == noted(both.plain, "seen.json")


def test_a_training_that_touches_no_sdk_has_none_in_its_process(both):
    assert noted(both.hub, "sdks.json") == []


def test_each_training_is_one_run_that_has_each_value_once(runs):
    assert [run.project for run in runs] == ["numbers", "sdks", "objects", "settings"]
    for run in runs:
        assert [(point.step, point.value) for point in run.history("loss")] == LOSS
        assert (run.status, run.params["lr"]) == ("finished", 0.1)
    assert [point.value for point in runs[2].history("doubled")] == [2 * v for _, v in LOSS]


def test_what_the_script_gives_to_one_sdk_reaches_the_journal_and_the_others(both, runs):
    run = runs[1]
    wanted = {"from_writer": 3, "from_wandb": 3, "from_mlflow": 3, "score": 4, "timed": 5}
    for key, step in wanted.items():
        assert [point.step for point in run.history(key)] == [step]
        for backend in ("tensorboard", "wandb", "mlflow"):
            assert both.hub.runs[backend][1].steps(key) == [step], (backend, key)
    media = [event.key for event in run.events() if isinstance(event, hub.Image | hub.Table)]
    assert sorted(media) == ["batch", "masked", "rows", "validation/0", "validation/1", "written"]


def test_wandb_gets_its_own_objects_whole(both):
    for outcome in (both.plain, both.hub):
        assert len(list(outcome.folder.glob("wandb/offline-*/files/media/images/mask/*"))) == 1
