"""`HubCallback` and `report_to` in a real PaddleNLP Trainer."""

import pickle
from pathlib import Path

import numpy as np
import paddle
import pytest
import tensorboard_backend
import visualdl_backend
from callbacks_for_tests import StopAt, Witness
from paddlenlp.peft import LoRAConfig, LoRAModel, PrefixConfig, PrefixModelForCausalLM
from paddlenlp.peft.prefix import llama_postprocess_past_key_value
from paddlenlp.trainer import TrainerCallback, integrations
from paddlenlp.trainer import trainer as trainer_module
from paddlenlp.transformers import LlamaConfig, LlamaForCausalLM
from tiny_paddlenlp import DATA, SIZES, CrashAt, DivergeAt, make_model, make_trainer

import hub
from hub.training import enabling
from hub.training.transformers_style.placeholder import Placeholder
from hub_paddlenlp import HubCallback, PaddleNLP, plugin

ALL_STEPS = list(range(1, 9))
SECRET = "sesame-4f9a1c"


def journal_only(**arguments):
    return HubCallback(report_to="none", **arguments)


def steps(run, key="train/loss"):
    return [point.step for point in hub.read_run(run.dir).history(key)]


def checkpoints():
    return sorted(int(path.name.split("-")[1]) for path in Path("out").glob("checkpoint-*"))


class History(TrainerCallback):
    """PaddleNLP 3 keeps none."""

    def __init__(self):
        self.rows = []

    def on_log(self, args, state, control, logs, **given):
        self.rows.append(logs | {"step": state.global_step})


def test_params_and_metrics_arrive_once_each(mlflow_store):
    logged = History()
    callback = HubCallback(report_to="mlflow,tensorboard,visualdl", watch="all")
    trainer = make_trainer(
        callback, logged, eval_steps=4, learning_rate=0.01, run_name="first", logging_dir="logs"
    )
    trainer.train()
    predicted = trainer.predict(DATA).metrics
    trainer.log(predicted)
    callback.finish()

    id, history = callback.run.id, logged.rows
    expected = {
        "train/loss": [(row["step"], row["loss"]) for row in history if "loss" in row],
        "eval/loss": [(row["step"], row["eval_loss"]) for row in history if "eval_loss" in row],
        "test/loss": [(8, predicted["test_loss"])],
        "train/epoch": [(step, step / 4) for step in ALL_STEPS],
    }
    assert [len(points) for points in expected.values()] == [8, 2, 1, 8]
    for stored in (
        mlflow_store.metrics(id),
        tensorboard_backend.scalars(id, "logs"),
        visualdl_backend.scalars(id, "logs"),
    ):
        for key, points in expected.items():
            assert stored[key] == [(step, pytest.approx(value)) for step, value in points]
        assert {"train/learning_rate", "train/train_loss", "eval/runtime"} <= {*stored}
        assert not {"train/global_step", "train/progress_or_epoch"} & {*stored}
    run = mlflow_store.run(id)
    assert (run.info.run_name, run.info.status) == ("first", "FINISHED")
    assert (run.data.params["learning_rate"], run.data.params["hidden_size"]) == ("0.01", "4")
    for kind in ("gradients", "parameters"):
        (found,) = tensorboard_backend.events(id, "logs").Histograms(f"{kind}/classifier.weight")
        assert (found.step, found.histogram_value.num) == (1, 8)
        assert found.histogram_value.sum_squares > 0


def test_a_fresh_start_in_the_same_folder_is_a_new_run():
    make_trainer(journal_only(), save_steps=4).train()
    make_trainer(journal_only(), save_steps=4).train()
    first, second = hub.list_runs()
    assert (steps(first), steps(second), first.status) == (ALL_STEPS, ALL_STEPS, "finished")
    assert first.name == first.id  # Not `out`, the default of `run_name`.


def test_a_moved_checkpoint_resumes_its_run_and_loads_without_hub():
    with paddle.utils.unique_name.guard(), pytest.raises(RuntimeError, match="the crash"):
        make_trainer(journal_only(), CrashAt(7), save_steps=4).train()
    Path("out/checkpoint-4").rename("moved")
    callback = journal_only()
    with paddle.utils.unique_name.guard():
        make_trainer(callback, output_dir="another").train("moved")
    callback.finish()
    (run,) = hub.list_runs()
    assert (steps(run), run.status) == (ALL_STEPS, "finished")
    with paddle.utils.unique_name.guard():
        assert make_trainer().train("moved").global_step == 8


def test_the_users_run_is_borrowed_and_a_pickled_callback_has_none():
    with hub.init(report_to="none") as run:
        callback = HubCallback()
        make_trainer(callback, max_steps=2).train()
        callback.finish()
        assert run.is_open
        assert pickle.loads(pickle.dumps(callback)).run is None
    assert [steps(record) for record in hub.list_runs()] == [[1, 2]]


def with_lora():
    model = LoRAModel(make_model(), LoRAConfig(r=2, target_modules=[".*q_proj.*"]))
    model.mark_only_lora_as_trainable()
    return model, DATA


def with_prefix():
    shape = {key: SIZES[key] for key in ("num_attention_heads", "num_hidden_layers", "hidden_size")}
    config = PrefixConfig(num_prefix_tokens=2, dtype="float32", **shape)
    model = PrefixModelForCausalLM(
        LlamaForCausalLM(LlamaConfig(**SIZES)), config, llama_postprocess_past_key_value
    )
    tokens = np.array([1, 2, 3])
    return model, [{"input_ids": tokens, "labels": tokens, "attention_mask": tokens > 0}] * 4


@pytest.mark.parametrize(
    ("wrapped", "param", "weights"),
    [
        (with_lora, "lora_config/r", "lora_model_state.pdparams"),
        (with_prefix, "prefix_config/num_prefix_tokens", "prefix_model_state.pdparams"),
    ],
)
def test_a_wrapped_model_gives_both_configs_and_its_own_weights(fakes, wrapped, param, weights):
    model, data = wrapped()
    callback = HubCallback(report_to="notebook", log_model="end")
    make_trainer(callback, model=model, data=data, max_steps=1).train()
    callback.finish()
    params = hub.read_run(callback.run.id).params
    assert (params[param], params["vocab_size"]) == (2, 5)
    ((_, files, aliases, _),) = fakes.calls(callback.run.id, "artifact")
    assert (weights in files, aliases) == (True, ["final", "checkpoint-1"])


def test_the_wandb_key_is_used_and_never_recorded(fakes, monkeypatch):
    monkeypatch.delenv("HUB_DISABLE_PLUGINS")
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("HUB_OFFLINE", "1")  # No courier starts, so the key goes nowhere.
    monkeypatch.setenv("HUB_REPORT_TO", "all")
    without, given = HubCallback(), HubCallback()
    make_trainer(without).evaluate()
    make_trainer(given, wandb_api_key=SECRET).evaluate()
    assert ("wandb" in without.run.skipped, "wandb" in given.run.trackers) == (True, True)
    assert hub.read_run(given.run.id).params["wandb_api_key"] == "***"
    given.finish()
    assert holding(SECRET) == set()


def test_checkpoints_are_uploaded_without_the_pickled_key(fakes):
    callback = HubCallback(report_to="notebook", log_model="checkpoint")
    make_trainer(callback, save_steps=4, save_total_limit=1, wandb_api_key=SECRET).train()
    callback.finish()
    uploads = fakes.calls(callback.run.id, "artifact")
    assert [call[2] for call in uploads] == [["checkpoint-4"], ["checkpoint-8"], ["final"]]
    assert all("model_state.pdparams" in files for _, files, _, _ in uploads)
    assert holding(SECRET) <= {Path(f"out/checkpoint-{n}/training_args.bin") for n in (4, 8)}


def holding(secret):
    return {p for p in Path().rglob("*") if p.is_file() and secret.encode() in p.read_bytes()}


class TestCallbacks:
    def test_hooks_fire_in_order(self):
        witness, logged = Witness(), History()
        callback = journal_only(callbacks=witness)
        make_trainer(callback, logged, max_steps=2, eval_steps=2, save_steps=2).train()
        assert witness.seen == [
            ("train_begin", 0),
            ("step_end", 1),
            *[(hook, 2) for hook in ("step_end", "evaluate", "checkpoint_saved")],
            *[(hook, 2) for hook in ("epoch_end", "train_end")],
        ]
        assert witness.metrics["step_end", 1]["train/loss"] == logged.rows[0]["loss"]
        assert (witness.paths[0] / "model_state.pdparams").exists()

    def test_stop_save_and_evaluate_requests(self):
        witness = Witness({("step_end", 1): "request_save", ("step_end", 2): "request_evaluate"})
        callback = journal_only(callbacks=[witness, StopAt(3)])
        assert make_trainer(callback, eval_steps=100).train().global_step == 3
        assert (checkpoints(), steps(callback.run, "eval/loss")) == ([1], [2])

    def test_nan_guard(self):
        callback = journal_only(callbacks="nan_guard")
        trainer = make_trainer(callback, DivergeAt(4), save_steps=2)
        if hasattr(trainer, "_check_loss_valid"):  # PaddleNLP 3 raises first, except under fp16.
            trainer._check_loss_valid = lambda loss: None
        assert trainer.train().global_step == 4
        callback.finish()
        assert (hub.read_run(callback.run.id).status, checkpoints()) == ("failed", [2])


class TestReportTo:
    @pytest.fixture
    def enable(self, monkeypatch):
        """Enables PaddleNLP alone, and undoes that after the test."""
        for owner, name in [
            (integrations, "get_available_reporting_integrations"),
            (integrations, "get_reporting_integration_callbacks"),
            (trainer_module, "get_reporting_integration_callbacks"),
            (trainer_module.CallbackHandler, "add_callback"),
            (trainer_module.CallbackHandler, "call_event"),
            (trainer_module.Trainer, "predict"),
            (plugin._router, "always"),
        ]:
            monkeypatch.setattr(owner, name, getattr(owner, name))
        monkeypatch.setattr(enabling, "_hooks", set())
        monkeypatch.setenv("HUB_REPORT_TO", "mlflow")
        monkeypatch.setenv("HUB_OFFLINE", "1")
        return lambda always=False: PaddleNLP().hub_enable(always)

    @staticmethod
    def reporters(trainer):
        ordinary = ("DefaultFlowCallback", "PrinterCallback")
        at_work = [c for c in trainer.callback_handler.callbacks if not isinstance(c, Placeholder)]
        return [c for c in at_work if type(c).__name__ not in ordinary]

    def test_nothing_changes_without_enable(self):
        (callback,) = self.reporters(make_trainer(report_to=None))
        assert type(callback) is integrations.VisualDLCallback

    @pytest.mark.parametrize(
        ("report_to", "always", "expected"),
        [
            ("hub", False, ["mlflow"]),
            ("all", False, ["mlflow"]),
            (["visualdl", "TensorBoard"], False, ["visualdl", "tensorboard"]),
            (None, False, ["visualdl"]),
            (None, True, ["visualdl", "mlflow"]),
            ("none", True, ["mlflow"]),
        ],
    )
    def test_hub_replaces_the_built_ins(self, enable, report_to, always, expected):
        enable(always)
        enable(always)
        trainer = make_trainer(report_to=report_to)
        trainer.log(trainer.predict(DATA).metrics)
        (callback,) = self.reporters(trainer)
        assert (callback.run.trackers, steps(callback.run, "test/loss")) == (expected, [0])

    def test_a_function_that_is_gone_is_reported(self, enable, monkeypatch, warnings_of_hub):
        monkeypatch.delattr(integrations, "get_reporting_integration_callbacks")
        enable()
        assert "private name that paddlenlp 2.8.1" in warnings_of_hub()[0]

    def test_the_users_callback_takes_the_place_of_report_tos(self, enable):
        enable()
        callback = HubCallback("mine")
        trainer = make_trainer(callback, report_to="tensorboard")
        trainer.evaluate()
        assert (self.reporters(trainer), callback.run.trackers) == ([callback], ["tensorboard"])
