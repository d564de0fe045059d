"""What reaches hub, its callbacks and the terminal."""

import io
import math
import re
import shutil

import pytest
import tensorboard_backend
import torch
import tqdm.std
from callbacks_for_tests import StopAt, Witness
from torch.utils.data import DataLoader
from torch_toys import (
    CrashAt,
    Net,
    Stream,
    accuracy,
    assert_same,
    loader,
    points,
    saved_steps,
    scripted,
    sgd,
    steps_of,
    trainer_for,
)

import hub
from hub_torch import Trainer


def fit(data=None, **options):
    """Two epochs of five steps."""
    model = Net()
    trainer = trainer_for(model, **options)
    data = loader() if data is None else data
    return trainer, trainer.train_and_evaluate(data, loader(), sgd(model))


def test_a_training_reaches_a_backend_under_hubs_names_with_histograms():
    trainer, result = fit(
        loader(101, 1),
        num_epochs=1,
        report_to="tensorboard",
        config={"width": 8},
        compute_metrics=accuracy,
        watch="all",
    )
    trainer.finish()
    id = trainer.run.id
    scalars = tensorboard_backend.scalars(id, "out")
    assert [step for step, _ in scalars["train/loss"]] == [100, 101]
    for key in ("train/learning_rate", "train/epoch_seconds", "eval/loss", "eval/accuracy"):
        assert scalars[key][-1] == (101, pytest.approx(result.metrics[key]))
    assert scalars["train/epoch"][-1] == (101, 1)
    params = tensorboard_backend.hparams(id, "out")
    assert (params["width"], params["optimizer/lr"], params["trainer/num_epochs"]) == (8, 0.1, 1)
    for kind in ("gradients", "parameters"):
        histograms = tensorboard_backend.events(id, "out").Histograms(f"{kind}/layers.0.weight")
        assert [(each.step, each.histogram_value.num) for each in histograms] == [
            (1, 32),
            (101, 32),
        ]


def test_uploads_outlast_rotation_and_the_final_model_is_the_average(mlflow_store):
    trainer, result = fit(
        report_to="mlflow", log_model="checkpoint", max_to_keep=1, exponential_moving_average=0.5
    )
    trainer.finish()
    assert saved_steps() == [10]
    events = hub.read_run(trainer.run.id).events()
    uploads = [event for event in events if isinstance(event, hub.Artifact)]
    assert [each.aliases for each in uploads] == [["checkpoint-5"], ["checkpoint-10"], ["final"]]
    assert uploads[1].metadata["eval/loss"] == result.metrics["eval/loss"]
    files = {
        name.rpartition("/")[2]: torch.load(io.BytesIO(data))
        for name, data in mlflow_store.files(trainer.run.id).items()
        if name.endswith(".pt")
    }
    assert files["checkpoint-5.pt"]["progress"]["step"] == 5
    assert_same(files["model.pt"], trainer.evaluation_model)


def test_the_hooks_fire_in_order_with_the_latest_metrics():
    witness = Witness()
    _, result = fit(loader(8), callbacks=[witness])

    def epoch(end):
        closing = [(hook, end) for hook in ("epoch_end", "evaluate", "checkpoint_saved")]
        return [("step_end", end - 1), ("step_end", end), *closing]

    assert witness.seen == [("train_begin", 0), *epoch(2), *epoch(4), ("train_end", 4)]
    assert witness.metrics["evaluate", 4]["eval/loss"] == result.metrics["eval/loss"]
    assert witness.paths[-1] == result.last_checkpoint


def test_the_common_callback_stops_training_which_is_then_evaluated_and_saved():
    trainer, result = fit(callbacks=[StopAt(3)])
    assert (result.step, result.epoch, result.stop_reason) == (3, 0.6, "callback")
    assert steps_of(trainer, "train/loss") == steps_of(trainer, "eval/loss") == saved_steps() == [3]


@pytest.mark.parametrize(
    ("hook", "step"),
    [("train_begin", 0), ("epoch_end", 5), ("evaluate", 5), ("checkpoint_saved", 5)],
)
def test_any_hook_can_stop(hook, step):
    _, result = fit(callbacks=[Witness({(hook, step): "request_stop"})])
    assert (result.step, result.stop_reason) == (step, "callback")


def test_requests_to_save_and_evaluate_are_served_once_and_spend_no_patience():
    witness = Witness(
        {
            ("step_end", 1): "request_evaluate",
            ("step_end", 2): "request_evaluate",
            ("evaluate", 2): "request_evaluate",
            ("step_end", 3): "request_save",
            ("checkpoint_saved", 3): "request_evaluate",
            ("step_end", 5): "request_evaluate",
        }
    )
    _, result = fit(
        num_epochs=5,
        callbacks=[witness],
        compute_metrics=scripted([9, 0, 0, 0, 0]),
        metric_key="score",
        metric_mode="max",
        early_stopping_threshold=2,
    )
    assert witness.steps("evaluate") == [1, 2, 3, 5, 10]
    assert witness.steps("checkpoint_saved") == [1, 3, 5, 10]  # The first is saved as the best.
    assert result.stop_reason == "early_stopping"


def test_a_request_that_cannot_be_served_warns_once(warnings_of_hub):
    ask = {("step_end", n): "request_save" if n % 2 else "request_evaluate" for n in range(9)}
    model = Net()
    trainer_for(model, callbacks=[Witness(ask)], save_checkpoint=False).train(loader(), sgd(model))
    save, evaluate = warnings_of_hub()
    assert "save_checkpoint is False" in save
    assert "needs train_and_evaluate" in evaluate


def test_nan_guard_fails_the_run_and_the_broken_weights_are_not_saved():
    data = list(loader())
    data[3][0][0, 0] = math.nan
    trainer, result = fit(data, callbacks="nan_guard", eval_and_save_step_count=2)
    trainer.finish()
    assert (result.step, result.stop_reason, saved_steps()) == (4, "failed", [2])
    assert hub.read_run(trainer.run.id).status == "failed"


def test_nan_guard_sees_the_loss_before_the_checkpoint_at_max_steps():
    data = list(loader())
    data[1][0][0, 0] = math.nan
    _, result = fit(data, callbacks="nan_guard", max_steps=3)
    assert (result.step, result.stop_reason, saved_steps()) == (3, "failed", [])


def test_an_epoch_that_ends_at_max_steps_is_reported():
    trainer, result = fit(max_steps=10, num_epochs=None)
    assert (result.step, result.epoch, result.stop_reason) == (10, 2, "max_steps")
    assert steps_of(trainer, "train/epoch_loss") == saved_steps() == [5, 10]


def test_max_steps_holds_for_a_loader_that_is_longer_than_it_says():
    class Modest(list):
        def __len__(self):
            return 3

    trainer, result = fit(Modest(loader()), max_steps=3)
    assert (result.step, steps_of(trainer, "train/epoch_loss"), saved_steps()) == (3, [], [3])


def test_a_platform_can_take_checkpoints_away_and_give_one_back():
    class Platform:
        @hub.hookimpl
        def hub_checkpoint_saved(self, state, path):
            shutil.move(path, f"stored-{state.step}")

    first, result = fit(callbacks=[Platform()], max_to_keep=1)
    assert (saved_steps(), result.last_checkpoint) == ([], None)
    trainer, _ = fit(resume_from="stored-5")
    assert_same(trainer.model, first.model)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("crash", "error", "status"),
    [(None, ZeroDivisionError, "failed"), (interrupt, KeyboardInterrupt, "killed")],
)
def test_an_exception_ends_the_run_with_its_status(crash, error, status):
    with pytest.raises(error):
        fit(callbacks=[CrashAt(3, crash)])
    assert [run.status for run in hub.list_runs()] == [status]


def test_an_evaluation_joins_the_training_and_another_training_is_another_run():
    trainer, _ = fit()
    first = hub.read_run(trainer.run.id)
    loss = trainer.evaluate(loader(), section="test")["test/loss"]
    assert [point[:2] for point in first.history("test/loss")] == [(10, loss)]
    assert trainer.train(loader(), sgd(trainer.model)).step == 10
    assert [run.status for run in hub.list_runs()] == ["finished", "running"]


def test_the_users_run_is_borrowed_and_left_open():
    with hub.init(report_to="none", callbacks=[StopAt(2)]) as run:
        trainer, result = fit()
        trainer.finish()
        assert (trainer.run, run.is_open, result.step) == (run, True, 2)


def test_trials_are_runs_of_one_group_with_their_params():
    for clip in (0.1, 1.0):
        fit(trial={"clip": clip}, grad_max_norm=clip)
    runs = hub.list_runs()
    assert [(run.params["clip"], run.status) for run in runs] == [
        (0.1, "finished"),
        (1, "finished"),
    ]
    assert runs[0].group == runs[1].group
    assert runs[0].group


def test_a_trial_is_one_run_with_its_evaluations_before_and_after():
    trainer = trainer_for(model := Net(), trial={"width": 8}, id="first")
    trainer.evaluate(loader())
    trainer.train(loader(), sgd(model))
    trainer.evaluate(loader())
    assert [run.id for run in hub.list_runs()] == ["first"]
    assert steps_of(trainer, "eval/loss") == [0, 10]


def test_a_trial_reports_to_the_trackers_of_the_open_run(monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "tensorboard")
    with hub.init(report_to="none") as search:
        trainer = Trainer(model := Net(), num_epochs=1, device="cpu", trial={"width": 8})
        trainer.train(loader(), sgd(model))
    assert (trainer.run.info.group, list(trainer.run.trackers)) == (search.id, [])


@pytest.fixture
def a_second_a_step(monkeypatch):
    class Clock:
        now = 0.0

        @hub.hookimpl
        def hub_step_end(self):
            self.now += 1

    clock = Clock()
    monkeypatch.setattr(tqdm.std, "time", lambda: clock.now)
    return clock


def test_the_bar_counts_updates_and_its_eta_is_right_after_a_resume(a_second_a_step, capsys):
    options = {"gradient_accumulation_steps": 2, "num_epochs": 4}
    fit(max_steps=4, **options)
    fit(resume_from="out", progress_bar=True, callbacks=[a_second_a_step], **options)
    # Redrawn as epoch 3 begins: two steps took two seconds, and six are left.
    assert re.search(r"epoch 3/4: +50%.* 6/12 \[00:02<00:06", capsys.readouterr().err)


def test_the_bar_learns_the_length_of_a_stream(a_second_a_step, capsys):
    fit(DataLoader(Stream(points(20)), 4), progress_bar=True, callbacks=[a_second_a_step])
    assert re.search(r"epoch 2/2: +50%.* 5/10 \[00:05<00:05", capsys.readouterr().err)


def test_without_a_terminal_progress_is_plain_lines(caplog, capsys):
    _, result = fit()
    assert f"hub: Step 10: eval/loss {result.metrics['eval/loss']:.4g}" in caplog.messages
    assert "\r" not in capsys.readouterr().err
    caplog.clear()
    fit(progress_bar=False)
    assert "Step" not in caplog.text
