"""Which writers are one training. The real SDKs are tested with their plugins."""

import sys

import pytest
from fake_sdk import shared

import hub
from hub.plugins import FolderMirror
from hub.testing import run_python


class Writer:
    def __init__(self, mirror, folder):
        self.mirror, self.get_logdir = mirror, lambda: folder
        self.stream = mirror.stream(self)

    def log(self, *steps, value=0.0):
        for step in steps:
            self.stream.log_number("x", value, step, 1e9)
        return self

    def close(self):
        self.mirror.closed(self)


def new_mirror():
    """What a new process has."""
    mirror = FolderMirror("single", lambda folder: {})
    mirror.enabled = True
    return mirror


@pytest.fixture(autouse=True)
def sdks(fakes, monkeypatch):
    fakes.add("shared", "fake_sdk:Shared")
    fakes.add("single", "fake_sdk:Single")
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    yield
    shared.stored, shared.followed = [], None


def curves(key="x"):
    return [[point[:2] for point in run.history(key)] for run in hub.list_runs()]


def test_a_later_process_goes_on_with_a_folders_run_only_from_a_purge_step():
    for purge_step, steps in ((None, [1]), (0, [0, 1, 2]), (2, [2, 3])):
        writer = Writer(new_mirror(), "logs")
        if purge_step is not None:
            writer.stream.purge(purge_step)
        writer.log(*steps, value=float(purge_step or 0)).close()
    assert curves() == [[(1, 0)], [(0, 0), (1, 0), (2, 2), (3, 2)]]


def test_another_sdks_runs_divide_one_folder_and_give_their_names():
    mirror = new_mirror()
    for trial in range(3):
        shared.init(project="p", name=f"trial {trial}")
        for step in range(2):
            Writer(mirror, "logs").log(step, value=float(trial)).close()
        shared.finish()
    assert curves() == [[(0, trial), (1, trial)] for trial in range(3)]
    about = [(run.project, run.name, run.status) for run in hub.list_runs()]
    assert about == [("p", f"trial {trial}", "finished") for trial in range(3)]


def test_writers_join_the_users_run_however_often_they_are_opened():
    mirror = new_mirror()
    with hub.init(report_to="none") as run:
        for step in range(2):
            Writer(mirror, "logs").log(step).close()
        assert run.is_open
    assert curves() == [[(0, 0), (1, 0)]]


def test_a_writer_below_an_open_one_has_its_path_as_a_prefix():
    mirror = new_mirror()
    outer = Writer(mirror, "logs").log(0)
    Writer(mirror, "logs/agents/a").log(1, 2).close()
    outer.close()
    assert (curves(), curves("agents/a/x")) == ([[(0, 0)]], [[(1, 0), (2, 0)]])


TRIALS = "rates/driver_artifacts"


def test_tunes_trials_are_a_run_each_however_their_rows_fall():
    mirror = new_mirror()
    first, second = (Writer(mirror, f"{TRIALS}/f_{number}") for number in (0, 1))
    second.log(0, value=1.0)
    first.log(0)
    third = Writer(mirror, f"{TRIALS}/f_2").log(0, value=2.0)
    for writer in (first, second, third):
        writer.log(1, value=9.0).close()
    assert curves() == [[(0, value), (1, 9)] for value in (1, 0, 2)]
    about = [(run.name, run.group, len(run.folder.attempts())) for run in hub.list_runs()]
    assert about == [(f"f_{number}", "rates", 1) for number in (1, 0, 2)]


def test_tunes_writer_gives_no_second_run_to_a_trial_that_has_one(monkeypatch, tmp_path):
    monkeypatch.setenv("HUB_DIR", str(tmp_path / "runs"))
    writer = Writer(new_mirror(), f"{TRIALS}/f_0")
    (own := tmp_path / "rates/working_dirs/f_0").mkdir(parents=True)
    run_python(f"import os, hub; os.chdir({str(own)!r}); hub.init(id='own').finish()")
    writer.log(0, 1).close()
    assert [run.id for run in hub.list_runs()] == ["own"]


def test_tunes_writer_is_not_followed_beside_its_logger_for_an_sdk(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray.air.integrations.wandb", None)
    assert Writer(new_mirror(), f"{TRIALS}/f_0").stream is None
    assert Writer(new_mirror(), "logs").stream is not None
