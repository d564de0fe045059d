"""A transformers script that reports to Trackio, SwanLab, ClearML and Comet does no less under hub.

Importing transformers costs the most, so one script serves them all.
"""

import sys
from importlib import import_module
from pathlib import Path

import parity
import pytest

import hub

SCRIPT = Path(__file__).parent / "scripts" / "trainer.py"
BACKENDS = {
    "comet_ml": import_module("comet_backend"),
    "clearml": import_module("clearml_backend"),
    "swanlab": import_module("swanlab_backend"),
    "trackio": import_module("trackio_backend"),
}
"""By the name in `report_to`, for which the script has a function `call_NAME`. Each module has
`PARITY_ENV`, which keeps its SDK offline and in the working folder, and `stored_runs(folder)`."""

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    return parity.run(
        [sys.executable, SCRIPT, *BACKENDS],
        tmp_path_factory.mktemp("parity"),
        report_to="jsonl",
        env={name: value for each in BACKENDS.values() for name, value in each.PARITY_ENV.items()},
        readers={name: each.stored_runs for name, each in BACKENDS.items()},
    )


@pytest.fixture(scope="module")
def journal(both):
    """What every other tracker would get."""
    (run,) = hub.list_runs(both.hub.folder / "hub_runs")
    assert (run.name, run.status) == ("sdks", "finished")
    return run


def points(journal, key):
    return [(point.step, point.value) for point in journal.history(key)]


def test_each_backend_keeps_all_that_it_had(both):
    both.check()


@pytest.mark.parametrize("name", BACKENDS)
def test_each_backend_has_the_training_in_one_run(both, name):
    assert both.plain.only(name).count("scalar")
    assert both.hub.only(name).count("scalar")


def test_the_scripts_own_swanlab_calls_are_mirrored(journal):
    assert points(journal, "to_swanlab") == [(2, 1), (4, 2)]


def test_what_a_callback_gives_trackio_is_at_the_trainers_step_there_and_in_the_others(
    both, journal
):
    stored = both.hub.only("trackio")
    assert stored.steps("train/loss") == [1, 2, 3, 4]
    assert stored.points("to_trackio") == points(journal, "to_trackio") == [(2, 1), (4, 2)]
    assert stored.points("completions", "table") == [(2, 2), (4, 2)]
    assert stored.steps("picture", "image") == [2, 4]
    assert journal.table("completions").rows == [[4, "a"], [4, "b"]]


def test_what_the_script_gives_comet_reaches_the_other_trackers(journal):
    assert points(journal, "to_comet") == [(2, 1), (4, 2)]


def test_what_the_script_gives_clearml_reaches_the_others(both, journal):
    assert points(journal, "to_clearml") == [(2, 1.0), (4, 2.0)]
    assert journal.table("seen/replies", 4).rows == [["a"], ["b"]]
    (task,) = BACKENDS["clearml"].sessions(both.hub.folder)
    assert task.fields["runtime"]["hub_run_id"] == journal.id
