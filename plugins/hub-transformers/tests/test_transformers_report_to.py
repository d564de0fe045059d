"""`report_to` once hub is enabled."""

import copy
import json
import pickle
import re
import socket
from pathlib import Path

import pytest
import stored_runs
import transformers.integrations
import transformers.trainer
from tiny_transformers import DATA, make_trainer
from transformers import TrainerCallback
from transformers.integrations import (
    MLflowCallback,
    TensorBoardCallback,
    WandbCallback,
    integration_utils,
)

import hub
from hub.training import enabling
from hub.training.transformers_style.placeholder import Placeholder
from hub_transformers import HubCallback, Transformers, plugin


class BuiltIn(TrainerCallback):
    """Stands for an integration of transformers that hub has no tracker for."""


@pytest.fixture
def enable(monkeypatch):
    """Enables transformers alone, and undoes that after the test."""
    for owner, name in [
        (transformers.integrations, "get_available_reporting_integrations"),
        (transformers.integrations, "get_reporting_integration_callbacks"),
        (integration_utils, "get_available_reporting_integrations"),
        (integration_utils, "get_reporting_integration_callbacks"),
        (transformers.trainer, "get_reporting_integration_callbacks"),
        (transformers.trainer.CallbackHandler, "add_callback"),
        (transformers.trainer.CallbackHandler, "call_event"),
        (plugin._router, "always"),
    ]:
        monkeypatch.setattr(owner, name, getattr(owner, name))
    monkeypatch.setattr(enabling, "_hooks", set())
    monkeypatch.setattr(integration_utils, "is_comet_available", lambda: True)
    monkeypatch.setitem(integration_utils.INTEGRATION_TO_CALLBACK, "comet_ml", BuiltIn)
    monkeypatch.setattr(plugin._router, "_expansions", [])
    monkeypatch.setenv("HUB_REPORT_TO", "jsonl")
    monkeypatch.setenv("HUB_OFFLINE", "1")
    return lambda always=False: Transformers().hub_enable(always)


def reporters(trainer):
    ordinary = ("DefaultFlowCallback", "PrinterCallback")
    at_work = [c for c in trainer.callback_handler.callbacks if not isinstance(c, Placeholder)]
    return [c for c in at_work if type(c).__name__ not in ordinary]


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
    assert [type(callback) for callback in reporters(trainer)] == [HubCallback, *others]
    assert trackers(trainer) == expected


def test_a_trainer_that_names_no_tracker_is_tracked_only_if_always(enable):
    enable()
    assert reporters(make_trainer()) == []
    enable(always=True)
    assert trackers(make_trainer()) == ["jsonl"]


def test_a_function_that_is_gone_is_reported_with_the_version(enable, monkeypatch, warnings_of_hub):
    monkeypatch.delattr(integration_utils, "get_reporting_integration_callbacks")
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


def destinations(trainer):
    (ours,) = [callback for callback in reporters(trainer) if isinstance(callback, HubCallback)]
    chosen = ours.run._session.selection.chosen
    return {each.name: each.prepared.destination.replace(str(Path.cwd()), ".") for each in chosen}


def test_event_files_are_where_the_built_in_puts_them_and_whole_after_train(enable, monkeypatch):
    enable()
    monkeypatch.delenv("HUB_OFFLINE")
    trainer = make_trainer(report_to="tensorboard", max_steps=2, hub_token="sesame-4f9a1c")
    trainer.train()
    (stored,) = stored_runs.read(".")["tensorboard"]
    assert re.fullmatch(rf"out/runs/\w+_\d\d-\d\d-\d\d_{socket.gethostname()}", stored.place)
    assert stored.steps("train/loss") == [1, 2]
    assert stored.steps("args", "text") == stored.steps("model_config", "text") == [0]
    assert not any(b"sesame" in file.read_bytes() for file in Path(stored.place).iterdir())
    trainer.pop_callback(HubCallback).finish()


def test_the_projects_are_the_built_ins_unless_the_user_chooses(enable, monkeypatch):
    def places(*callbacks):
        trainer = make_trainer(*callbacks, report_to=["wandb", "mlflow", "tensorboard"])
        trainer.evaluate()
        found = destinations(trainer)
        return (
            found["wandb"].split()[-1].split("/")[0],
            found["mlflow"].split()[-1],
            found["tensorboard"],
        )

    enable()
    assert places()[:2] == ("huggingface", "Default")
    mine = HubCallback("mine", options={"tensorboard": {"log_dir": "boards"}})
    assert places(mine) == ("mine", "mine", "./boards")
    monkeypatch.setenv("WANDB_PROJECT", "trl")
    monkeypatch.setenv("TENSORBOARD_LOGGING_DIR", "given")
    assert places() == ("trl", "Default", "./given")


def test_a_resume_goes_where_its_run_went(enable, monkeypatch):
    def train(**arguments):
        trainer = make_trainer(report_to=["mlflow", "tensorboard"], max_steps=2, save_steps=1)
        trainer.train(**arguments)
        return destinations(trainer)

    enable()
    first = train()
    monkeypatch.setattr(socket, "gethostname", lambda: "elsewhere")
    assert train(resume_from_checkpoint="out/checkpoint-1") == first
    # As a release without the built-ins' places has saved it.
    state = json.loads((file := Path("out/checkpoint-1/trainer_state.json")).read_text())
    del state["stateful_callbacks"]["hub"]["launch"], state["stateful_callbacks"]["hub"]["projects"]
    file.write_text(json.dumps(state))
    older = train(resume_from_checkpoint="out/checkpoint-1")
    assert (older["mlflow"].split()[-1], older["tensorboard"]) == ("uncategorized", "./runs")


def test_all_leaves_the_arguments_as_they_are_without_hub(enable, monkeypatch):
    plain = make_trainer(report_to="all").args.report_to
    enable(always=True)
    args = copy.deepcopy(make_trainer(report_to="all").args)
    trainer = make_trainer(report_to=args.report_to)
    assert sorted(trackers(trainer)) == ["jsonl", "mlflow", "tensorboard", "wandb"]
    assert trainer.args.report_to == plain


def test_all_goes_on_without_a_tracker_that_lacks_credentials(enable, monkeypatch, tmp_path):
    enable()
    for name in ("WANDB_MODE", "HUB_OFFLINE", "HUB_REPORT_TO"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("NETRC", str(tmp_path / "none"))
    monkeypatch.setenv("HUB_DISABLE_PLUGINS", "visualdl")
    trainer = make_trainer(report_to="all")
    trainer.remove_callback(MLflowCallback)
    trainer.remove_callback(TensorBoardCallback)
    assert trackers(trainer) == ["jsonl"]
    assert "wandb" not in trainer.args.report_to


def test_another_librarys_trainer_gets_hubs_callback(enable, monkeypatch):
    built_ins = integration_utils.get_reporting_integration_callbacks
    monkeypatch.setattr(copy, built_ins.__name__, built_ins, raising=False)  # As if imported there.
    enable()
    for module in (copy, transformers.integrations):
        ours, held = module.get_reporting_integration_callbacks(["hub", "wandb"])
        assert isinstance(ours, HubCallback)
        assert isinstance(pickle.loads(pickle.dumps(held)), WandbCallback)


def test_a_built_in_that_the_script_sets_up_or_extends_stays(enable):
    class Mine(TensorBoardCallback):
        pass

    enable(always=True)
    trainer = make_trainer(report_to="tensorboard")
    (board,) = [c for c in trainer.callback_handler.callbacks if isinstance(c, TensorBoardCallback)]
    assert not hasattr(board, "of_another_library")
    assert type(board) is not TensorBoardCallback
    board.logging_dir = "moved"
    trainer.predict(DATA)
    assert (type(board), board.logging_dir) == (TensorBoardCallback, "moved")
    assert [*destinations(trainer)] == ["jsonl"]

    trainer = make_trainer(Mine, HubCallback(report_to="jsonl,tensorboard"))
    trainer.predict(DATA)
    assert [type(each) for each in reporters(trainer)] == [HubCallback, Mine]
    assert [*destinations(trainer)] == ["jsonl"]
