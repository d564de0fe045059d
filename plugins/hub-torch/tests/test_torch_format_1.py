"""`format_1` is a `log_dir` of the first release. It never changes, and each release resumes it."""

import shutil
from pathlib import Path

from torch.utils.data import DataLoader
from torch_toys import Noisy, assert_same, everything_on

import hub


def train(**options):
    """The fixture is this training, ended by an exception at step 5 of 9, within an epoch."""
    return everything_on(DataLoader(Noisy(24), 4, shuffle=True), **options)


def test_it_resumes_as_its_run_and_ends_where_an_unbroken_training_does():
    unbroken, expected = train(log_dir="unbroken")
    shutil.copytree(Path(__file__).with_name("format_1"), "out")
    trainer, result = train(seed=9, resume_from="latest")
    assert (trainer.run.id, trainer.run.info.project) == ("format-1", "toys")
    assert [point.step for point in hub.read_run("format-1").history("train/loss")] == [
        5,
        6,
        7,
        8,
        9,
    ]
    # Another processor may round otherwise than the one that wrote the fixture.
    assert_same(trainer.model, unbroken.model, 1e-6)
    assert_same(trainer.evaluation_model, unbroken.evaluation_model, 1e-6)
    assert (result.best.step, len(result.history)) == (expected.best.step, len(expected.history))
