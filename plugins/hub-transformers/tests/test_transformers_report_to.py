"""`report_to` once hub is enabled."""

import pytest
import tensorboard_backend
import transformers.integrations
import transformers.trainer
from tiny_transformers import make_trainer
from transformers import TrainerCallback
from transformers.integrations import TensorBoardCallback, integration_utils

import hub
from hub.training import enabling
from hub_transformers import HubCallback, Transformers, plugin


class BuiltIn(TrainerCallback):
    """Stands for an integration of transformers that hub has no tracker for."""


@pytest.fixture
def enable(monkeypatch):
    """Enables transformers alone, and undoes that after the test."""
    for owner, name in [
        (transformers.integrations, "get_available_reporting_integrations"),
        (integration_utils, "get_available_reporting_integrations"),
        (transformers.trainer, "get_reporting_integration_callbacks"),
        (transformers.trainer.CallbackHandler, "add_callback"),
        (plugin._router, "always"),
    ]:
        monkeypatch.setattr(owner, name, getattr(owner, name))
    monkeypatch.setattr(enabling, "_hooks", set())
    monkeypatch.setattr(integration_utils, "is_comet_available", lambda: True)
    monkeypatch.setitem(integration_utils.INTEGRATION_TO_CALLBACK, "comet_ml", BuiltIn)
    monkeypatch.setenv("HUB_REPORT_TO", "jsonl")
    monkeypatch.setenv("HUB_OFFLINE", "1")
    return lambda always=False: Transformers().hub_enable(always)


def reporters(trainer):
    ordinary = ("DefaultFlowCallback", "PrinterCallback")
    return [c for c in trainer.callback_handler.callbacks if type(c).__name__ not in ordinary]


def trackers(trainer):
    trainer.evaluate()
    (ours,) = [callback for callback in reporters(trainer) if isinstance(callback, HubCallback)]
    return ours.run.trackers


def test_nothing_changes_without_enable():
    assert [type(c) for c in reporters(make_trainer(report_to="tensorboard"))] == [
        TensorBoardCallback
    ]
    with pytest.raises(ValueError, match="hub is not supported"):
        make_trainer(report_to="hub")


@pytest.mark.parametrize(
    ("report_to", "expected", "others"),
    [
        ("hub", ["jsonl"], []),
        ("all", ["jsonl"], [BuiltIn]),
        ("ALL", ["jsonl"], [BuiltIn]),
        (["all", "mlflow"], ["jsonl", "mlflow"], [BuiltIn]),
        ("tensorboard", ["tensorboard"], []),
        ("MLflow, tensorboard", ["mlflow", "tensorboard"], []),
        (("mlflow", "comet_ml", "mlflow"), ["mlflow"], [BuiltIn]),
    ],
)
def test_hub_replaces_the_built_ins_that_it_covers(enable, report_to, expected, others):
    enable()
    enable()
    trainer = make_trainer(report_to=report_to)
    assert [type(callback) for callback in reporters(trainer)] == [*others, HubCallback]
    assert trackers(trainer) == expected


def test_a_trainer_that_names_no_tracker_is_tracked_only_if_always(enable):
    enable()
    assert reporters(make_trainer()) == []
    enable(always=True)
    assert trackers(make_trainer()) == ["jsonl"]


def test_a_function_that_is_gone_is_reported_with_the_version(enable, monkeypatch, warnings_of_hub):
    monkeypatch.delattr(transformers.trainer, "get_reporting_integration_callbacks")
    enable()
    assert f"transformers {transformers.__version__} lacks" in warnings_of_hub()[0]


def test_an_unknown_name_raises_before_the_first_step(enable):
    enable()
    trainer = make_trainer(report_to="mlfow")
    with pytest.raises(hub.SelectionError, match="Did you mean 'mlflow'"):
        trainer.train()
    assert trainer.state.global_step == 0


def test_the_users_callback_takes_the_place_of_report_tos(enable):
    enable()
    assert trackers(make_trainer(HubCallback("p"), report_to="mlflow")) == ["mlflow"]
    assert trackers(make_trainer(HubCallback, report_to="mlflow")) == ["mlflow"]
    trainer = make_trainer(report_to="mlflow")
    trainer.add_callback(HubCallback(report_to="tensorboard"))
    assert trackers(trainer) == ["tensorboard"]


def test_nothing_is_logged_twice(enable, monkeypatch, tmp_path):
    enable()
    monkeypatch.delenv("HUB_OFFLINE")
    trainer = make_trainer(report_to="tensorboard", max_steps=2)
    trainer.train()
    callback = trainer.pop_callback(HubCallback)
    callback.finish()
    assert len(list(tmp_path.rglob("*tfevents*"))) == 1
    assert [s for s, _ in tensorboard_backend.scalars(callback.run.id)["train/loss"]] == [1, 2]
