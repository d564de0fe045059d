"""`format_1` is a `log_dir` of the first release. It never changes, and each release resumes it."""

import shutil
from pathlib import Path

import torch
from torch_toys import Net, assert_same, loader, trainer_for

import hub


def train(**options):
    """The fixture is this training, ended by an exception at step 5 of 9, within an epoch.

    It has no dropout, whose numbers differ between processors and versions of torch.
    """
    model = Net()
    optimizer = torch.optim.AdamW(model.parameters(), 0.05)
    trainer = trainer_for(
        model,
        num_epochs=3,
        learning_rate_scheduler=torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5),
        exponential_moving_average=0.8,
        eval_and_save_step_count=2,
        verbose_step_count=1,
        **options,
    )
    return trainer, trainer.train_and_evaluate(loader(12, shuffle=True), loader(10), optimizer)


def test_it_resumes_as_its_run_and_ends_where_an_unbroken_training_does():
    unbroken, expected = train(log_dir="unbroken")
    shutil.copytree(Path(__file__).with_name("format_1"), "out")
    trainer, result = train(resume_from="latest")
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
