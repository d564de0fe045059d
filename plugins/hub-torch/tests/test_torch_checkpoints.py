"""Early stopping, and which checkpoints are written, kept and refused."""

import errno
import math
from fractions import Fraction
from pathlib import Path

import pytest
import torch
from torch_toys import (
    Net,
    assert_same,
    loader,
    logged,
    saved_steps,
    scripted,
    sgd,
    steps_of,
    trainer_for,
)

import hub
from hub_torch import CheckpointError


def scored(scores, mode="max", **options):
    """Ten steps an epoch, and a score every second step."""
    model = Net()
    trainer = trainer_for(
        model,
        compute_metrics=scripted(scores),
        **{"metric_key": "score", "metric_mode": mode, "eval_and_save_step_count": 2} | options,
    )
    return trainer, trainer.train_and_evaluate(loader(40), loader(4), sgd(model))


@pytest.mark.parametrize(
    ("mode", "scores", "best", "stop"),
    [
        ("max", [1, 2, 2, 1], (2, 0.4, 4), 8),
        ("max", [-3, -4, -1, -2, -5], (-1, 0.6, 6), 10),
        ("min", [-1, -2, 0, -2], (-2, 0.4, 4), 8),
        ("min", [0, 1, 2], (0, 0.2, 2), 6),
        ("min", [math.nan, 7, math.nan, math.inf], (7, 0.4, 4), 8),
        ("max", [math.nan, math.nan], None, 4),
    ],
)
def test_early_stopping_takes_effect_at_once(mode, scores, best, stop):
    trainer, result = scored(scores, mode, early_stopping_threshold=2)
    assert (result.step, result.stop_reason, result.best) == (stop, "early_stopping", best)
    assert steps_of(trainer, "train/loss")[-1] == stop
    assert logged(trainer, "best/score")[-1:] == ([(best[2], best[0])] if best else [])


def test_without_a_threshold_training_runs_to_its_end():
    _, result = scored([0] * 20, early_stopping_threshold=None, eval_and_save_step_count=1)
    assert (result.step, result.stop_reason) == (20, "num_epochs")


def test_the_last_few_and_the_best_are_kept_and_load_with_weights_only():
    _, result = scored([1, 9, 2, 3, 4, 5, 6, 7, 8, 8], max_to_keep=2)
    assert saved_steps() == [4, 18, 20]
    assert torch.load(result.best_checkpoint, weights_only=True)["progress"]["step"] == 4
    assert torch.load(result.last_checkpoint, weights_only=True)["progress"]["step"] == 20


def test_a_former_best_is_let_go():
    scored([5, 1, 1, 9, 1, 1, 1, 1, 1, 1], max_to_keep=1)
    assert saved_steps() == [8, 20]


@pytest.mark.parametrize("decay", [None, 0.9])
def test_the_best_checkpoint_gives_the_best_score_back(decay):
    model = Net()
    trainer = trainer_for(model, num_epochs=4, metric_mode="max", exponential_moving_average=decay)
    result = trainer.train_and_evaluate(loader(), loader(), sgd(model))
    assert result.best.step < result.step
    trainer.load_checkpoint(result.best_checkpoint)
    assert trainer.evaluate(loader()) == {"eval/loss": result.best.score}


def test_loading_without_the_average_says_so(warnings_of_hub):
    first, _ = scored(range(10), exponential_moving_average=0.9)
    trainer = trainer_for(Net())
    trainer.load_checkpoint("out")
    assert_same(trainer.evaluation_model, first.model)
    assert "Pass exponential_moving_average" in warnings_of_hub()[0]


def test_save_checkpoint_false_writes_nothing():
    _, result = scored(range(10), save_checkpoint=False)
    assert not Path("out").exists()
    assert (result.best.step, result.best_checkpoint, result.last_checkpoint) == (20, None, None)


def test_a_fresh_start_in_the_same_folder_is_a_new_run_and_deletes_nothing():
    scored(range(10), max_to_keep=1)
    second, _ = scored(range(10), max_to_keep=1, num_epochs=1)
    assert (len(hub.list_runs()), saved_steps()) == (2, [10, 20])
    assert_same(trainer_for(Net(), resume_from="latest").model, second.model)


def test_two_trainings_in_the_users_run_keep_their_own_checkpoints():
    with hub.init(id="../a b", report_to="none"):
        scored(range(10), max_to_keep=1)
        scored(range(10), max_to_keep=1)
    assert saved_steps("out/checkpoints") == [20, 20]


def test_a_write_that_fails_halfway_leaves_the_last_checkpoint_whole(monkeypatch):
    save = torch.save

    def fill_disk(state, file):
        if state["progress"]["step"] < 4:
            return save(state, file)
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(torch, "save", fill_disk)
    with pytest.raises(CheckpointError, match=r"checkpoint-4\.pt.*No space left"):
        scored(range(10), max_to_keep=1)
    monkeypatch.setattr(torch, "save", save)
    files = sorted(path.name for path in Path("out").rglob("*") if path.is_file())
    assert files == ["checkpoint-2.pt", "latest"]
    assert scored(range(10), resume_from="latest")[1].step == 20


def test_an_unusable_log_dir_is_refused_before_the_first_step():
    Path("out").touch()
    model = Net()
    with pytest.raises(CheckpointError, match="Cannot keep checkpoints in"):
        trainer_for(model).train(loader(), sgd(model))
    assert_same(model, Net())


def flip_a_weight(data, model):
    at = data.index(model.layers[0].weight.detach().numpy().tobytes())
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda data, _: data[: len(data) // 2], lambda data, _: b"", flip_a_weight]
)
def test_a_damaged_checkpoint_gets_a_clear_error(damage):
    trainer, result = scored(range(10), max_to_keep=2)
    path = result.last_checkpoint
    path.write_bytes(damage(path.read_bytes(), trainer.model))
    with pytest.raises(CheckpointError, match=r"20\.pt is damaged .* are checkpoint-18\.pt"):
        trainer_for(Net(), resume_from="out")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ({"weight": torch.ones(1)}, "not a checkpoint of hub_torch's"),
        ({"hub_torch": 2}, "newer hub-torch"),
        ({"hub_torch": 1, "model": Fraction(1, 2)}, "more than tensors and plain data"),
    ],
)
def test_a_foreign_file_gets_a_clear_error(content, problem):
    torch.save(content, "other.pt")
    with pytest.raises(CheckpointError, match=problem):
        trainer_for(Net(), resume_from="other.pt")


@pytest.mark.parametrize("path", ["missing.pt", "."])
def test_a_missing_checkpoint_gets_a_clear_error(path):
    with pytest.raises(CheckpointError, match="There is no checkpoint at"):
        trainer_for(Net(), resume_from=path)


def test_a_checkpoint_of_another_model_or_optimizer_gets_a_clear_error():
    scored(range(10))
    with pytest.raises(CheckpointError, match=r"The model in .* does not fit.*Missing key"):
        trainer_for(Net(norm=True), resume_from="out")
    model = Net()
    with pytest.raises(CheckpointError, match=r"The optimizer in .* SGD, not Adam"):
        trainer_for(model, resume_from="out").train(loader(), torch.optim.Adam(model.parameters()))


def test_state_that_weights_only_would_refuse_is_warned_about_when_it_is_saved(warnings_of_hub):
    model = Net()
    optimizer = sgd(model)
    optimizer.param_groups[0]["share"] = Fraction(1, 2)
    trainer_for(model, num_epochs=1).train(loader(), optimizer)
    assert "holds fractions.Fraction" in warnings_of_hub()[0]


def test_a_misspelt_metric_key_loses_no_training():
    with pytest.raises(
        hub.UsageError, match="'eval/scor', but the evaluation gave eval/loss, eval/"
    ):
        scored([1], metric_key="scor", eval_and_save_step_count="epoch")
    assert saved_steps() == [10]
    _, result = scored([1], resume_from="latest", eval_and_save_step_count="epoch")
    assert result.best == (1, 2, 20)
