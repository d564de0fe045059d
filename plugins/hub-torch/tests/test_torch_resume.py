"""A training that is resumed cannot be told from one that was never broken."""

import shutil
import signal
from pathlib import Path

import pytest
import tensorboard_backend
import torch
from callbacks_for_tests import StopAt
from torch.optim.lr_scheduler import MultiStepLR, OneCycleLR, ReduceLROnPlateau
from torch.utils.data import DataLoader, WeightedRandomSampler
from torch_toys import (
    CrashAt,
    Net,
    Noisy,
    Stream,
    assert_same,
    everything_on,
    loader,
    logged,
    points,
    saved_steps,
    scripted,
    sgd,
    trainer_for,
)

import hub
from hub.testing import run_python, wait_until
from hub_torch import CheckpointError
from hub_torch.loaders import length_of


class Bookmarked:
    """A loader that saves its own position, as torchdata's does."""

    def __init__(self):
        self.batches, self.start, self.done, self.reads = list(loader(20)), 0, 0, 0

    def __iter__(self):
        self.done, self.start = self.start, 0
        return self

    def __next__(self):
        if self.done == len(self.batches):
            raise StopIteration
        self.done += 1
        self.reads += 1
        return self.batches[self.done - 1]

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.start = state["done"]


def own_generator():
    return torch.Generator().manual_seed(5)


# Five batches make three steps an epoch, the last from a short window.
LOADERS = {
    "shuffled and augmented": lambda: DataLoader(Noisy(19), 4, shuffle=True),
    "own generator": lambda: DataLoader(Noisy(20), 4, shuffle=True, generator=own_generator()),
    "sampler's generator": lambda: DataLoader(
        Noisy(20), 4, sampler=WeightedRandomSampler([1] * 20, 20, generator=own_generator())
    ),
    "stream": lambda: DataLoader(Stream(points(19), shuffle=True), 4),
    "bookmarked": Bookmarked,
}
WITH_WORKERS = {
    "workers": lambda: DataLoader(Noisy(19), 4, shuffle=True, num_workers=1),
    "persistent": lambda: loader(19, shuffle=True, num_workers=1, persistent_workers=True),
}


def without_times(history):
    return [{k: v for k, v in row.items() if "second" not in k} for row in history]


def assert_indistinguishable(resumed, unbroken, sized=True):
    (trainer, result), (expected_trainer, expected) = resumed, unbroken
    assert_same(trainer.model, expected_trainer.model)
    assert_same(trainer.evaluation_model, expected_trainer.evaluation_model)
    assert (result.step, result.epoch, result.best) == (expected.step, 3, expected.best)
    assert without_times(result.history) == without_times(expected.history)
    for key in ("train/loss", "train/learning_rate", "train/epoch_loss", "eval/loss"):
        # Without a length, a checkpoint can come just before an epoch's end, which is then redone.
        again = key == "train/epoch_loss" and not sized
        curve = logged(trainer, key)
        assert (sorted({*curve}) if again else curve) == logged(expected_trainer, key)


def crash_and_resume(data, crash, **options):
    unbroken = everything_on(data(), log_dir="unbroken", **options)
    with pytest.raises(ZeroDivisionError):
        everything_on(data(), callbacks=[CrashAt(crash)], **options)
    resumed = everything_on(data(), seed=99, resume_from="out", **options)
    assert_indistinguishable(resumed, unbroken, sized=length_of(data()) is not None)


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize(("every", "crash"), [(2, 3), (2, 6), (2, 7), ("epoch", 5)])
def test_a_resumed_training_is_bit_for_bit_an_unbroken_one(name, every, crash):
    crash_and_resume(LOADERS[name], crash, eval_and_save_step_count=every)


@pytest.mark.parametrize("name", WITH_WORKERS)
def test_so_is_one_whose_loader_has_workers(name):
    crash_and_resume(WITH_WORKERS[name], 5)


@pytest.mark.parametrize(
    "scheduler",
    [
        lambda optimizer: OneCycleLR(optimizer, 0.1, total_steps=9),
        lambda optimizer: MultiStepLR(optimizer, [2, 6]),
        lambda optimizer: ReduceLROnPlateau(optimizer, patience=1, threshold=0.5),
    ],
)
def test_so_is_one_with_another_scheduler(scheduler):
    crash_and_resume(LOADERS["shuffled and augmented"], 5, learning_rate_scheduler=scheduler)


def test_the_scaler_is_restored():
    x, labels = points(4, dtype=torch.float32).tensors
    data = [(x * 1e6, labels), (x, labels)]  # Each epoch overflows once, and halves the scale.
    for epochs in (1, 2):
        model = Net(dtype=torch.float32)
        trainer = trainer_for(model, num_epochs=epochs, precision="fp16", resume_from="latest")
        assert trainer.train(data, sgd(model)).metrics["train/loss_scale"] == 2 ** (16 - epochs)


def test_a_training_killed_mid_epoch_resumes_bit_for_bit_as_one_run_in_every_backend(mlflow_store):
    data, trackers = LOADERS["shuffled and augmented"], ["mlflow", "tensorboard"]
    unbroken = everything_on(data(), log_dir="unbroken")
    unbroken[0].finish()
    run_python(
        f"""
        import os, signal
        from torch.utils.data import DataLoader
        from torch_toys import CrashAt, Noisy, everything_on

        kill = CrashAt(5, lambda: os.kill(os.getpid(), signal.SIGKILL))
        data = DataLoader(Noisy(19), 4, shuffle=True)
        everything_on(data, callbacks=[kill], report_to={trackers})
        """,
        exit_code=-signal.SIGKILL,
    )
    _, killed = hub.list_runs()
    assert (killed.status, saved_steps()) == ("killed", [2, 4])
    wait_until(lambda: mlflow_store.status(killed.id) == "KILLED")

    trainer, result = everything_on(data(), seed=99, resume_from="latest", report_to=trackers)
    assert_indistinguishable((trainer, result), unbroken)
    test = trainer.evaluate(loader(), section="test")
    assert trainer.run.flush(90)
    assert (killed.status, mlflow_store.status(killed.id)) == ("running", "RUNNING")
    trainer.finish()

    assert (killed.status, mlflow_store.status(killed.id)) == ("finished", "FINISHED")
    assert len(mlflow_store.runs()) == 1
    assert mlflow_store.history(killed.id, "eval/loss") == logged(unbroken[0], "eval/loss")
    assert mlflow_store.history(killed.id, "test/loss") == [(9, test["test/loss"])]
    board = tensorboard_backend.scalars(killed.id, "out")
    assert dict(board["train/loss"]) == pytest.approx(dict(logged(unbroken[0], "train/loss")))


def test_a_loader_that_saves_its_position_is_not_read_again():
    everything_on(Bookmarked(), callbacks=[StopAt(5)])
    everything_on(data := Bookmarked(), resume_from="out")
    assert data.reads == 1 + 5


def test_a_stopped_training_goes_on_and_a_finished_one_can_be_extended():
    data = LOADERS["shuffled and augmented"]
    expected, _ = everything_on(data(), log_dir="unbroken")
    everything_on(data(), callbacks=[StopAt(1)])
    everything_on(data(), resume_from="out", num_epochs=2)
    _, again = everything_on(data(), resume_from="out", num_epochs=2)
    assert (again.step, again.last_checkpoint.name) == (6, "checkpoint-6.pt")
    trainer, _ = everything_on(data(), resume_from="out")
    assert_same(trainer.model, expected.model)
    assert len(hub.list_runs()) == 2


def scored(scores, **options):
    model = Net()
    defaults = {"num_epochs": 9, "metric_key": "score", "metric_mode": "max"}
    trainer = trainer_for(model, compute_metrics=scripted(scores), **defaults | options)
    return trainer, trainer.train_and_evaluate(loader(4), loader(), sgd(model))


def test_the_best_score_and_the_patience_are_restored():
    scored([5, 1, 1], num_epochs=3, early_stopping_threshold=3)
    _, result = scored([1] * 9, early_stopping_threshold=3, resume_from="out")
    assert (result.step, result.stop_reason, result.best) == (4, "early_stopping", (5, 1, 1))


def test_the_best_checkpoint_follows_a_resume_into_another_folder():
    _, first = scored([5, 1], num_epochs=2)
    shutil.move(first.last_checkpoint.parent, "downloaded")
    trainer, result = scored([1] * 9, resume_from="downloaded", log_dir="elsewhere", max_to_keep=1)
    assert (saved_steps("elsewhere"), saved_steps("downloaded")) == ([1, 9], [1, 2])
    assert result.best_checkpoint.is_relative_to(trainer.log_dir)
    base, branch = hub.list_runs()
    assert branch.parent == base.id


def test_a_checkpoint_that_starts_a_new_run_leaves_the_old_runs_checkpoints_alone():
    _, first = scored([1, 2, 3], num_epochs=3)
    folder = first.last_checkpoint.parent
    before = {path: path.read_bytes() for path in folder.iterdir()}
    scored(range(9), resume_from=folder / "checkpoint-1.pt", resume=False, max_to_keep=1)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert len(hub.list_runs()) == 2


def test_latest_starts_afresh_when_there_is_no_checkpoint():
    _, result = scored(range(9), resume_from="latest")
    assert [row["step"] for row in result.history] == [*range(1, 10)]


def test_resume_from_serves_an_evaluation_without_training():
    first, result = everything_on(loader())
    first.finish()
    model = Net(dropout=0.3, norm=True)
    trainer = trainer_for(model, resume_from="out", exponential_moving_average=0.8)
    loss = result.metrics["eval/loss"]
    assert trainer.evaluate(loader(10), section="test") == {"test/loss": loss}
    assert logged(first, "test/loss") == [(9, loss)]


@pytest.mark.parametrize(
    ("saved", "given", "problem"),
    [
        (loader(20, 4), loader(20, 5), "of 5 batches, and the loader now has 4"),
        (
            DataLoader(Stream(points(20)), 4),
            DataLoader(Stream(points(8)), 4),
            "after 4 batches, and the loader now ends after 2",
        ),
    ],
)
def test_a_position_in_other_data_is_refused(saved, given, problem):
    everything_on(saved, max_steps=2)
    with pytest.raises(CheckpointError, match=problem):
        everything_on(given, resume_from="out")
    assert [path.name for path in Path("out").rglob("*.pt")] == ["checkpoint-2.pt"]
