"""A script that uses Lightning's own loggers does no less under `hub run`."""

import sys
from pathlib import Path

import parity
import pytest

import hub

SCRIPT = Path(__file__).parent / "scripts" / "lightning_loggers.py"
MEDIA = hub.Image | hub.Table | hub.Audio | hub.Video


@pytest.fixture(scope="module")
def both(tmp_path_factory, empty_mlflow_database):
    folder, command = tmp_path_factory.mktemp("lightning"), [sys.executable, SCRIPT]
    return parity.run(command, folder, report_to="jsonl", copy=[empty_mlflow_database])


@pytest.fixture(scope="module")
def runs(both):
    return hub.list_runs(dir=both.hub.folder / "hub_runs")


def steps(run, key):
    return [point.step for point in run.history(key)]


def test_each_backend_keeps_all_that_it_kept_in_the_same_place(both):
    both.check(ignore=["mlflow run 0: scalar (train_loss|epoch) lacks"])  # The next test has those.
    assert [len(both.hub.runs[name]) for name in ("tensorboard", "wandb", "mlflow")] == [6, 3, 2]


def test_hub_delivers_a_plain_mlflow_loggers_rows_under_its_own_names_and_steps(both):
    plain, with_hub = both.plain.runs["mlflow"][0], both.hub.runs["mlflow"][0]
    assert with_hub.points("train/loss") == [(s + 1, v) for s, v in plain.points("train_loss")]
    assert (with_hub.steps("train/epoch"), with_hub.steps("train_loss")) == ([1, 2, 3], [])


def test_the_other_loggers_backends_get_nothing_from_hub(both):
    def stored(outcome):
        runs = [*outcome.runs["tensorboard"], *outcome.runs["wandb"], outcome.runs["mlflow"][1]]
        return [{key: len(points) for key, points in run.series.items()} for run in runs]

    assert stored(both.hub) == stored(both.plain)


def test_each_training_is_one_run_that_has_each_row_once(runs):
    assert [(run.params["case"], run.status, steps(run, "train/loss")) for run in runs] == [
        ("media", "finished", [1, 2, 3]),
        ("resume", "finished", [1, 2, 3, 4, 5, 6]),
        ("several", "finished", [1, 2, 3]),
        ("spawn", "finished", [1, 2]),
    ]
    assert [run.project for run in runs] == ["media", "uncategorized", "several", "spawn"]
    assert set(runs[1].summary) == {"train/loss", "train/epoch"}
    assert runs[1].params["seed"] == 1
    assert [steps(runs[2], key) for key in ("w-baseline", "test/loss")] == [[0], [3]]
    assert not [key for run in runs for key in run.summary if key.endswith("train_loss")]


def test_media_and_direct_calls_reach_the_journal_once(runs):
    media = sorted((e.key, e.step) for e in runs[0].events() if isinstance(e, MEDIA))
    keys = ["clip/0", "drawn", "rows", "samples/0", "samples/1", "sound/0", "texts"]
    assert media == [(key, 3) for key in keys]
    assert steps(runs[0], "from_wandb") == steps(runs[0], "from_mlflow") == [3]
