"""Translates the Trainer's events for hub's lifecycle."""

import math
import os
import weakref
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback
from lightning.pytorch.utilities import rank_zero_only

import hub
from hub.training import Lifecycle, Setup
from hub_lightning.naming import Names
from hub_lightning.steering import Steering

_SAVED_AS = "hub"
"""The key in a checkpoint. Lightning would ask for a stateful callback back on every resume."""
_CARRIED_AS = "hub_run"
"""The attribute of ``trainer.state``, which alone comes back from spawned processes."""
_last_runs: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
"""For each model, what its last trainer carries."""
_SETTINGS = (
    "max_epochs", "min_epochs", "max_steps", "min_steps", "accumulate_grad_batches",
    "gradient_clip_val", "precision", "log_every_n_steps", "val_check_interval",
    "check_val_every_n_epoch", "num_nodes", "num_devices",
)  # fmt: skip


class HubRelay(Callback):
    """A ``HubLogger``'s callback. It comes last, so that it sees what the others have saved."""

    def __init__(self, lifecycle: Lifecycle) -> None:
        self.lifecycle = lifecycle
        self._trainer: weakref.ref[Any] | None = None
        self._params: list[Any] = []
        self._names = Names()
        self._steering = Steering()
        self._epoch: float | None = None
        self._new_stage()

    def _new_stage(self) -> None:
        self._began = self._training = self._used = False
        self._loaded: tuple[Mapping[str, str] | None, int] | None = None
        self._step = 0
        self._seen: dict[int, object] = {}
        self._saved_at: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        kept = {key: value for key, value in vars(self).items() if key not in ("log", "log_dict")}
        return kept | {"_trainer": None}

    @property
    def has_trainer(self) -> bool:
        return self._trainer is not None

    def join(self, trainer: Any) -> None:
        self.lifecycle.check()
        trainer.callbacks = [*(each for each in trainer.callbacks if each is not self), self]
        self._trainer = weakref.ref(trainer)
        self._new_stage()

    # What the logger is told.

    def open(self) -> hub.Run:
        """The run that is current, or that the checkpoint or the last stage names."""
        trainer = self._trainer and self._trainer()
        saved, step = self._origin(trainer) if trainer and not self._began else (None, None)
        fitting = trainer and trainer.state.fn == "fit"
        run = self.lifecycle.attach(
            partial(self._setup, trainer), saved=saved, step=step if saved and fitting else None
        )
        while self._params:
            run.log_params(self._params.pop(0))
        self._used = True
        return run

    def log_params(self, params: Any) -> None:
        """Before a run is known, they wait for it."""
        self._params.append(dict(params) if isinstance(params, Mapping) else params)
        if self._used:
            self.open()

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None) -> None:
        run, trainer = self.open(), self._trainer and self._trainer()
        if not trainer:
            run.log(self._names(metrics, "train"), step)
            return
        section = "test" if trainer.testing else "eval" if trainer.evaluating else "train"
        # Lightning's own steps count batches from 0. Any other is the user's, or counts the
        # batches of an evaluation; only a whole evaluation's row has an epoch.
        batches = trainer.fit_loop.epoch_loop._batches_that_stepped
        if step is not None and (
            step != batches or (section != "train" and "epoch" not in metrics)
        ):
            run.log(self._names(metrics, section), step)
            return
        metrics = dict(metrics)
        if type(metrics.get("epoch")) is int and metrics["epoch"] == trainer.current_epoch:
            del metrics["epoch"]
            epoch = self._epoch
        else:
            epoch = None
        self.lifecycle.log(self._names(metrics, section), self._global_step(trainer), epoch)

    def finish(self, status: hub.Status | None) -> None:
        if self._params:
            self.open()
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
            self._step = trainer.global_step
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
        self._end(trainer)

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        self._begin(trainer)  # The checkpoint may have had no steps left; `test` needs its run.
        if self._training:
            self._training = False
            self.lifecycle.end()
            self._carry(trainer)
        self._steering.release(trainer)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._steering.release(trainer)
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

    def _begin(self, trainer: Any) -> None:
        if self._began:
            return
        saved, _ = self._origin(trainer)
        self._step, self._epoch = trainer.global_step, float(trainer.current_epoch)
        self._names, self._steering = Names(), Steering()
        self._seen = {id(each): _last_save(each) for each in trainer.checkpoint_callbacks}
        requests = self.lifecycle.begin(
            self._setup(trainer), step=self._step, epoch=self._epoch, saved=saved
        )
        self._began = self._used = self._training = True
        self._carry(trainer)
        self._honour(trainer, requests)

    def _end(self, trainer: Any) -> None:
        """Only rank 0 knows whether the model is wanted, and every rank must help to save it."""
        asked = False

        def save(folder: Path) -> None:
            nonlocal asked
            asked = True
            trainer.save_checkpoint(trainer.strategy.broadcast(str(folder / "model.ckpt")), True)

        self.lifecycle.end(save)
        if not asked and (path := trainer.strategy.broadcast(None)):
            trainer.save_checkpoint(path, True)
        self._training = False
        self._carry(trainer)

    def _carry(self, trainer: Any) -> None:
        carried = self.lifecycle.identity(), self._global_step(trainer)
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

    def _global_step(self, trainer: Any) -> int:
        """A trainer that has not trained here is at 0, whatever its model has been through."""
        if trainer.state.fn == "fit" and (self._began or not self._loaded):
            return int(trainer.global_step)
        state = self.lifecycle.state
        step = trainer.global_step or self._origin(trainer)[1]
        return int(step or (self._loaded[1] if self._loaded else state.step if state else 0))

    def _setup(self, trainer: Any) -> Setup:
        config, self._params = self._params, []
        if not trainer:
            return Setup(config=config, rank=rank_zero_only.rank or None)
        settings = {name: getattr(trainer, name) for name in _SETTINGS}
        settings["strategy"] = type(trainer.strategy).__name__
        return Setup(
            config=[{"trainer": settings}, *config],
            model=trainer.lightning_module,
            output_dir=_output_dir(trainer),
            rank=trainer.global_rank if trainer.world_size > 1 else None,
            gather=partial(_gather, trainer.strategy) if trainer.world_size > 1 else None,
        )

    def _honour(self, trainer: Any, requests: hub.Request) -> None:
        self._steering.take(trainer, requests)
        if hub.Request.SAVE in requests and self._saved_at != trainer.global_step:
            path = os.path.join(_folder(trainer), f"checkpoint-{trainer.global_step}.ckpt")
            trainer.save_checkpoint(path, False)
            self._saved(trainer, path)

    def _notice_checkpoints(self, trainer: Any) -> None:
        """Only rank 0's logger is told of a checkpoint, and hooks must fire on every rank."""
        for callback in trainer.checkpoint_callbacks if self._training else ():
            latest = _last_save(callback)
            if latest != self._seen.get(id(callback), latest):
                self._seen[id(callback)] = latest
                if self._saved_at != trainer.global_step:
                    self._saved(trainer, latest[1])

    def _saved(self, trainer: Any, path: str) -> None:
        self._saved_at = trainer.global_step
        self._honour(trainer, self.lifecycle.checkpoint_saved(path))


def follow_model(trainer: Any) -> None:
    """Have a new trainer evaluate in the run in which another has trained its model."""
    if trainer.state.fn != "fit" and (carried := _last_runs.get(trainer.lightning_module)):
        setattr(trainer.state, _CARRIED_AS, carried)


def _last_save(callback: Any) -> tuple[int, str]:
    step = getattr(callback, "_last_global_step_saved", 0)
    return step, getattr(callback, "_last_checkpoint_saved", "")


def _folder(trainer: Any) -> str:
    chosen = getattr(trainer.checkpoint_callback, "dirpath", None)
    return str(chosen or os.path.join(trainer.default_root_dir, "checkpoints"))


def _output_dir(trainer: Any) -> Path | None:
    """Trackers write here, so it is the folder above one that is for checkpoints alone."""
    if "://" in (folder := _folder(trainer)):
        return None
    return Path(folder).parent if Path(folder).name == "checkpoints" else Path(folder)


def _gather(strategy: Any, number: int) -> list[int]:
    everyones = strategy.all_gather(torch.tensor(number, device=strategy.root_device))
    return [int(each) for each in everyones.flatten().tolist()]
