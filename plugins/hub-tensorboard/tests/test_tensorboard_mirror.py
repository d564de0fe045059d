"""What a script gives a SummaryWriter, as the journal and another tracker have it."""

import os
import subprocess
import sys
from math import inf
from pathlib import Path

import PIL.Image
import pytest
import tensorboard_backend as backend
import visualdl_backend

import hub

TORCH, X = "torch.utils.tensorboard", "tensorboardX"


class Outcome:
    def __init__(self, sdk, folder):
        self.sdk, self.folder = sdk, folder
        self.runs = hub.list_runs(folder / "hub_runs")

    def run(self, name):
        (run,) = [run for run in self.runs if run.name == name and not run.parent]
        return run

    def curves(self, name):
        run = self.run(name)
        return {key: [point[:2] for point in run.history(key)] for key in run.summary}


@pytest.fixture(scope="module", params=[TORCH, X])
def script(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("script")
    PIL.Image.new("P", (2, 2)).save(folder / "clip.gif")
    command = [sys.executable, Path(__file__).with_name("writer_scripts.py"), request.param]
    env = os.environ | {"HOME": str(folder), "HUB_REPORT_TO": "none", "HUB_CAPTURE": "none"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert "RuntimeError: the script's own" in done.stderr, done.stderr
    assert "could not" not in done.stderr, done.stderr
    return Outcome(request.param, folder)


def test_each_kind_has_the_scripts_own_step_value_and_time(script):
    run = script.run("kinds")
    assert script.curves("kinds") == {
        "loss": [(3, 0.1), (4, 0.5)],
        "acc/top/train": [(5, 0.7)],
        "acc/top/val": [(5, 0.25)],
        "best": [(8, 0.9)],
    }
    assert (run.params, run.status) == ({"lr": 0.1, "layers": 2, "algorithm": "ppo"}, "finished")
    others = {e.key: e for e in run.events() if hasattr(e, "key")}
    assert {key: (type(e), e.step) for key, e in others.items()} == {
        "note": (hub.Text, 0),
        **dict.fromkeys(("digit", "grid", "plot"), (hub.Image, 6)),
        "weights": (hub.Histogram, 7),
        "voice": (hub.Audio, 8),
        "clip": (hub.Video, 9),
    }
    assert (run.history("loss")[0].time, others["digit"].time) == (1e9, 2e9)
    (stored,) = backend.events(None, script.folder / "kinds").Images("digit")
    assert run.file(others["digit"]).read_bytes() == stored.encoded_image_string
    weights = others["weights"]
    assert (weights.min, weights.max, sum(weights.counts)) == (-5, 94, 100)


def test_a_tags_later_values_are_as_exact_as_its_first(script):
    (odd,) = {*backend.scalars(None, script.folder / "repeats")} - {"loss", "inner", "outer"}
    curves, history = script.curves("repeats"), script.run("repeats").history("loss")
    assert curves.pop("loss") == list(enumerate([0.1, 0.1, 0.2, 2**24 + 1, 0.5, 0, inf, 0.7]))
    assert (curves.pop("outer"), curves.pop("inner")) == ([(9, 1)], [(9, 2)])
    assert curves == {odd: [(n, n) for n in range(6)], "loss/val": [(8, 0.8)]}
    assert [point.time - 1e9 for point in history[:6]] == list(range(6))
    assert history[6].time > 1.5e9


def test_writers_that_log_side_by_side_keep_their_runs(script):
    points = [(step, step) for step in range(3)]
    assert script.curves("first") == {"first": points, "second": points}
    assert script.curves("second") == {"second": points}


def test_the_files_of_a_mirrored_writer_are_not_imported_beside_its_journal(script):
    for name in ("kinds", "splits"):
        found = hub.import_runs(script.folder / name, dir=script.folder / "hub_runs", dry_run=True)
        assert [(each.outcome, each.id) for each in found] == [("hub's own", script.run(name).id)]


def test_the_writers_of_one_training_share_a_run_and_keep_their_keys_apart(script):
    assert script.curves("splits") == {"train/loss": [(1, 0)], "val/loss": [(1, 1)]}
    assert script.curves("late") == {"loss": [(1, 0)], "val/loss": [(1, 1), (2, 1)]}


def test_a_sweep_has_a_run_for_each_folder_closed_or_not(script):
    for name in ("closed0", "closed1", "open0", "open1"):
        assert script.curves(name) == {"loss": [(1, int(name[-1]))]}
        assert script.run(name).status == "finished"


def test_results_for_other_hyperparameters_are_nested_runs(script):
    search = script.run("search")
    trials = [search, *(run for run in script.runs if run.parent == search.id)]
    assert [(t.params["lr"], t.summary["best"]) for t in trials] == [(1, -1), (2, -2), (3, -3)]


def test_reopening_a_folder_resumes_its_run_once(script):
    assert script.curves("again") == {"loss": [(step, step) for step in range(5)]}
    assert len(script.run("again").folder.attempts()) == 2


def test_a_purge_step_abandons_later_steps(script):
    assert script.curves("purged") == {"loss": [(0, 0), (1, 0), (2, 1)]}
    if script.sdk == X:
        expected = {"loss": [(0, 0), (1, 0), (3, 1)]}
        assert script.curves("repurged") == expected


def test_workers_log_to_their_parents_run(script):
    assert script.curves("forked" if script.sdk == X else "pickled") == {"loss": [(0, 0), (1, 1)]}


def test_a_writer_without_local_files_is_mirrored_too(script):
    assert script.curves("unwritten" if script.sdk == X else "remote") == {"loss": [(1, 0.1)]}
    assert not (script.folder / "unwritten").exists()


def test_other_trackers_get_it_and_tensorboard_only_what_it_lacks(script):
    run, folder = script.run("crossing"), script.folder / "crossing"
    expected = {"loss": [(1, 0.5)], "extra": [(1, 2)]}
    assert visualdl_backend.scalars(run.id, script.folder / "runs") == expected
    assert (backend.scalars(None, folder), run.status) == (expected, "failed")
    assert [name.endswith(".hub") for name in sorted(os.listdir(folder))] == [True, False]
    assert not list(script.folder.glob("runs/*/*tfevents*"))
