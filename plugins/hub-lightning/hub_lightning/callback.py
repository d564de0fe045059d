"""Translates the Trainer's events for hub's lifecycle."""

import math
import os
import weakref
from collections.abc import Mapping
from functools import partial
from typing import Any

from lightning.pytorch import Callback

import hub
from hub.training import Lifecycle, read_config
from hub_lightning import folders, private
from hub_lightning.checkpoints import NewCheckpoints, end_with_model
from hub_lightning.naming import Names, is_metric
from hub_lightning.script import Script
from hub_lightning.settings import as_tuned, setup_of
from hub_lightning.steering import Steering

_SAVED_AS = "hub"
"""The key in a checkpoint. Lightning would ask for a stateful callback back on every resume."""
_CARRIED_AS = "hub_run"
"""The attribute of ``trainer.state``, which alone comes back from spawned processes."""
_last_runs: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
"""For each model, what its last trainer carries."""


class LoggerCallback(Callback):
    """A ``HubLogger``'s callback. It comes last, so that it sees what the others have saved."""

    def __init__(self, lifecycle: Lifecycle) -> None:
        self.lifecycle = lifecycle
        self.script = Script(lifecycle)
        self.has_trainer = False
        self._trainer: weakref.ref[Any] | None = None
        """The trainer, for the length of its stage."""
        self._names = Names()
        self._steering = Steering()
        self._epoch: float | None = None
        self._new_stage()

    def _new_stage(self) -> None:
        self._began = self._training = self._used = False
        self._loaded: tuple[Mapping[str, str] | None, int] | None = None
        self._step = 0
        self._stride = 1
        """How far a batch moves the global step: each optimizer counts."""
        self._stepped_batch: int | None = None
        self._checkpoints: NewCheckpoints | None = None
        self._saved_at: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        kept = {key: value for key, value in vars(self).items() if key not in ("log", "log_dict")}
        return kept | {"_trainer": None}

    def join(self, trainer: Any) -> None:
        private.check(trainer)
        self.lifecycle.check()
        trainer.callbacks = [*(each for each in trainer.callbacks if each is not self), self]
        self._trainer, self.has_trainer = weakref.ref(trainer), True
        self.script.stage_begins(trainer.state.fn)
        self._new_stage()

    # What the logger is told.

    def open(self) -> hub.Run:
        """The run that is current, or that the checkpoint or the last stage names."""
        if not (trainer := self._trainer and self._trainer()):
            return self.script.open()
        saved, step = (None, None) if self._began else self._origin(trainer)
        resumes = saved and trainer.state.fn == "fit"
        run = self.lifecycle.attach(
            partial(setup_of, trainer), saved=saved, step=step if resumes else None
        )
        self.script.flush(run)
        self._used = True
        return run

    def log_params(self, given: Any) -> None:
        """Before a run is known, they wait for it."""
        params = {} if given is None else read_config(given)
        if not (trainer := self._trainer and self._trainer()):
            self.script.log_params(params)
            return
        self.script.params.append(as_tuned(trainer, params))
        if self._used:
            self.open()

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None) -> None:
        if media := {key: value for key, value in metrics.items() if not is_metric(value)}:
            self.log_as_given(media, step)
            if not (metrics := {key: metrics[key] for key in metrics if key not in media}):
                return
        if not (trainer := self._trainer and self._trainer()):
            self.log_as_given(self._names(metrics, "train"), step)
            return
        self.open()
        section = "test" if trainer.testing else "eval" if trainer.evaluating else "train"
        # Lightning's own step counts batches from 0, and becomes the global step. Its loop adds
        # the epoch only along with that step.
        origin = private.origin_of_row()
        lightnings = origin == "monitor" or (origin == "loop" and "epoch" in metrics)
        if step is not None and not (lightnings and step == private.batches_that_stepped(trainer)):
            if origin == "script" or trainer.is_global_zero:
                self.log_as_given(self._names(metrics, section), step)
            return
        if origin == "script" and not trainer.is_global_zero:
            self.log_as_given(self._names(metrics, section), None)
            return
        metrics, epoch = dict(metrics), None
        if type(metrics.get("epoch")) is int and metrics["epoch"] == trainer.current_epoch:
            del metrics["epoch"]
            epoch = self._epoch
        now = self._global_step(trainer)
        # A monitor logs before the update whose loss has the same step.
        early = origin == "monitor" and self._training and now == self._step
        ahead = self._stride if early and step != self._stepped_batch else 0
        self.lifecycle.log(self._names(metrics, section), now + ahead, epoch)
        if ahead and self.lifecycle.state:
            self.lifecycle.state.step = now

    def log_as_given(self, values: Mapping[str, Any], step: int | None) -> None:
        """Under the keys that they have, and by default at the global step."""
        if not (trainer := self._trainer and self._trainer()):
            self.script.log_metrics(values, step, has_trainer=self.has_trainer)
            return
        run = self.open()
        with self.lifecycle.already_in():
            run.log(values, self._global_step(trainer) if step is None else step)

    def finish(self, status: hub.Status | None) -> None:
        self.script.finish()
        self.lifecycle.finish(status)
        self._used = False

    # What a callback is told.

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: Any) -> None:
        if checkpoint:
            self._loaded = checkpoint.get(_SAVED_AS), checkpoint.get("global_step", 0)

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: Any) -> None:
        identity = self.lifecycle.identity() if self._began else self._origin(trainer)[0]
        if identity:
            checkpoint[_SAVED_AS] = dict(identity)

    def on_sanity_check_start(self, trainer: Any, pl_module: Any) -> None:
        self._begin(trainer)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._begin(trainer)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._notice_checkpoints(trainer)  # They are written after `on_train_epoch_end`.

    def on_before_optimizer_step(self, trainer: Any, pl_module: Any, optimizer: Any) -> None:
        self.lifecycle.gradients_ready(trainer.global_step + 1)

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, index: int) -> None:
        self._steering.restore(trainer)
        self._notice_checkpoints(trainer)

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, index: int
    ) -> None:
        batches = trainer.num_training_batches
        self._epoch = trainer.current_epoch + (
            (index + 1) / batches if math.isfinite(batches) else 0
        )
        if trainer.global_step != self._step:  # Otherwise gradients are still accumulating.
            self._stride, self._step = trainer.global_step - self._step, trainer.global_step
            self._stepped_batch = private.batches_that_stepped(trainer)
            self._honour(trainer, self.lifecycle.step_end(self._step, self._epoch))
            self._steering.force_validation(trainer)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._steering.restore(trainer)
        if self._began and not trainer.sanity_checking:
            self._notice_checkpoints(trainer)

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self.open()
            self._honour(trainer, self.lifecycle.evaluated())
            self._notice_checkpoints(trainer)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._notice_checkpoints(trainer)
        self._honour(trainer, self.lifecycle.epoch_end(trainer.global_step, self._epoch))

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._notice_checkpoints(trainer)
        end_with_model(self.lifecycle, trainer)
        self._training = False
        self._carry(trainer)

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        self._begin(trainer)  # The checkpoint may have had no steps left; `test` needs its run.
        if self._training:
            self._training = False
            self.lifecycle.end()
            self._carry(trainer)
        self._steering.release(trainer)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._steering.release(trainer)
        self._trainer = None
        if not self._used or self.lifecycle.run is None:
            return
        if trainer.received_sigterm:  # Lightning turns it into an exit with code 0.
            self.lifecycle.preempted()
        elif type(exception).__name__ == "TrialPruned":  # How Optuna ends a trial early.
            self.lifecycle.finish("finished")
        else:
            self.lifecycle.fail(exception)
        self._training = self._used = False

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if self._used and not self._began:
            self._carry(trainer)
        self._trainer = None

    def _begin(self, trainer: Any) -> None:
        if self._began:
            return
        saved, _ = self._origin(trainer)
        self._step, self._epoch = trainer.global_step, float(trainer.current_epoch)
        self._names, self._steering = Names(), Steering()
        self._checkpoints = NewCheckpoints(trainer)
        if not trainer.lightning_module.automatic_optimization:
            self._stride = len(trainer.optimizers)
        setup, self.script.params = setup_of(trainer, *self.script.params), []
        requests = self.lifecycle.begin(setup, step=self._step, epoch=self._epoch, saved=saved)
        self._began = self._used = self._training = True
        self._carry(trainer)
        self._honour(trainer, requests)

    def _carry(self, trainer: Any) -> None:
        # A trainer that follows the model has another folder, and is no branch for that.
        identity = {k: v for k, v in self.lifecycle.identity().items() if k != "folder"}
        carried = identity, self._trained_step(trainer)
        setattr(trainer.state, _CARRIED_AS, carried)
        _last_runs[trainer.lightning_module] = carried

    def _origin(self, trainer: Any) -> tuple[Mapping[str, str] | None, int]:
        """The run that this stage goes on with, if any, and from which step."""
        fitting = trainer.state.fn == "fit"
        if fitting and self._loaded:
            return self._loaded
        identity, step = getattr(trainer.state, _CARRIED_AS, (None, 0))
        # Another `fit` counts on from where the trainer's last one stopped.
        return (identity if trainer.global_step or not fitting else None), step

    def _trained_step(self, trainer: Any) -> int:
        """A trainer that has not trained here is at 0, whatever its model has been through."""
        if self._began:
            return int(trainer.global_step)
        return int(trainer.global_step or self._origin(trainer)[1] or self.lifecycle.step)

    def _global_step(self, trainer: Any) -> int:
        """A checkpoint is validated at its own step. A test is the whole training's result."""
        if trainer.state.fn == "fit":
            return int(self._loaded[1] if self._loaded and not self._began else trainer.global_step)
        trained = self._trained_step(trainer)
        if self._loaded and (trainer.state.fn == "validate" or not trained):
            return self._loaded[1]
        return trained

    def _honour(self, trainer: Any, requests: hub.Request) -> None:
        self._steering.take(trainer, requests)
        if hub.Request.SAVE in requests and self._saved_at != trainer.global_step:
            name = f"checkpoint-{trainer.global_step}.ckpt"
            trainer.save_checkpoint(path := os.path.join(folders.checkpoints(trainer), name), False)
            self._saved(trainer, path)

    def _notice_checkpoints(self, trainer: Any) -> None:
        if self._training and self._checkpoints:
            for path in self._checkpoints.paths(trainer):
                if self._saved_at != trainer.global_step:
                    self._saved(trainer, path)

    def _saved(self, trainer: Any, path: str) -> None:
        self._saved_at = trainer.global_step
        wait = partial(private.wait_for_checkpoints, trainer)
        self._honour(trainer, self.lifecycle.checkpoint_saved(path, wait=wait))


def follow_model(trainer: Any) -> None:
    """Have a new trainer evaluate in the run in which another has trained its model."""
    if trainer.state.fn != "fit" and (carried := _last_runs.get(trainer.lightning_module)):
        setattr(trainer.state, _CARRIED_AS, carried)
