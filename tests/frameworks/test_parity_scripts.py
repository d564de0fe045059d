"""Loops that call the trackers' SDKs keep all that they had, and reach the other trackers."""

import sys
from pathlib import Path

import parity
import pytest
from mlflow_backend import free_port

import hub

LOOP = Path(__file__).parent / "scripts" / "loop.py"
LOSS = [(step, pytest.approx(1 / (step + 2))) for step in range(0, 50, 10)]


@pytest.fixture
def run_both(tmp_path, empty_mlflow_database):
    def run(*ways, report_to, launcher=()):
        command = [sys.executable, *launcher, LOOP, *ways]
        return parity.run(command, tmp_path, report_to=report_to, copy=[empty_mlflow_database])

    return run


def status(outcome):
    (run,) = hub.list_runs(outcome.folder / "hub_runs")
    return run.status


def test_a_loss_that_goes_to_two_sdks_is_in_each_backend_once(run_both):
    both = run_both("wandb", "mlflow", report_to="wandb,mlflow,tensorboard")
    both.check()
    board = both.hub.only("tensorboard")
    assert {key: points for (kind, key), points in board.series.items() if kind == "scalar"} == {
        "loss": LOSS
    }
    assert board.params["lr"] == pytest.approx(0.1)
    assert any("samples" in file for file in both.hub.only("mlflow").files)
    assert status(both.hub) == "finished"


def test_a_writer_that_wandb_reads_crashes(run_both):
    both = run_both("wandb", "sync", "tensorboard", "crash", report_to="wandb,tensorboard,mlflow")
    both.check(code=1)
    assert "the crash" in both.hub.output
    stored = both.hub.only("mlflow")
    assert (stored.points("loss"), stored.status) == (LOSS[:3], "failed")
    assert (stored.place, stored.params["depth"], status(both.hub)) == ("loops", "2", "failed")


def test_workers_with_a_writer_each_are_one_run(run_both):
    place = ["--master_addr", "127.0.0.1", "--master_port", free_port()]
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node", "2", *place]
    both = run_both("tensorboard", report_to="tensorboard,visualdl", launcher=launcher)
    for outcome in (both.plain, both.hub):  # Either rank may be first.
        outcome.runs["tensorboard"].sort(key=lambda run: run.place)
    both.check()
    stored = both.hub.only("visualdl")
    assert stored.points("loss") == stored.points("loss_of_1") == LOSS
    assert stored.steps("picture", "image") == [0]


def test_another_sdks_values_never_mix_with_the_scripts_own(tmp_path, empty_mlflow_database):
    """A second fold is a run of its own, also in the backends whose run the script keeps open."""
    command = [sys.executable, LOOP.with_name("two_paces.py")]
    trackers = "wandb,mlflow,tensorboard"
    both = parity.run(command, tmp_path, report_to=trackers, copy=[empty_mlflow_database])
    batches, epochs = [(step, step) for step in range(8)], [(0, -1), (1, -2)]
    for backend in ("wandb", "mlflow"):
        assert both.hub.runs[backend].pop().points("loss") == [(0, 100)], both.hub.output
        stored = both.hub.only(backend)
        assert (stored.points("loss"), stored.points("tensorboard/loss")) == (epochs, batches)
    both.check()
    board = both.hub.runs["tensorboard"][0]
    assert (board.points("loss"), board.points("wandb/loss")) == (batches, epochs)
    assert board.points("mlflow/last") == [(0, 1)]
    assert both.hub.only("wandb").params["only_here"] == 1
    assert "failed" not in both.hub.output
    assert "has finished its wandb run, so that one lacks what mlflow gets" in both.hub.output
    run = hub.list_runs(both.hub.folder / "hub_runs")[0]
    verdicts = hub.verify(run, trackers=["mlflow", "tensorboard"])
    assert [(each.compared > 0, each.differences) for each in verdicts] == [(True, [])] * 2
