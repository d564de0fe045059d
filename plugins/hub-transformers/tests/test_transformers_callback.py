"""`HubCallback` in a real Trainer."""

import json
import math
import pickle
from pathlib import Path

import pytest
import safetensors.torch
import tensorboard_backend
import torch
import wandb_backend
from callbacks_for_tests import StopAt, Witness
from tiny_transformers import DATA, CrashAt, DivergeAt, make_model, make_trainer
from transformers import TrainerCallback

import hub
from hub_transformers import HubCallback, private

ALL_STEPS = list(range(1, 9))


def journal_only(**arguments):
    return HubCallback(report_to="none", **arguments)


def steps(run, key="train/loss"):
    return [point.step for point in hub.read_run(run.dir).history(key)]


def checkpoints():
    return sorted(int(path.name.split("-")[1]) for path in Path("out").glob("checkpoint-*"))


def test_params_and_metrics_arrive_once_each(mlflow_store):
    callback = HubCallback("tiny", report_to="mlflow,tensorboard")
    trainer = make_trainer(callback, eval_steps=4, learning_rate=0.01, run_name="first")
    trainer.train()
    predicted = trainer.predict(DATA).metrics
    trainer.log(predicted)
    callback.finish()

    id, history = callback.run.id, trainer.state.log_history
    expected = {
        "train/loss": [(row["step"], row["loss"]) for row in history if "loss" in row],
        "eval/loss": [(row["step"], row["eval_loss"]) for row in history if "eval_loss" in row],
        "test/loss": [(8, predicted["test_loss"])],
        "train/epoch": [(step, step / 4) for step in ALL_STEPS],
    }
    assert [len(points) for points in expected.values()] == [8, 2, 1, 8]
    for stored in (mlflow_store.metrics(id), tensorboard_backend.scalars(id)):
        for key, points in expected.items():
            assert stored[key] == [(step, pytest.approx(value)) for step, value in points]
    run = mlflow_store.run(id)
    assert (run.info.run_name, run.info.status) == ("first", "FINISHED")
    assert (run.data.params["learning_rate"], run.data.params["hidden_size"]) == ("0.01", "4")
    assert tensorboard_backend.hparams(id)["hidden_size"] == 4


def test_evaluations_before_and_after_training_are_in_its_run():
    trainer = make_trainer(journal_only())
    trainer.evaluate()
    trainer.train()
    trainer.evaluate({"easy": DATA[:4], "hard": DATA[4:]})
    trainer.predict(DATA, metric_key_prefix="holdout")
    (run,) = hub.list_runs()
    keys = ("eval/loss", "eval/easy_loss", "eval/hard_loss", "test/holdout_loss")
    assert [steps(run, key) for key in keys] == [[0], [8], [8], [8]]


def test_steps_count_updates_not_batches():
    callback = journal_only()
    make_trainer(callback, gradient_accumulation_steps=2, max_steps=3).train()
    assert steps(callback.run) == [1, 2, 3]


def test_a_fresh_start_in_the_same_folder_is_a_new_run():
    trainer = make_trainer(journal_only(), save_steps=4)
    trainer.train()
    trainer.train()
    make_trainer(journal_only()).train()
    assert [steps(run) for run in hub.list_runs()] == [ALL_STEPS] * 3
    assert [run.status for run in hub.list_runs()] == ["finished", "finished", "running"]


@pytest.mark.parametrize("restore", [False, True])
def test_a_caught_crash_resumes_from_a_moved_checkpoint(restore):
    callback, crash = journal_only(), CrashAt(7)
    trainer = make_trainer(
        callback, crash, save_steps=4, restore_callback_states_from_checkpoint=restore
    )
    with pytest.raises(RuntimeError, match="the crash"):
        trainer.train()
    crash.step = None
    trainer.train(resume_from_checkpoint=str(Path("out/checkpoint-4").rename("moved")))
    callback.finish()
    (run,) = hub.list_runs()
    assert (steps(run), run.status) == (ALL_STEPS, "finished")


def test_checkpoints_load_with_or_without_hub():
    make_trainer(save_steps=2, max_steps=2).train()
    callback = journal_only()
    make_trainer(callback, save_steps=2, max_steps=4).train(resume_from_checkpoint=True)
    assert make_trainer().train(resume_from_checkpoint=True).global_step == 8
    assert steps(callback.run) == [3, 4]


def test_the_users_run_is_borrowed():
    with hub.init(report_to="none", callbacks=[StopAt(3)]) as run:
        callback = HubCallback()
        make_trainer(callback).train()
        callback.finish()
        run.log({"mine": 1}, 3)
        assert run.is_open
    (record,) = hub.list_runs()
    assert (steps(run), steps(run, "mine"), record.params["hidden_size"]) == ([1, 2, 3], [3], 4)


def test_a_pickled_callback_drops_its_run():
    callback = journal_only(project="p")
    make_trainer(callback, max_steps=1).train()
    copy = pickle.loads(pickle.dumps(callback))
    assert copy.run is None
    make_trainer(copy, max_steps=1).train()
    assert [run.project for run in hub.list_runs()] == ["p", "p"]


def test_a_peft_models_config_and_adapter_are_kept(fakes):
    from peft import LoraConfig, get_peft_model

    model = get_peft_model(make_model(), LoraConfig(r=2, task_type="SEQ_CLS"))
    callback = HubCallback(report_to="notebook", log_model="end")
    make_trainer(callback, model=model, max_steps=1).train()
    callback.finish()
    params = hub.read_run(callback.run.id).params
    assert (params["peft_config/default/r"], params["hidden_size"]) == (2, 4)
    ((_, files, _, _),) = fakes.calls(callback.run.id, "artifact")
    assert "adapter_model.safetensors" in files


def test_a_plain_module_is_tracked_and_uploaded(fakes):
    class Plain(torch.nn.Linear):
        def forward(self, input_ids, labels):
            return {"loss": (super().forward(input_ids.float())[:, 0] - labels).square().mean()}

    callback = HubCallback(report_to="notebook", log_model="end")
    make_trainer(callback, model=Plain(3, 1), max_steps=2).train()
    callback.finish()
    ((_, files, aliases, _),) = fakes.calls(callback.run.id, "artifact")
    assert (list(files), aliases) == (["pytorch_model.bin"], ["final", "checkpoint-2"])


def test_params_hold_only_the_batch_size_that_fitted():
    class Tight(TrainerCallback):
        def on_step_begin(self, args, state, control, **given):
            if state.train_batch_size > 6:
                raise RuntimeError("CUDA out of memory.")

    trainer = make_trainer(
        journal_only(), Tight(), per_device_train_batch_size=8, auto_find_batch_size=True
    )
    trainer.train()
    (run,) = hub.list_runs()
    logged = [event.values for event in run.events() if isinstance(event, hub.Params)]
    sizes = [each[key] for each in logged if (key := "per_device_train_batch_size") in each]
    assert sizes == [trainer.state.train_batch_size] == [6]


def test_a_new_trainer_evaluates_the_trained_model_at_its_step():
    callback, model = journal_only(), make_model()
    make_trainer(callback, model=model, max_steps=2).train()
    make_trainer(callback, model=model).evaluate()
    assert [steps(run, "eval/loss") for run in hub.list_runs()] == [[2]]


def test_a_trainer_within_the_training_does_not_end_it():
    class Nested(TrainerCallback):
        def on_epoch_end(self, args, state, control, **given):
            make_trainer(callback).evaluate()

    make_trainer(callback := journal_only(), Nested()).train()
    callback.finish()
    found = [(steps(run), steps(run, "eval/loss"), run.status) for run in hub.list_runs()]
    assert found == [(ALL_STEPS, [4, 8], "finished")]


def test_a_plain_model_is_not_sharded():
    assert not private.is_sharded(make_model())


class TestUpload:
    def test_the_best_model_has_its_own_steps_metadata(self, fakes):
        callback = HubCallback(report_to="notebook", log_model="end")
        best = {"metric_for_best_model": "rank", "greater_is_better": False}
        trainer = make_trainer(
            callback, save_steps=2, eval_steps=2, load_best_model_at_end=True, **best
        )
        trainer.compute_metrics = lambda _: {"rank": abs(trainer.state.global_step - 4) + 1}
        trainer.train()
        callback.finish()
        ((_, _, aliases, about),) = fakes.calls(callback.run.id, "artifact")
        assert aliases == ["final", "checkpoint-4"]
        assert (about["step"], about["epoch"], about["eval/rank"]) == (4, 1, 1)

    def test_checkpoints_outlive_their_rotation(self, fakes):
        fakes.fault("retry")
        callback = HubCallback(report_to="notebook", log_model="checkpoint")
        trainer = make_trainer(callback, save_steps=2, save_total_limit=1)
        trainer.train()
        run = callback.run
        assert checkpoints() == [8]
        assert len(list(run.dir.rglob("model.safetensors"))) == 5
        fakes.fault(None)
        assert run.flush(120)
        callback.finish()
        first, _, _, last, final = fakes.calls(run.id, "artifact")
        assert (first[2], last[2], final[2]) == (["checkpoint-2"], ["checkpoint-8"], ["final"])
        assert json.loads(first[1]["trainer_state.json"])["global_step"] == 2
        assert first[3]["train/loss"] == trainer.state.log_history[1]["loss"]
        assert not list(run.dir.rglob("model.safetensors"))

    def test_mlflows_variable_is_for_mlflow_alone(self, fakes, mlflow_store, monkeypatch):
        monkeypatch.delenv("HUB_DISABLE_PLUGINS")
        monkeypatch.setenv("HF_MLFLOW_LOG_ARTIFACTS", "TRUE")
        callback = HubCallback(report_to="mlflow,notebook")
        trainer = make_trainer(callback, save_steps=8, learning_rate=0.1)
        trainer.train()
        callback.finish()
        id = callback.run.id
        files = mlflow_store.files(id, f"model-{id}")
        for alias in ("checkpoint-8", "final"):
            weights = safetensors.torch.load(files[f"{alias}/model.safetensors"])
            assert torch.equal(weights["classifier.weight"], trainer.model.classifier.weight)
        assert "checkpoint-8/training_args.bin" in files
        assert fakes.calls(id, "artifact") == []

    def test_wandbs_variables(self, fakes, monkeypatch):
        monkeypatch.delenv("HUB_DISABLE_PLUGINS")
        monkeypatch.setenv("WANDB_LOG_MODEL", "end")
        monkeypatch.setenv("WANDB_WATCH", "gradients")
        callback = HubCallback(report_to="wandb,notebook")
        make_trainer(callback, save_steps=4).train()
        callback.finish()
        id = callback.run.id
        (model,) = wandb_backend.artifacts(id)
        assert {"final", "checkpoint-8"} <= {*model.aliases}
        assert {"config.json", "model.safetensors"} <= {*wandb_backend.contents(model)}
        assert json.loads(model.metadata)["step"] == 8
        assert [step for step, _ in wandb_backend.media(id, "gradients/classifier.weight")] == [1]
        assert fakes.calls(id, "artifact") == []


def test_watch_sends_histograms():
    callback = HubCallback(report_to="tensorboard", watch="all")
    make_trainer(callback, max_steps=101, logging_steps=100).train()
    callback.finish()
    events = tensorboard_backend.events(callback.run.id)
    for kind in ("gradients", "parameters"):
        found = events.Histograms(f"{kind}/classifier.weight")
        assert [(h.step, h.histogram_value.num) for h in found] == [(1, 8), (101, 8)]
        assert found[0].histogram_value.sum_squares > 0


class TestSearch:
    @staticmethod
    def search(trainer, rates, **arguments):
        import optuna

        return trainer.hyperparameter_search(
            hp_space=lambda trial: {"learning_rate": trial.suggest_categorical("rate", rates)},
            compute_objective=lambda metrics: metrics["eval_loss"],
            sampler=optuna.samplers.GridSampler({"rate": rates}),
            n_trials=len(rates),
            backend="optuna",
            **arguments,
        )

    @pytest.mark.parametrize("arguments", [{}, {"eval_steps": 8}])
    def test_each_trial_is_a_run_in_one_group(self, arguments):
        witness = Witness()
        callback = journal_only(callbacks=witness)
        best = self.search(
            make_trainer(callback, search=True, save_steps=8, **arguments), [0.1, 1.0]
        )
        callback.finish()
        runs = hub.list_runs()
        assert sorted(run.params["rate"] for run in runs) == [0.1, 1.0]
        assert runs[0].group == runs[1].group is not None
        for run in runs:
            assert run.params["learning_rate"] == run.params["rate"]
            assert (steps(run), steps(run, "eval/loss"), run.status) == (ALL_STEPS, [8], "finished")
        assert min(run.summary["eval/loss"] for run in runs) == best.objective
        assert witness.paths == [Path(f"out/run-{n}/checkpoint-8") for n in (0, 1)]

    def test_a_pruned_trial_has_not_failed(self):
        import optuna

        class PruneSecond(optuna.pruners.BasePruner):
            def prune(self, study, trial):
                return trial.number == 1

        trainer = make_trainer(journal_only(), search=True, eval_steps=4)
        self.search(trainer, [0.1, 1.0], pruner=PruneSecond(), hp_name=lambda t: f"t{t.number}")
        assert [(run.name, run.status, steps(run)[-1]) for run in hub.list_runs()] == [
            ("t0", "finished", 8),
            ("t1", "finished", 4),
        ]


class TestCallbacks:
    def test_hooks_fire_in_order_and_see_the_steps_loss(self):
        witness = Witness()
        callback = journal_only(callbacks=witness)
        trainer = make_trainer(callback, max_steps=2, eval_steps=2, save_steps=2, logging_steps=2)
        trainer.train()
        assert witness.seen == [
            ("train_begin", 0),
            ("step_end", 1),
            *[(hook, 2) for hook in ("step_end", "evaluate", "checkpoint_saved")],
            *[(hook, 2) for hook in ("epoch_end", "train_end")],
        ]
        logged, evaluated, _ = trainer.state.log_history
        assert witness.metrics["step_end", 2]["train/loss"] == logged["loss"]
        assert witness.metrics["evaluate", 2]["eval/loss"] == evaluated["eval_loss"]
        assert (witness.paths[0] / "model.safetensors").exists()

    @pytest.mark.parametrize("logging_steps", [1, 100])
    def test_a_stop_request(self, logging_steps):
        callback = journal_only(callbacks=StopAt(3))
        assert make_trainer(callback, logging_steps=logging_steps).train().global_step == 3
        callback.finish()
        assert hub.read_run(callback.run.id).status == "finished"

    def test_no_step_is_missed_if_another_callback_cancels_the_log(self):
        class NoLog(TrainerCallback):
            def on_step_end(self, args, state, control, **given):
                control.should_log = False

        witness = Witness()
        make_trainer(journal_only(callbacks=witness), NoLog()).train()
        assert witness.steps("step_end") == ALL_STEPS

    def test_save_and_evaluate_requests_from_any_hook(self):
        witness = Witness(
            {
                ("train_begin", 0): "request_save",
                ("checkpoint_saved", 1): "request_evaluate",
                ("evaluate", 2): "request_save",
                ("epoch_end", 4): "request_evaluate",
                ("step_end", 5): "request_save",
                ("step_end", 6): "request_evaluate",
            }
        )
        callback = journal_only(callbacks=witness)
        make_trainer(callback, do_eval=True).train()
        assert checkpoints() == [1, 2, 5]
        assert steps(callback.run, "eval/loss") == [2, 4, 6]

    def test_evaluating_without_data_warns_and_training_goes_on(self, warnings_of_hub):
        callback = journal_only(callbacks=Witness({("step_end", 2): "request_evaluate"}))
        assert make_trainer(callback, eval_dataset=None).train().global_step == 8
        assert "set do_eval=True" in warnings_of_hub()[0]

    def test_nan_guard_stops_a_diverged_training_and_spares_the_good_checkpoint(self, fakes):
        callback = HubCallback(report_to="notebook", callbacks="nan_guard", log_model="end")
        trainer = make_trainer(
            callback, DivergeAt(3), logging_steps=2, save_steps=2, save_total_limit=1
        )
        assert trainer.train().global_step == 4
        callback.finish()
        id = callback.run.id
        assert math.isnan(hub.read_run(id).summary["train/loss"])
        assert (fakes.status(id), checkpoints(), fakes.calls(id, "artifact")) == ("failed", [2], [])
        assert trainer.args.logging_nan_inf_filter

    def test_nan_guard_fails_a_run_that_logs_no_loss_until_the_end(self):
        callback = journal_only(callbacks="nan_guard")
        make_trainer(callback, DivergeAt(3), logging_strategy="no").train()
        callback.finish()
        assert hub.read_run(callback.run.id).status == "failed"

    def test_other_callbacks_leave_the_trainers_filter_alone(self):
        callback = journal_only(callbacks=Witness())
        assert make_trainer(callback, DivergeAt(3)).train().global_step == 8
        assert math.isfinite(hub.read_run(callback.run.id).summary["train/loss"])
