import gc
import io
import json
import pickle
import runpy
import subprocess
import sys
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import stored_runs
import tensorboard_backend
import torch
import wandb
from accelerate import Accelerator, tracking
from accelerate.utils import LoggerType, ProjectConfiguration
from callbacks_for_tests import StopAt
from omegaconf import OmegaConf
from PIL import Image

import hub
from hub.plugins import Rows, read_table
from hub.testing import run_python
from hub_accelerate import Accelerate, HubTracker, plugin, private

EXAMPLE = Path(__file__).parents[3] / "examples" / "accelerate_loop.py"


@pytest.fixture(autouse=True)
def _no_tracker_unless_named(monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    monkeypatch.setattr(plugin, "_always", False)


@pytest.fixture
def enabled():
    Accelerate().hub_enable(always=False)


class Loop:
    def __init__(self, log_with, **arguments):
        self.accelerator = Accelerator(cpu=True, log_with=log_with, **arguments)
        model = torch.nn.Linear(1, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        self.model, self.optimizer = self.accelerator.prepare(model, optimizer)

    def __getattr__(self, name):
        return getattr(self.accelerator, name)

    def update(self):
        loss = (self.model(torch.ones(2, 1)) - 4).square().mean()
        self.backward(loss)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss

    def train(self, first, last):
        for step in range(first, last + 1):
            self.log({"loss": self.update(), "x": step}, step=step)
        return self


def started(log_with, config=None, init_kwargs=None, **arguments):
    loop = Loop(log_with, **arguments)
    loop.init_trackers("line", config, init_kwargs or {})
    return loop


def only_run():
    (run,) = hub.list_runs()
    return run


def steps(run, key="x"):
    return [point.step for point in run.history(key)]


def test_trials_are_runs_of_one_group_with_their_params():
    for width in (1, 2):
        started(HubTracker(trial={"width": width}), {"width": 0}).train(1, 2).end_training()
    runs = hub.list_runs()
    found = [(run.params["width"], run.status, steps(run)) for run in runs]
    assert found == [(1, "finished", [1, 2]), (2, "finished", [1, 2])]
    assert runs[0].group == runs[1].group is not None


def events(run, kind):
    return [event for event in run.events() if isinstance(event, kind)]


def test_project_config_and_the_users_keys_arrive_as_given():
    loop = started(HubTracker(), {"lr": 0.1, "net": {"depth": 2}, "api_key": "sesame"})
    loop.log({"eval_loss": torch.tensor(0.5), "train_loss": 2, "note": "fine"}, step=7)
    loop.log({"train_loss": 1})
    loop.end_training()
    run = only_run()
    assert (run.project, run.status) == ("line", "finished")
    assert (run.params["lr"], run.params["net/depth"]) == (0.1, 2)
    assert "sesame" not in str(run.params)
    assert run.summary == {"eval_loss": 0.5, "train_loss": 1}
    assert steps(run, "train_loss") == [7, 8]
    assert [text.value for text in events(run, hub.Text)] == ["fine"]


def test_the_trackers_own_arguments_win_over_init_trackers():
    tracker = HubTracker("mine", name="own")
    started(tracker, init_kwargs={"hub": {"name": "theirs", "tags": ["a"]}}).end_training()
    assert (only_run().project, only_run().name, only_run().tags) == ("mine", "own", ["a"])


def test_mistakes_are_refused_before_training():
    with pytest.raises(hub.UsageError, match="report_to"):
        HubTracker(reprot_to="none")
    with pytest.raises(hub.SelectionError, match="Did you mean 'mlflow'"):
        started(HubTracker(report_to="mlfow"))


def test_images_and_tables_reach_tensorboard():
    loop = started(HubTracker(report_to="tensorboard"), project_dir="logs")
    tracker, image = loop.get_tracker("hub"), np.zeros((4, 6, 3), np.uint8)
    tracker.log_images({"one": image, "list": [image] * 2, "batch": torch.rand(2, 3, 4, 6)}, step=3)
    tracker.log_table("rows", ["a", "b"], [[1, "x|<b>\ny"]], step=3)
    tracker.log_table("frame", dataframe=pd.DataFrame({"n": [5]}))
    with pytest.raises(hub.UsageError, match="needs data"):
        tracker.log_table("empty")
    loop.end_training()
    board = tensorboard_backend.events(only_run().id, "logs")
    assert sorted(board.Tags()["images"]) == ["batch/0", "batch/1", "list/0", "list/1", "one"]
    (shown,) = board.Images("batch/1")
    assert (shown.step, Image.open(io.BytesIO(shown.encoded_image_string)).size) == (3, (6, 4))
    tables = events(only_run(), hub.Table)
    assert [(table.key, read_table(only_run().folder.path / table.path)) for table in tables] == [
        ("rows", Rows(["a", "b"], [[1, "x|<b>\ny"]])),
        ("frame", Rows(["n"], [[5]])),
    ]


def test_crash_and_resume_is_one_run_in_every_backend(mlflow_store):
    def crash():
        try:
            loop.train(1, 4).save_state("checkpoint")
            loop.train(5, 7)
            raise MemoryError
        finally:
            loop.end_training()

    loop = started(HubTracker(report_to="mlflow,tensorboard"))
    with pytest.raises(MemoryError):
        crash()
    id = only_run().id
    assert (only_run().status, mlflow_store.status(id)) == ("failed", "FAILED")

    loop = started(HubTracker(report_to="mlflow,tensorboard"))
    loop.load_state("checkpoint")
    loop.train(5, 8)
    assert only_run().status == "running"
    loop.log({"test/loss": 0.25}, step=8)
    loop.end_training()
    assert steps(only_run()) == list(range(1, 9))
    assert [run.info.status for run in mlflow_store.runs()] == ["FINISHED"]
    assert mlflow_store.history(id, "test/loss") == [(8, 0.25)]
    assert tensorboard_backend.scalars(id)["x"] == [(step, step) for step in range(1, 9)]


def test_a_fresh_start_in_the_same_folder_is_a_new_run():
    for _ in range(2):
        loop = started(HubTracker()).train(1, 2)
        loop.save_state("checkpoint")
        loop.end_training()
    assert [steps(run) for run in hub.list_runs()] == [[1, 2], [1, 2]]


def test_a_resume_keeps_a_step_logged_after_its_save_and_steps_beside_epochs():
    loop = started(HubTracker()).train(1, 3)
    loop.log({"accuracy": 0.5}, step=0)
    loop.update()
    loop.save_state("checkpoint")
    loop.log({"x": 4}, step=4)
    loop.train(5, 6).end_training()
    loop = started(HubTracker())
    loop.load_state("checkpoint")
    loop.train(5, 5).end_training()
    assert steps(only_run()) == [1, 2, 3, 4, 5]


def test_a_resume_by_id_alone_abandons_nothing():
    for first in (1, 3):
        started(HubTracker(id="mine", resume=True)).train(first, first + 1).end_training()
    assert steps(only_run()) == [1, 2, 3, 4]


def test_resume_false_branches_off_and_leaves_the_checkpoints_run_alone():
    loop = started(HubTracker()).train(1, 2)
    loop.save_state("checkpoint")
    loop.train(3, 4).end_training()
    loop = started(HubTracker(resume=False))
    loop.load_state("checkpoint")
    loop.train(3, 3).end_training()
    assert [steps(run) for run in hub.list_runs()] == [[1, 2, 3, 4], [3]]


def test_loading_the_best_checkpoint_after_training_abandons_nothing():
    loop = started(HubTracker()).train(1, 2)
    loop.save_state("best")
    loop.train(3, 4).load_state("best")
    loop.log({"x": 0})
    loop.end_training()
    assert steps(only_run()) == [1, 2, 3, 4, 5]


def test_the_final_model_has_the_step_of_the_checkpoint_that_it_was_loaded_from(fakes):
    loop = started(HubTracker(report_to="notebook", log_model="end")).train(1, 2)
    loop.save_state("best")
    loop.train(3, 4).load_state("best")
    loop.end_training()
    ((_, _, aliases, about),) = fakes.calls(only_run().id, "artifact")
    assert (aliases, about["step"], about["x"]) == (["final", "checkpoint-2"], 2, 2)


def test_evaluating_an_early_checkpoint_abandons_nothing():
    loop = started(HubTracker()).train(1, 2)
    loop.save_state("early")
    loop.train(3, 4).end_training()
    loop = started(HubTracker())
    loop.load_state("early")
    loop.log({"accuracy": 0.5})
    loop.end_training()
    assert (steps(only_run()), steps(only_run(), "accuracy")) == ([1, 2, 3, 4], [2])


def test_a_baseline_before_load_state_is_in_the_resumed_run():
    loop = started(HubTracker()).train(1, 2)
    loop.save_state("checkpoint")
    loop.end_training()
    loop = started(HubTracker())
    loop.log({"accuracy": 0.5}, step=0)
    loop.load_state("checkpoint")
    loop.train(3, 3).end_training()
    assert (steps(only_run()), steps(only_run(), "accuracy")) == ([1, 2, 3], [0])


def test_a_config_with_a_missing_value_is_logged():
    started(HubTracker(), OmegaConf.create({"lr": 0.1, "path": "???"})).end_training()
    assert only_run().params["lr"] == 0.1


def test_the_upload_waits_for_the_file_that_a_rank_really_writes_last():
    Loop(None).save_state("checkpoint")
    assert zipfile.is_zipfile(Path("checkpoint", private.RANDOM_STATE.format(0)))


def test_a_private_name_that_is_gone_is_an_error_that_names_the_version():
    loop = started(HubTracker())
    del loop.accelerator._models
    with pytest.raises(hub.PluginError, match=r"accelerate \d.*_models"):
        loop.log({"x": 1})


def test_checkpoints_load_with_and_without_hub():
    Loop(None).save_state("plain")
    loop = started(HubTracker())
    loop.load_state("plain")
    loop.train(1, 1).save_state("tracked")
    Loop(None).load_state("tracked")
    assert json.loads(Path("tracked/hub_run.json").read_text())["run"]["id"] == only_run().id


@pytest.mark.parametrize("content", ["{", "[]", '{"run": {"id": 3}, "step": 1}'])
def test_a_damaged_run_file_costs_only_the_resume(content, warnings_of_hub):
    Loop(None).save_state("checkpoint")
    Path("checkpoint/hub_run.json").write_text(content)
    loop = started(HubTracker())
    loop.load_state("checkpoint")
    loop.train(1, 1)
    assert steps(only_run()) == [1]
    assert "hub_run.json" in warnings_of_hub()[0]


def test_a_registered_tracker_resumes_when_loaded_before_init_trackers():
    for first in (1, 3):
        loop = Loop(tracker := HubTracker())
        loop.register_for_checkpointing(tracker)
        if first > 1:
            loop.load_state("checkpoint")
        loop.init_trackers("line")
        loop.train(first, first + 1).save_state("checkpoint")
        loop.end_training()
    assert steps(only_run()) == [1, 2, 3, 4]


def test_trials_on_one_accelerator_are_runs_of_their_own_in_one_group():
    loop = Loop(HubTracker(group="sweep"))
    for lr in (0.1, 0.2):
        loop.init_trackers("line", {"lr": lr})
        loop.train(1, 2).end_training()
    found = [(run.group, run.params["lr"], steps(run), run.status) for run in hub.list_runs()]
    assert found == [("sweep", lr, [1, 2], "finished") for lr in (0.1, 0.2)]


def test_the_users_run_is_borrowed_and_left_open():
    with hub.init("mine") as run:
        started(HubTracker(), {"lr": 1}).train(1, 2).end_training()
        assert run.is_open
    assert (steps(only_run()), only_run().params["lr"]) == ([1, 2], 1)


def test_checkpoints_are_uploaded_despite_rotation(fakes):
    rotating = ProjectConfiguration("out", automatic_checkpoint_naming=True, total_limit=1)
    tracker = HubTracker(report_to="notebook", log_model="checkpoint")
    loop = started(tracker, project_config=rotating)
    loop.train(1, 2).save_state()
    loop.train(3, 4)
    tracker.run.flush()
    loop.save_state()
    loop.train(5, 5)
    tracker.run.flush()
    loop.end_training()
    uploads = fakes.calls(only_run().id, "artifact")
    assert [aliases for _, _, aliases, _ in uploads] == [
        ["checkpoint-2"],
        ["checkpoint-4"],
        ["final", "checkpoint-5"],
    ]
    assert {"model.safetensors", "optimizer.bin", "hub_run.json"} <= uploads[0][1].keys()
    assert (uploads[0][3]["x"], list(uploads[2][1])) == (2, ["pytorch_model.bin"])


def test_watch_takes_histograms_every_100_steps_and_nothing_is_uploaded_unasked():
    started(HubTracker(watch="all")).train(1, 101).end_training()
    found = {(each.key, each.step) for each in events(only_run(), hub.Histogram)}
    keys = [f"{kind}/{name}" for kind in ("gradients", "parameters") for name in ("weight", "bias")]
    assert found == {(key, step) for key in keys for step in (1, 101)}
    assert not events(only_run(), hub.Artifact)


def test_a_stop_request_sets_accelerates_trigger(warnings_of_hub):
    loop = started(HubTracker(callbacks=[StopAt(3)]))
    for step in range(1, 10):
        if loop.train(step, step).check_trigger():
            break
    loop.end_training()
    assert (steps(only_run()), warnings_of_hub()) == ([1, 2, 3], [])


def test_nan_guard_fails_the_run_and_a_loop_that_goes_on_is_told(warnings_of_hub):
    loop = started(HubTracker(callbacks="nan_guard"))
    loop.log({"train/loss": float("nan")}, step=1)
    loop.end_training()
    assert only_run().status == "failed"
    assert "check_trigger" in warnings_of_hub()[-1]


def test_a_tracker_pickles_without_its_run_and_keeps_no_accelerator_alive():
    loop = started(tracker := HubTracker()).train(1, 1)
    assert pickle.loads(pickle.dumps(tracker)).run is None
    accelerator = weakref.ref(loop.accelerator)
    del loop
    gc.collect()
    assert accelerator() is None


def test_the_example_resumes_itself_with_nothing_patched():
    subprocess.run([sys.executable, EXAMPLE], check=True)
    runpy.run_path(str(EXAMPLE))
    run = only_run()
    assert (run.project, run.status) == ("line", "finished")
    assert steps(run, "train/loss") == list(range(1, 41))
    assert run.summary["train/loss"] < 0.01


@pytest.mark.usefixtures("enabled")
class TestEnabled:
    @pytest.mark.parametrize("log_with", ["hub", "Notebook", ["notebook", "hub", "notebook"]])
    def test_log_with_takes_hub_and_its_trackers_names(self, log_with, fakes, monkeypatch):
        monkeypatch.setenv("HUB_REPORT_TO", "notebook")
        started(log_with).train(1, 2).end_training()
        assert fakes.points(only_run().id) == [(1, 1), (2, 2)]

    @pytest.mark.parametrize("log_with", ["all", "tensorboard", LoggerType.TENSORBOARD])
    def test_a_built_in_that_hub_covers_is_replaced(self, log_with, monkeypatch):
        monkeypatch.setenv("HUB_REPORT_TO", "tensorboard")
        monkeypatch.setattr(tracking, "_available_trackers", [LoggerType.TENSORBOARD])
        loop = started(log_with, project_dir="logs").train(1, 2)
        (tracker,) = loop.trackers
        assert isinstance(tracker, tracking.TensorBoardTracker)
        assert loop.log_with == [LoggerType.TENSORBOARD]
        assert loop.get_tracker("hub", unwrap=True).id == only_run().id
        assert tracker.logging_dir == "logs/line"
        assert Path(tracker.writer.log_dir) == Path("logs/line").absolute()
        assert pickle.loads(pickle.dumps(tracker)).name == "tensorboard"
        tracker.finish()
        (stored,) = stored_runs.read(".")["tensorboard"]
        assert (stored.place, stored.points("x")) == ("logs/line", [(1, 1), (2, 2)])
        assert only_run().status == "finished"

    def test_a_built_in_that_hub_lacks_stays(self, monkeypatch):
        monkeypatch.setenv("HUB_DISABLE_PLUGINS", "tensorboard")
        monkeypatch.setattr(tracking, "_available_trackers", [LoggerType.TENSORBOARD])
        loop = started("all", project_dir="logs")
        assert [tracker.name for tracker in loop.trackers] == ["tensorboard"]
        assert type(loop.trackers[0]) is tracking.TensorBoardTracker
        loop.end_training()

    def test_init_kwargs_of_a_replaced_tracker_are_translated(self, mlflow_store, warnings_of_hub):
        given = {"run_name": "first", "tags": {"team": "a"}}
        started("mlflow", init_kwargs={"mlflow": given, "wandb": {"name": "no"}}).end_training()
        run = mlflow_store.run(only_run().id)
        assert (run.info.run_name, run.data.tags["team"]) == ("first", "a")
        assert warnings_of_hub() == []

    def test_init_kwargs_for_wandb_name_the_run(self):
        given = {"name": "first", "id": "abc", "resume": "allow", "tags": ["a"], "dir": "there"}
        started("wandb", init_kwargs={"wandb": given}).train(1, 1).end_training()
        assert (only_run().id, only_run().name, only_run().tags) == ("abc", "first", ["a"])
        assert [path.name for path in Path("there").rglob("*.wandb")] == ["run-abc.wandb"]

    def test_the_scripts_arguments_win_over_wandbs_variables(self, monkeypatch):
        monkeypatch.setenv("WANDB_PROJECT", "other")
        monkeypatch.setenv("WANDB_NAME", "other")
        started("wandb", init_kwargs={"wandb": {"name": "mine", "reinit": True}}).end_training()
        (stored,) = stored_runs.read(".")["wandb"]
        assert (stored.place, stored.name) == ("line", "mine")

    def test_a_variable_that_turns_a_built_in_off_leaves_it_in_place(self, monkeypatch, request):
        wandb.teardown()  # It remembers its variables.
        request.addfinalizer(wandb.teardown)
        monkeypatch.setenv("WANDB_MODE", "disabled")
        loop = started(["wandb", "hub"]).train(1, 2)
        assert type(loop.trackers[0]) is tracking.WandBTracker
        loop.end_training()
        assert steps(only_run()) == [1, 2]

    def test_a_row_that_is_not_committed_shares_its_step_with_the_next(self):
        loop = started("wandb")
        loop.log({"a": 1}, log_kwargs={"wandb": {"commit": False}})
        loop.log({"x": 1})
        loop.log({"x": 2})
        loop.end_training()
        assert (steps(only_run(), "a"), steps(only_run())) == ([0], [0, 1])

    def test_a_run_whose_writer_the_script_holds_goes_on_through_load_state(self):
        loop = started("tensorboard", project_dir="a").train(1, 2)
        loop.save_state("checkpoint")
        loop.end_training()
        loop = started("tensorboard", project_dir="a")
        writer = loop.get_tracker("tensorboard", unwrap=True)
        loop.load_state("checkpoint")
        loop.train(3, 3)
        assert loop.get_tracker("hub").native_run("tensorboard") is writer
        loop.end_training()
        assert [steps(run) for run in hub.list_runs()] == [[1, 2], [3]]

    def test_a_writer_that_is_asked_for_after_load_state_is_the_resumed_runs(self):
        loop = started("tensorboard", project_dir="a").train(1, 2)
        loop.save_state("checkpoint")
        loop.train(3, 3).end_training()
        loop = started("tensorboard", project_dir="a")
        loop.load_state("checkpoint")
        writer = loop.get_tracker("tensorboard", unwrap=True)
        loop.train(4, 4)
        assert loop.get_tracker("hub").native_run("tensorboard") is writer
        loop.end_training()
        assert steps(only_run()) == [1, 2, 3, 4]

    def test_a_built_in_stays_if_the_users_run_lacks_its_tracker(self):
        with hub.init():
            loop = started("tensorboard", project_dir="logs").train(1, 1)
            loop.get_tracker("tensorboard").log({"own": 1}, step=1)
            loop.end_training()
        (stored,) = stored_runs.read(".")["tensorboard"]
        assert stored.points("x") == stored.points("own") == [(1, 1)]
        assert steps(only_run()) == [1]

    def test_enabling_may_come_before_the_first_import(self):
        done = run_python("""
            import hub
            hub.enable()
            from hub_accelerate import HubTracker
            from accelerate import Accelerator
            assert type(Accelerator(cpu=True, log_with="hub").log_with[0]) is HubTracker
        """)
        assert "Could not enable" not in done.stderr

    def test_an_unknown_name_gets_hubs_error(self):
        with pytest.raises(hub.SelectionError, match="Did you mean 'tensorboard'"):
            started("tensorbord")

    def test_state_may_be_loaded_before_init_trackers(self):
        started("hub").train(1, 2).save_state("checkpoint")
        loop = Loop("hub")
        loop.load_state("checkpoint")
        loop.init_trackers("line")
        loop.train(3, 3).end_training()
        assert steps(only_run()) == [1, 2, 3]

    def test_a_script_that_names_no_tracker_is_tracked_only_always(self):
        started(None).train(1, 1)
        assert hub.list_runs() == []
        Accelerate().hub_enable(always=True)
        silent = Loop(None)  # As inside the transformers Trainer.
        silent.update()
        silent.save_state("checkpoint")
        silent.end_training()
        assert hub.list_runs() == []
        Loop(None).train(1, 2).end_training()
        assert steps(only_run()) == [1, 2]

    def test_the_users_own_tracker_is_not_doubled(self, fakes):
        Accelerate().hub_enable(always=True)
        started([HubTracker(report_to="notebook"), "other"]).train(1, 1).end_training()
        id = only_run().id
        assert fakes.points(id) == fakes.points(id, name="other") == [(1, 1)]
