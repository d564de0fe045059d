"""Two gloo ranks under torchrun."""

import pickle
from types import SimpleNamespace

import pytest
import torch_two_ranks
from torch.utils.data import DataLoader
from torch_toys import Noisy, assert_same, everything_on, saved_steps, torchrun

import hub
from hub_torch import CheckpointError


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    torchrun(torch_two_ranks.__file__, folder)
    ranks = [pickle.loads((folder / f"rank-{rank}.pickle").read_bytes()) for rank in (0, 1)]
    return SimpleNamespace(folder=folder, ranks=ranks, runs=hub.list_runs(folder / "hub_runs"))


@pytest.mark.parametrize("scenario", torch_two_ranks.MATCHING)
def test_two_ranks_match_one_process_in_weights_and_metrics(job, scenario):
    expected = torch_two_ranks.MATCHING[scenario]()
    for rank in job.ranks:
        outcome = rank[scenario]
        assert outcome["step"] == expected["step"]
        assert_same(outcome["weights"], expected["weights"], 1e-12)
        assert_same(outcome["average"], expected["average"], 1e-12)
        assert outcome["metrics"] == pytest.approx(expected["metrics"], abs=1e-10)


def test_two_ranks_make_one_run_and_one_set_of_checkpoints(job):
    assert len(job.runs) == len(torch_two_ranks.MATCHING) + 5
    (run,) = [run for run in job.runs if run.name == "plain"]
    assert (run.status, run.params["trainer/world_size"]) == ("finished", 2)
    assert [point[:2] for point in run.history("eval/count")] == [(3, 9), (6, 9)]
    assert saved_steps(job.folder / "plain") == [3, 6]


def test_what_one_rank_asks_for_is_done_by_both(job):
    first, second = (rank["requests"] for rank in job.ranks)
    assert first == second
    step, seen, paths_exist = first
    assert step == 3
    assert {("checkpoint_saved", 1), ("evaluate", 2), ("train_end", 3)} < {*seen}
    assert paths_exist == [True] * 3


def test_gradients_are_synchronised_once_for_each_window(job):
    assert [rank["syncs"] for rank in job.ranks] == [(3, 3)] * 2


def test_two_ranks_resume_mid_epoch_bit_for_bit_as_one_run(job):
    for rank in job.ranks:
        unbroken, resumed = rank["resume"]
        assert_same(resumed[0], unbroken[0])
        assert resumed[1] == unbroken[1]
    (run,) = [run for run in job.runs if run.name == "resume"]
    assert [point.step for point in run.history("train/loss")] == [*range(1, 10)]


def test_another_number_of_ranks_cannot_resume_within_an_epoch(job):
    (path,) = job.folder.glob("out/checkpoints/*/checkpoint-4.pt")
    with pytest.raises(CheckpointError, match="with 2 ranks, and now there are 1"):
        everything_on(DataLoader(Noisy(35), 4), resume_from=path)


def test_an_error_on_the_first_rank_leaves_no_other_waiting(job):
    assert [rank["failure"] for rank in job.ranks] == [
        "division by zero",
        "Rank 0 failed with ZeroDivisionError: division by zero",
    ]
