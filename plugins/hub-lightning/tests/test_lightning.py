import gc
import io
import os
import pickle
import runpy
import signal
import sys
import time
from pathlib import Path

import lightning as L
import pandas
import pytest
import stored_runs
import tensorboard_backend
import torch
import visualdl_backend
import wandb
import wandb_backend
from callbacks_for_tests import StopAt
from lightning.pytorch import loggers
from lightning.pytorch.callbacks import DeviceStatsMonitor, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.plugins.io import AsyncCheckpointIO, TorchCheckpointIO
from lightning.pytorch.tuner import Tuner
from matplotlib import pyplot
from omegaconf import OmegaConf
from PIL import Image
from torch.utils.data import DataLoader

import hub
from hub.testing import run_python
from hub_lightning import HubLogger, Lightning, plugin

EXAMPLE = Path(__file__).parents[3] / "examples" / "lightning_trainer.py"
DATA = DataLoader(torch.linspace(-1, 1, 8).reshape(8, 1), batch_size=2)
QUIET = {
    "accelerator": "cpu",
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "log_every_n_steps": 1,
}

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:::pytorch_lightning")


@pytest.fixture(autouse=True)
def _as_a_new_process(monkeypatch):
    monkeypatch.setenv("HUB_REPORT_TO", "none")
    monkeypatch.setattr(plugin, "_enabled", False)
    plugin.loggers.clear()
    handler = signal.getsignal(signal.SIGINT)  # After a Ctrl-C, Lightning ignores the next.
    yield
    signal.signal(signal.SIGINT, handler)


class Steps:
    """Four steps an epoch. `during` is called in each, with the model and the step's number."""

    def prepare(self, during):
        self.during = during or (lambda model, step: None)
        self.layer = torch.nn.Linear(1, 1)

    def loss(self, x):
        return (self.layer(x) - 3 * x).square().mean()

    def training_step(self, x):
        self.log("train_loss", loss := self.loss(x))
        self.log("x", float(self.global_step + 1))
        self.during(self, self.global_step + 1)
        return loss

    def validation_step(self, x):
        self.log_dict({"val_loss": self.loss(x), "accuracy": 0.5})

    def test_step(self, x):
        self.log_dict({"test_loss": self.loss(x), "accuracy": 0.25})

    def predict_step(self, x):
        return self.layer(x)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.hparams.lr)


class Line(Steps, L.LightningModule):
    def __init__(self, lr=0.1, during=None):
        super().__init__()
        self.save_hyperparameters("lr")
        self.prepare(during)


def at(wanted, action):
    def during(model, step):
        if step == wanted:
            if isinstance(action, BaseException):
                raise action
            action(model)

    return Line(during=during)


def fit(logger, model=None, ckpt_path=None, validation=DATA, **arguments):
    trainer = L.Trainer(logger=logger, **QUIET | {"max_epochs": 2} | arguments)
    trainer.fit(model or Line(), DATA, validation, ckpt_path=ckpt_path)
    return trainer


def every(steps, **arguments):
    return [ModelCheckpoint("out", "{step}", every_n_train_steps=steps, **arguments)]


def only_run():
    (run,) = hub.list_runs()
    return run


def steps(run, key="train/x"):
    return [point.step for point in run.history(key)]


def events(run, kind):
    return [event for event in run.events() if isinstance(event, kind)]


def checkpoints(folder="."):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.ckpt"))


class Recorder:
    def __init__(self, **requests):
        self.calls, self.requests = [], requests

    def note(self, hook, state):
        self.calls.append((hook, state.step))
        if request := self.requests.get(f"{hook}_{state.step}"):
            getattr(state, f"request_{request}")()

    @hub.hookimpl
    def hub_train_begin(self, state):
        self.note("begin", state)

    @hub.hookimpl
    def hub_step_end(self, state):
        self.note("step", state)

    @hub.hookimpl
    def hub_epoch_end(self, state):
        self.note("epoch", state)

    @hub.hookimpl
    def hub_evaluate(self, state):
        assert state.metrics["eval/accuracy"] == 0.5
        self.note("evaluate", state)

    @hub.hookimpl
    def hub_checkpoint_saved(self, state, path):
        assert torch.load(path)["global_step"] == state.step
        self.note("saved", state)

    @hub.hookimpl
    def hub_train_end(self, state):
        self.note("end", state)


def test_fit_then_test_is_one_run_with_hubs_names_at_the_global_step():
    logger = HubLogger("line")
    logger.log_hyperparams({"early": True})
    fit(logger).test(dataloaders=DATA, ckpt_path="best", verbose=False)
    logger.finish()
    run = only_run()
    assert (run.project, run.status) == ("line", "finished")
    assert {key: steps(run, key) for key in run.summary} == {
        **{f"train/{key}": list(range(1, 9)) for key in ("loss", "x", "epoch")},
        **{f"eval/{key}": [4, 8] for key in ("loss", "accuracy")},
        **{f"test/{key}": [8] for key in ("loss", "accuracy")},
    }
    assert [point.value for point in run.history("train/epoch")] == [n / 4 for n in range(1, 9)]
    assert all(point.step == point.value for point in run.history("train/x"))
    (first, *_) = events(run, hub.Params)  # Some backends show only the first.
    assert (first.values["lr"], first.values["early"], first.values["trainer/max_epochs"]) == (
        0.1,
        True,
        2,
    )


def test_with_accumulation_a_step_is_an_update():
    recorder = Recorder()
    fit(HubLogger(callbacks=[recorder]), accumulate_grad_batches=2)
    assert steps(only_run()) == [n for hook, n in recorder.calls if hook == "step"] == [1, 2, 3, 4]


def test_a_step_of_the_users_own_stays_and_keys_do_not_collide():
    def log(model):
        model.logger.log_metrics({"seen": 1, "loss": 7}, step=1000)
        model.logger.experiment.log_text("note", "hello")

    trainer = fit(HubLogger(), at(2, log), max_epochs=1, callbacks=[LearningRateMonitor()])
    run = only_run()
    assert steps(run, "train/seen") == steps(run, "train/loss_") == [1000]
    assert steps(run, "train/loss") == [1, 2, 3, 4]
    assert (set(steps(run, "train/lr-SGD")), len(events(run, hub.Text))) == ({1, 2, 3, 4}, 1)

    class Several(Line):
        def test_step(self, x, batch_idx, dataloader_idx):
            self.log("accuracy", float(dataloader_idx))

    trainer.test(Several(), [DATA, DATA], verbose=False)
    assert only_run().summary["test/accuracy/dataloader_idx_1"] == 1


def test_crash_and_resume_is_one_run_in_every_backend(mlflow_store):
    trackers = {
        "report_to": "mlflow,tensorboard,visualdl,wandb",
        "options": {"visualdl": {"log_dir": "visual"}},
    }
    with pytest.raises(MemoryError):
        fit(HubLogger(**trackers), at(7, MemoryError()), callbacks=every(4))
    id = only_run().id
    assert (only_run().status, mlflow_store.status(id)) == ("failed", "FAILED")
    assert wandb_backend.status(id) == "failed"

    def look(model):
        model.logger.run.flush(90)
        assert (only_run().status, mlflow_store.status(id)) == ("running", "RUNNING")

    logger = HubLogger(**trackers)
    trainer = fit(logger, at(6, look), "out/step=4.ckpt", callbacks=every(4))
    trainer.validate(dataloaders=DATA, ckpt_path="best", verbose=False)
    trainer.test(dataloaders=DATA, ckpt_path="best", verbose=False)
    trainer.predict(dataloaders=DATA, ckpt_path="best")
    logger.finish()
    assert steps(only_run()) == list(range(1, 9))
    assert [run.info.status for run in mlflow_store.runs()] == ["FINISHED"]
    assert mlflow_store.history(id, "test/accuracy") == [(8, 0.25)]
    for board in (tensorboard_backend.scalars(id), visualdl_backend.scalars(id, "visual")):
        assert board["train/x"] == [(step, step) for step in range(1, 9)]
        assert board["test/accuracy"] == [(8, 0.25)]
    assert {path.name for path in Path().rglob("*.wandb")} == {f"run-{id}.wandb"}
    assert wandb_backend.scalars(id)["test/accuracy"] == [(8, 0.25)]
    assert wandb_backend.status(id) == "finished"


def test_a_fresh_start_in_the_same_folder_is_a_new_run_even_with_the_same_logger():
    logger = HubLogger()
    for _ in range(2):
        fit(logger, max_epochs=1, callbacks=every(4))
    logger.finish()
    assert [(steps(r), r.status) for r in hub.list_runs()] == [([1, 2, 3, 4], "finished")] * 2


def test_another_fit_of_the_same_trainer_goes_on_in_the_run():
    trainer = fit(HubLogger(), model := Line(), max_epochs=1)
    trainer.fit_loop.max_epochs = 2
    trainer.fit(model, DATA, DATA)
    assert steps(only_run()) == list(range(1, 9))


def test_a_checkpoint_with_no_steps_left_still_names_the_run_for_test():
    fit(first := HubLogger(), callbacks=every(8), max_steps=8)
    first.finish()
    trainer = fit(HubLogger(), None, "out/step=8.ckpt", None, max_steps=8)
    trainer.test(trainer.lightning_module, DATA, verbose=False)
    assert steps(only_run(), "test/loss") == [8]


def test_logging_before_the_first_step_of_a_resume_opens_no_second_run():
    class Eager(Line):
        def on_fit_start(self):
            self.logger.log_metrics({"size": 2})

    fit(first := HubLogger(), max_epochs=1, callbacks=every(4))
    first.finish()
    fit(HubLogger(), Eager(), "out/step=4.ckpt")
    assert (steps(only_run()), steps(only_run(), "train/size")) == (list(range(1, 9)), [4])


def test_checkpoints_resume_with_and_without_hub(recwarn):
    fit(False, max_epochs=1, callbacks=every(4))
    fit(HubLogger(), None, "out/step=4.ckpt", callbacks=every(4))
    fit(False, None, "out/step=8.ckpt", max_epochs=3, callbacks=every(4))
    assert steps(only_run()) == [5, 6, 7, 8]
    assert not [each for each in recwarn if "Hub" in str(each.message)]


def test_a_new_trainer_tests_in_the_loggers_run():
    fit(logger := HubLogger(), model := Line())
    L.Trainer(logger=logger, **QUIET).test(model, DATA, verbose=False)
    assert steps(only_run(), "test/loss") == [8]


@pytest.mark.parametrize(
    "action", [KeyboardInterrupt(), lambda _: os.kill(os.getpid(), signal.SIGTERM)]
)
def test_ctrl_c_and_sigterm_are_killed(action):
    with pytest.raises(SystemExit):
        fit(HubLogger(), at(3, action))
    assert only_run().status == "killed"


@pytest.mark.parametrize(
    "action", [KeyboardInterrupt(), lambda _: os.kill(os.getpid(), signal.SIGTERM)]
)
def test_they_are_killed_in_the_users_run_too(action):
    with pytest.raises(SystemExit), hub.init():
        fit(HubLogger(), at(3, action))
    assert only_run().status == "killed"


def test_the_users_run_is_borrowed_and_left_open():
    with hub.init(callbacks=[StopAt(2)]) as run:
        fit(logger := HubLogger())
        logger.finish()
        assert run.is_open
    assert steps(only_run()) == [1, 2]


def test_trials_are_runs_in_one_group_with_their_params():
    class TrialPruned(Exception):
        pass

    fit(HubLogger(trial={"width": 1}), max_epochs=1)
    with pytest.raises(TrialPruned):
        fit(HubLogger(trial={"width": 2}), at(3, TrialPruned()))
    runs = hub.list_runs()
    assert [(run.params["width"], run.status) for run in runs] == [(1, "finished"), (2, "finished")]
    assert runs[0].group == runs[1].group is not None


def test_the_tuner_opens_no_run():
    trainer = L.Trainer(logger=HubLogger(), max_epochs=1, **QUIET)
    Tuner(trainer).lr_find(model := Line(), DATA, num_training=3, update_attr=False)
    assert hub.list_runs() == []
    trainer.fit(model, DATA)
    assert steps(only_run()) == [1, 2, 3, 4]


def test_params_show_what_the_tuner_has_found():
    class Sized(Line):
        validation_step = None

        def __init__(self, lr=1e-9, batch_size=1):
            super().__init__(lr)
            self.save_hyperparameters("lr", "batch_size")

        def train_dataloader(self):
            return DataLoader(DATA.dataset, self.hparams.batch_size)

    trainer, model = L.Trainer(logger=HubLogger(), max_epochs=5, **QUIET), Sized()
    Tuner(trainer).lr_find(model, num_training=30, early_stop_threshold=None)
    Tuner(trainer).scale_batch_size(model, max_trials=1, steps_per_trial=1)
    trainer.fit(model)
    (first,) = events(only_run(), hub.Params)
    assert first.values["lr"] == model.hparams.lr != 1e-9
    assert first.values["batch_size"] == model.hparams.batch_size != 1


@pytest.mark.parametrize("accumulate", [1, 2])
def test_monitors_share_the_step_of_the_loss_and_the_users_step_stays(accumulate):
    def log(model, step):
        model.logger.log_metrics({"own": 1}, step=model.global_step)

    callbacks = [LearningRateMonitor("step"), DeviceStatsMonitor(), *every(2, save_top_k=-1)]
    logger = HubLogger(callbacks=[recorder := Recorder()])
    fit(
        logger,
        Line(during=log),
        None,
        None,
        callbacks=callbacks,
        accumulate_grad_batches=accumulate,
    )
    run, updates = only_run(), list(range(1, 8 // accumulate + 1))
    stats = [key for key in run.summary if key.endswith("/cpu_percent")]
    assert len(stats) == 2
    for key in ("train/loss", "train/lr-SGD", *stats):
        assert sorted({*steps(run, key)}) == updates
    assert sorted({*steps(run, "train/own")}) == [step - 1 for step in updates]
    assert [step for hook, step in recorder.calls if hook == "saved"] == updates[1::2]


def test_checkpoints_are_validated_at_their_own_steps():
    trained = fit(HubLogger(), None, None, None, callbacks=every(4, save_top_k=-1))
    for trainer in (trained, L.Trainer(logger=HubLogger(), **QUIET)):
        for step in (8, 4):
            trainer.validate(Line(), DATA, ckpt_path=f"out/step={step}.ckpt", verbose=False)
    assert [steps(run, "eval/loss") for run in hub.list_runs()] == [[8, 4], [8, 4]]


def test_each_fold_gets_the_params_logged_before_and_after_it():
    logger = HubLogger()
    for fold in range(3):
        logger.log_hyperparams({"fold": fold})
        logger.log_metrics({"rows": fold})
        fit(logger, max_epochs=1)
        logger.log_hyperparams({"result": fold})
        L.Trainer(logger=logger, **QUIET).test(Line(), DATA, verbose=False)
    logger.finish()
    assert [
        (
            run.params["fold"],
            run.summary["train/rows"],
            run.params["result"],
            steps(run, "test/loss"),
        )
        for run in hub.list_runs()
    ] == [(fold, fold, fold, [4]) for fold in range(3)]


def test_lightning_cli_takes_the_loggers_arguments_and_launches_twice(monkeypatch):
    class Fed(Steps, L.LightningModule):
        def __init__(self, lr: float = 0.1):
            super().__init__()
            self.save_hyperparameters()
            self.prepare(None)

    monkeypatch.setattr(sys, "argv", ["train.py"])
    words = ["logger=hub_lightning.HubLogger", "logger.report_to=none", "logger.tags=[a]"]
    words += ["logger.log_model=end", "max_epochs=1", "accelerator=cpu", "default_root_dir=root"]
    for _ in range(2):
        cli = LightningCLI(Fed, args=[f"--trainer.{word}" for word in words], run=False)
        cli.trainer.fit(cli.model, DATA)
    for version in Path("root/lightning_logs").iterdir():
        assert sorted(os.listdir(version)) == ["checkpoints", "config.yaml"]
    assert [run.tags for run in hub.list_runs()] == [["a"], ["a"]]


def test_checkpoints_that_are_written_asynchronously_arrive_whole(fakes):
    class Slow(TorchCheckpointIO):
        def save_checkpoint(self, checkpoint, path, storage_options=None):
            Path(path).parent.mkdir(exist_ok=True)
            Path(path).touch()
            time.sleep(0.2)
            super().save_checkpoint(checkpoint, path)

    logger = HubLogger(report_to="notebook", log_model="checkpoint")
    fit(logger, max_epochs=1, callbacks=every(2), plugins=AsyncCheckpointIO(Slow()))
    logger.finish()
    uploads = [
        content for call in fakes.calls(only_run().id, "artifact") for content in call[1].values()
    ]
    assert ["global_step" in content for content in uploads] == [True] * 3


def test_a_remote_root_reaches_trackers_as_its_url_and_its_checkpoints_are_uploaded(fakes):
    logger = HubLogger(report_to="notebook", log_model="checkpoint")
    fit(logger, max_epochs=1, default_root_dir="memory://remote")
    assert logger.run.info.start.output_dir == "memory://remote/lightning_logs/version_0"
    logger.finish()
    first, _ = fakes.calls(only_run().id, "artifact")
    assert "global_step" in first[1]["epoch=0-step=4.ckpt"]
    assert not list(Path().glob("memory:*"))


def test_a_private_name_that_is_gone_fails_before_training():
    (callback,) = every(4)
    del callback._last_checkpoint_saved
    with pytest.raises(hub.PluginError, match=f"lightning {L.__version__}.*_last_checkpoint_saved"):
        fit(HubLogger(), callbacks=[callback])


def test_hooks_fire_in_order():
    fit(HubLogger(callbacks=[recorder := Recorder()]), limit_train_batches=2)
    epochs = [
        [("step", n - 1), ("step", n), ("evaluate", n), ("epoch", n), ("saved", n)] for n in (2, 4)
    ]
    assert recorder.calls == [("begin", 0), *epochs[0], *epochs[1], ("end", 4)]


def test_the_shared_callback_stops_training():
    assert fit(HubLogger(callbacks=[StopAt(3)])).global_step == 3
    assert steps(only_run()) == [1, 2, 3]


def test_save_and_evaluate_requests_are_honoured_once():
    recorder = Recorder(step_1="save", saved_1="save", step_2="evaluate", epoch_4="evaluate")
    fit(HubLogger(callbacks=[recorder]), enable_checkpointing=False, check_val_every_n_epoch=2)
    assert checkpoints() == ["checkpoints/checkpoint-1.ckpt"]
    assert recorder.calls.count(("saved", 1)) == 1
    assert steps(only_run(), "eval/loss") == [2, 5, 8]
    fit(HubLogger(), None, "checkpoints/checkpoint-1.ckpt", max_epochs=1)
    assert steps(only_run())[:3] == [1, 2, 3]


def test_an_evaluate_request_without_validation_warns(warnings_of_hub):
    class Blind(Line):
        validation_step = None

    fit(HubLogger(callbacks=[Recorder(step_1="evaluate")]), Blind(), validation=None)
    assert ["no validation loop" in warning for warning in warnings_of_hub()] == [True]


def test_nan_guard_stops_despite_min_epochs_fails_the_run_and_spares_the_good_checkpoint():
    model = at(5, lambda model: model.layer.bias.data.fill_(float("nan")))
    trainer = fit(logger := HubLogger(callbacks="nan_guard"), model, min_epochs=2)
    logger.finish()
    assert (trainer.global_step, only_run().status) == (7, "failed")
    assert [Path(path).name for path in checkpoints()] == ["epoch=0-step=4.ckpt"]
    assert (trainer.min_epochs, trainer.checkpoint_callback.save_top_k) == (2, 1)


def test_checkpoints_are_uploaded_despite_rotation(fakes):
    model = Line(during=lambda model, step: model.logger.run.flush(90))
    logger = HubLogger(report_to="notebook", log_model="checkpoint")
    fit(logger, model, callbacks=every(3, save_last=True))
    logger.finish()
    uploads = fakes.calls(only_run().id, "artifact")
    aliases = [["checkpoint-3"], ["checkpoint-6"], ["final", "checkpoint-8"]]
    assert [upload[2] for upload in uploads] == aliases
    assert [upload[3]["train/x"] for upload in uploads] == [3, 6, 8]
    contents = [content for upload in uploads for content in upload[1].values()]
    assert len({content for content in contents if "global_step" in content}) == 3


def test_the_final_model_reaches_mlflow_by_its_variable(mlflow_store, monkeypatch):
    monkeypatch.setenv("HF_MLFLOW_LOG_ARTIFACTS", "1")
    fit(logger := HubLogger(report_to="mlflow"), model := Line(), enable_checkpointing=False)
    logger.finish()
    files = mlflow_store.files(only_run().id)
    (saved,) = [content for name, content in files.items() if name.endswith("model.ckpt")]
    assert Line.load_from_checkpoint(io.BytesIO(saved)).layer.weight == model.layer.weight


def test_watch_takes_histograms_every_100_steps_and_nothing_is_uploaded_unasked():
    fit(HubLogger(watch="gradients"), None, None, None, max_epochs=26, enable_checkpointing=False)
    found = {(each.key, each.step) for each in events(only_run(), hub.Histogram)}
    assert found == {(f"gradients/layer.{n}", s) for n in ("weight", "bias") for s in (1, 101)}
    assert not events(only_run(), hub.Artifact)


def test_checkpoints_lie_where_the_default_logger_puts_them():
    for logger in (True, HubLogger(), HubLogger(), True):
        fit(logger, max_epochs=1, default_root_dir="root")
    expected = [f"lightning_logs/version_{n}/checkpoints/epoch=0-step=4.ckpt" for n in range(4)]
    assert checkpoints("root") == expected
    fit(HubLogger(save_dir="elsewhere"), max_epochs=1, default_root_dir="root")
    assert checkpoints("elsewhere") == expected[:1]


def test_trackers_files_stay_out_of_the_checkpoint_folder():
    fit(logger := HubLogger(report_to="jsonl"), max_epochs=1)
    logger.finish()
    assert sorted(os.listdir("lightning_logs/version_0")) == ["checkpoints", "training_logs.jsonl"]


def test_a_logger_given_after_the_trainer_was_made_works_and_resumes():
    for epochs, path in ((1, None), (2, "out/step=4.ckpt")):
        plugin.loggers.clear()
        trainer = L.Trainer(max_epochs=epochs, callbacks=every(4), **QUIET)
        trainer.logger = HubLogger()
        trainer.fit(Line(), DATA, ckpt_path=path)
    assert steps(only_run()) == list(range(1, 9))


def test_a_logger_that_was_replaced_hears_no_more():
    trainer = fit(HubLogger(callbacks=[recorder := Recorder()]), model := Line(), max_epochs=1)
    trainer.logger, trainer.fit_loop.max_epochs = None, 2
    trainer.fit(model, DATA, DATA)
    assert recorder.calls[-1] == ("end", 4)


def test_mistakes_are_refused_before_training():
    with pytest.raises(hub.UsageError, match="log_model"):
        HubLogger(log_model="often")
    with pytest.raises(hub.SelectionError, match="Did you mean 'mlflow'"):
        fit(HubLogger(report_to="mlfow"))


def test_a_logger_pickles_without_its_run_and_keeps_no_trainer_alive():
    fit(logger := HubLogger())
    assert pickle.loads(pickle.dumps(logger)).run is None
    logger.finish()
    del logger
    gc.collect()
    assert not plugin.loggers


def test_tables_and_media_are_logged_as_with_the_wandb_logger(warnings_of_hub):
    def log(model):
        logger, image = model.logger, torch.rand(3, 16, 16)
        logger.log_image("samples", [image, image], caption=["a", "b"], masks=[{}, {}])
        logger.log_audio("sound", [torch.zeros(80)], step=7, sample_rate=[8000], caption=["c"])
        logger.log_video("clip", [torch.stack([image, image])], fps=[2], format=["mp4"])
        logger.log_table("rows", columns=["n", "text"], data=[[1, "one"]])
        logger.log_text("frame", dataframe=pandas.DataFrame({"text": ["one", "two"]}))
        with pytest.raises(hub.UsageError, match="list of 1 items as caption"):
            logger.log_image("samples", [image], caption="a")

    fit(HubLogger(), at(2, log), max_epochs=1)
    media = events(only_run(), hub.Image | hub.Audio | hub.Video)
    assert [(each.key, each.step, each.caption) for each in media] == [
        ("samples/0", 1, "a"),
        ("samples/1", 1, "b"),
        ("sound/0", 7, "c"),
        ("clip/0", 1, None),
    ]
    assert [(t.key, t.rows) for t in events(only_run(), hub.Table)] == [("rows", 1), ("frame", 2)]
    assert ["masks" in warning for warning in warnings_of_hub()] == [True]


def test_fabric_logs_at_the_steps_given():
    fabric = L.Fabric(accelerator="cpu", loggers=HubLogger())
    fabric.logger.log_hyperparams({"lr": 1})
    fabric.log_dict({"loss": 2, "val_loss": 3}, step=5)
    fabric.logger.finalize("success")
    run = only_run()
    assert (run.summary, run.params) == ({"train/loss": 2, "eval/loss": 3}, {"lr": 1})
    assert (steps(run, "train/loss"), run.status) == ([5], "finished")


def test_installing_changes_no_trainer():
    trainer = fit(False, max_epochs=1)
    assert ([type(c) for c in trainer.callbacks], hub.list_runs()) == ([ModelCheckpoint], [])


def test_the_example_runs():
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert steps(only_run(), "eval/loss") == [10, 20, 30]
    assert only_run().summary["test/loss"] < 0.01


TWO_RANKS = """
    import pathlib, runpy, sys
    import lightning as L, torch
    from callbacks_for_tests import StopAt
    from hub_lightning import HubLogger
    import hub

    class Line(runpy.run_path(sys.argv[1])["Line"]):
        def on_train_end(self):
            pathlib.Path(f"rank-{self.global_rank}").write_text(str(self.global_step))

    class AsksOnRankOne:
        @hub.hookimpl
        def hub_step_end(self, state):
            if (state.rank, state.step) == (1, 1):
                state.request_save()
                state.request_evaluate()

    if __name__ == "__main__":
        logger = HubLogger(
            report_to="notebook", log_model="end", callbacks=[StopAt(3, rank=1), AsksOnRankOne()]
        )
        trainer = L.Trainer(
            logger=logger, accelerator="cpu", devices=2, strategy=sys.argv[2], max_epochs=5,
            log_every_n_steps=1, enable_progress_bar=False,
        )
        data, model = torch.utils.data.DataLoader(torch.randn(40, 1), batch_size=2), Line()
        trainer.fit(model, data, data)
        trainer.test(model, data)
        if trainer.is_global_zero:
            logger.log_metrics({"report/score": 1})
"""


@pytest.mark.parametrize("strategy", ["ddp", "ddp_fork"])
def test_two_ranks_make_one_run_and_heed_requests_of_one_rank(strategy, fakes):
    run_python(TWO_RANKS, str(EXAMPLE), strategy)
    run = only_run()
    assert [Path(f"rank-{rank}").read_text() for rank in (0, 1)] == ["3", "3"]
    assert [steps(run, f"{part}/loss") for part in ("train", "eval", "test")] == [
        [1, 2, 3],
        [1, 3],
        [3],
    ]
    assert steps(run, "report/score") == [3]
    assert "lightning_logs/version_0/checkpoints/checkpoint-1.ckpt" in checkpoints()
    assert [list(files) for _, files, *_ in fakes.calls(run.id, "artifact")] == [["model.ckpt"]]
    assert run.status == fakes.status(run.id) == "finished"


class TestEnabled:
    @pytest.fixture(autouse=True)
    def _enabled(self, _as_a_new_process):
        Lightning().hub_enable()

    @pytest.mark.parametrize("make", [lambda _: True, lambda _: False, loggers.CSVLogger])
    def test_a_script_is_tracked_and_its_folders_stay(self, make, monkeypatch):
        with_hub = fit(make("with"), max_epochs=1, default_root_dir="with")
        monkeypatch.setattr(plugin, "_enabled", False)
        without = fit(make("without"), max_epochs=1, default_root_dir="without")
        assert steps(only_run()) == [1, 2, 3, 4]
        assert checkpoints("with") == checkpoints("without") != []
        assert os.path.relpath(with_hub.log_dir, "with") == os.path.relpath(
            without.log_dir, "without"
        )

    def test_tensorboard_gets_each_point_once_and_its_logger_still_serves(self):
        def log(model):
            model.logger.experiment.add_text("direct", "hello")
            model.logger.log_metrics({"extra": 1})

        trainer = fit(loggers.TensorBoardLogger("logs", "mine"), at(2, log), max_epochs=1)
        trainer.loggers[-1].finish()
        (stored,) = stored_runs.read(".")["tensorboard"]
        assert (stored.place, stored.params) == ("logs/mine/version_0", {"lr": 0.1})
        assert stored.points("x") == [(step - 1, step) for step in range(1, 5)]
        keys = {"hp_metric", "train_loss", "x", "val_loss", "accuracy", "epoch", "extra", "direct"}
        assert {key for _, key in stored.series} == keys
        assert (steps(only_run()), steps(only_run(), "train/extra")) == ([1, 2, 3, 4], [1])
        assert Path("logs/mine/version_0/hparams.yaml").read_text() == "lr: 0.1\n"

    def test_the_mlflow_loggers_run_is_the_only_one(self, mlflow_store):
        theirs = loggers.MLFlowLogger("mine", "first", mlflow_store.uri, tags={"team": "a"})
        trainer = fit([theirs, loggers.TensorBoardLogger("logs")], max_epochs=1)
        trainer.loggers[-1].finish()
        (run,) = mlflow_store.runs()
        assert (run.info.run_id, run.info.run_name) == (theirs.run_id, "first")
        assert (run.data.params["lr"], "x" in run.data.metrics) == ("0.1", False)
        history = mlflow_store.client.get_metric_history(theirs.run_id, "train/x")
        assert sorted(point.step for point in history) == steps(only_run()) == [1, 2, 3, 4]

    def test_the_wandb_loggers_run_is_the_only_one(self):
        theirs = loggers.WandbLogger("first", project="mine", offline=True)
        try:
            fit(theirs, max_epochs=1).loggers[-1].finish()
            summary = dict(theirs.experiment.summary)
        finally:
            theirs.experiment.finish()
        assert (summary["x"], "train/x" in summary) == (4, False)
        assert len(list(Path().rglob("*.wandb"))) == 1
        assert (only_run().project, only_run().name) == ("mine", "first")

    def test_a_disabled_wandb_logger_is_tracked_whatever_is_set(self, monkeypatch, request):
        wandb.teardown()  # It remembers its variables.
        request.addfinalizer(wandb.teardown)
        monkeypatch.setenv("WANDB_MODE", "disabled")
        monkeypatch.setenv("WANDB_LOG_MODEL", "all")
        theirs = loggers.WandbLogger()
        fit(theirs, at(1, lambda _: theirs.log_text("texts", ["a"], [["b"]])), max_epochs=1)
        theirs.experiment.finish()
        assert steps(only_run()) == [1, 2, 3, 4]
        assert [table.rows for table in events(only_run(), hub.Table)] == [1]

    def test_a_logger_that_hub_lacks_goes_on_logging(self):
        fit(loggers.CSVLogger("logs"), max_epochs=1)
        assert "train_loss" in Path("logs/lightning_logs/version_0/metrics.csv").read_text()

    def test_the_users_own_logger_is_not_doubled_nor_by_a_reused_list(self):
        shared = []
        L.Trainer(callbacks=shared, **QUIET)
        fit(HubLogger(callbacks=[recorder := Recorder()]), callbacks=shared, max_epochs=1)
        assert steps(only_run()) == [n for h, n in recorder.calls if h == "step"] == [1, 2, 3, 4]

    def test_a_new_trainer_tests_in_the_models_run(self):
        fit(False, model := Line())
        L.Trainer(logger=False, **QUIET).test(model, DATA, verbose=False)
        assert steps(only_run(), "test/loss") == [8]

    def test_code_for_a_logger_that_the_script_lacks_stores_all_that_it_can(self, warnings_of_hub):
        def log(model):
            writer = model.logger.experiment
            writer.add_graph(model)
            writer.add_scalar("a", 1)
            writer.add_scalars("b", {"c": 2}, 7)
            writer.add_text("text", "hello", 7)
            writer.add_image("image", torch.rand(3, 4, 5), 7)
            writer.add_images("images", torch.rand(2, 4, 5, 3), 7, dataformats="NHWC")
            writer.add_figure("figure", pyplot.figure(figsize=(1, 1)), 7)
            writer.add_histogram("histogram", torch.rand(9), 7)
            writer.add_audio("audio", torch.zeros(1, 80), 7, sample_rate=8000)
            writer.add_video("video", torch.rand(1, 2, 3, 16, 16), 7)
            writer.add_hparams({"depth": 2}, {"d": 3})
            writer.log({"e": 4}, commit=False)
            writer.config.update({"width": 5}, allow_val_change=True)
            writer.summary["f"] = 6

        fit(False, at(2, log), max_epochs=1)
        run = only_run()
        assert ["add_graph" in warning for warning in warnings_of_hub()] == [True]
        assert [steps(run, key) for key in ("a", "b/c", "d", "e", "f")] == [[1], [7], [1], [1], [1]]
        assert (run.params["depth"], run.params["width"]) == (2, 5)
        kinds = hub.Text | hub.Image | hub.Histogram | hub.Audio | hub.Video
        keys = ["text", "image", "images/0", "images/1", "figure", "histogram", "audio", "video"]
        assert [(each.key, each.step) for each in events(run, kinds)] == [(k, 7) for k in keys]
        assert Image.open(run.folder.path / events(run, hub.Image)[0].path).size == (5, 4)

    def test_what_the_script_gives_to_each_logger_is_stored_once(self):
        def log(model):
            for logger in model.loggers:
                logger.log_metrics({"a": 1})
                logger.log_metrics({"b": 1})
            for value, logger in enumerate(model.loggers):
                logger.log_metrics({"c": value})

        fit([loggers.CSVLogger("a"), loggers.CSVLogger("b")], at(2, log), max_epochs=1)
        assert [len(steps(only_run(), f"train/{key}")) for key in "abc"] == [1, 1, 3]

    def test_a_config_with_a_missing_value_does_not_raise(self):
        config = OmegaConf.create({"depth": 2, "path": "???"})
        fit(False, at(1, lambda model: model.logger.log_hyperparams(config)), max_epochs=1)
        assert only_run().params["depth"] == 2

    def test_a_dev_run_is_not_tracked(self):
        fit(True, fast_dev_run=True)
        assert hub.list_runs() == []

    def test_the_package_pytorch_lightning_is_served_too(self):
        import pytorch_lightning as pl

        class Old(Steps, pl.LightningModule):
            def __init__(self, lr=0.1):
                super().__init__()
                self.save_hyperparameters("lr")
                self.prepare(None)

        trainer = pl.Trainer(max_epochs=1, logger=False, **QUIET)
        trainer.fit(model := Old(), DATA, DATA)
        trainer.test(model, DATA, verbose=False)
        assert (steps(only_run()), steps(only_run(), "test/loss")) == ([1, 2, 3, 4], [4])
