"""The adapter for trainers that call back with ``(args, state, control)``."""

import json
import os
import re
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

from hub.callbacks.specs import Request
from hub.capture.config import to_plain
from hub.capture.secrets import MASK
from hub.discovery.selection import Options, parse_plugins
from hub.events import Status
from hub.mirror.natives import end_native_runs, stand_in
from hub.notices import Once
from hub.run import Run
from hub.training.arguments import checked_arguments, given_arguments
from hub.training.lifecycle import Lifecycle
from hub.training.model import Labels
from hub.training.places import Places
from hub.training.setup import Setup
from hub.training.transformers_style import built_ins

_PICKLED_ARGUMENTS = "training_args.bin"


class ControlAdapter(ABC):
    """Mix it in before the framework's callback class, and fill in what differs."""

    framework: ClassVar[str]
    defaults: ClassVar[built_ins.BuiltInDefaults] = built_ins.BuiltInDefaults()

    @checked_arguments
    def __init__(
        self,
        project: str | None = None,
        *,
        name: str | None = None,
        id: str | None = None,
        resume: bool | None = None,
        from_step: int | None = None,
        config: Any = None,
        tags: Iterable[str] | None = None,
        notes: str | None = None,
        group: str | None = None,
        parent: str | Run | None = None,
        report_to: Any = None,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        callbacks: Any = None,
        dir: str | os.PathLike[str] | None = None,
        rank: int | None = None,
        ranks: str | None = None,
        capture: bool | str | Mapping[str, Any] | None = None,
        finish_timeout: float | None = None,
        log_model: Literal["end", "checkpoint"] | bool | None = None,
        watch: Literal["gradients", "parameters", "all"] | bool | None = None,
        trial: Mapping[str, Any] | None = None,
    ) -> None:
        self._lifecycle = Lifecycle(self.framework, **given_arguments(locals()))
        self.names_trackers = report_to is not None
        self.replaced: list[str] = []
        """The framework's built-ins whose work this does."""
        self._report_to = self._lifecycle.arguments.get("report_to")
        self._stands_in: Run | None = None
        self._once = Once()
        self._training: object = None
        """The ``control`` of the trainer that has begun, and has not said that it ended."""
        self._reset()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stands_in": None}

    def _reset(self) -> None:
        self._owed = Request.NONE
        self._step_awaits_log = False
        self._predicted: dict[str, Any] = {}

    @property
    def run(self) -> Run | None:
        """The run of the latest training or evaluation."""
        return self._lifecycle.run

    def finish(self, status: Status | None = None) -> None:
        """End the run now, unless it is the user's own."""
        self._lifecycle.finish(status)

    @property
    def is_training(self) -> bool:
        return self._training is not None and _is_in_train(self._training)

    def replace_built_ins(
        self, replaced: list[str], report_to: list[str] | None, at_work: list[str]
    ) -> None:
        """Take the trainer's ``report_to``, unless this has its own, less those ``at_work``."""
        if report_to is not None and not self.names_trackers:
            self._report_to = report_to
        given = self._report_to
        if at_work:
            names, objects = parse_plugins("hub" if given is None else given, "report_to")
            given = [*names, *objects, *(f"-{name}" for name in at_work)]
        self._lifecycle.arguments["report_to"], self.replaced = given, replaced

    def options(self, args: Any) -> Options:
        """The trackers' options, with those that the trainer's arguments hold."""
        own, theirs = self._lifecycle.arguments.get("options") or {}, self.options_in(args)
        return {**own, **{name: {**each, **own.get(name, {})} for name, each in theirs.items()}}

    def options_in(self, args: Any) -> Options:
        return {}

    def needs_built_ins(self, args: Any) -> list[str]:
        """Those of which the trainer's arguments ask what hub does not do. Named ones stay."""
        return []

    @abstractmethod
    def read_identity(self, state: Any) -> Mapping[str, str] | None:
        """What ``write_identity`` put into the state that a checkpoint has restored."""

    @abstractmethod
    def write_identity(self, state: Any, identity: dict[str, str]) -> None:
        """Put the run's identity where every checkpoint will carry it."""

    @abstractmethod
    def gather(self, args: Any, number: int) -> list[int]:
        """Every rank's number."""

    @abstractmethod
    def save_model(self, args: Any, given: Mapping[str, Any], folder: Path) -> None:
        """Write the model for upload. Only rank 0 is asked."""

    def setup(self, args: Any, state: Any, model: Any) -> Setup:
        """What the trainer's arguments and model say of the run."""
        config = getattr(model, "config", None)
        readable = isinstance(config, Mapping) or hasattr(config, "to_dict")
        return Setup(
            name=state.trial_name or (args.run_name if args.run_name != args.output_dir else None),
            # The arguments come last: where a name is in both, the training's value is meant.
            config=[config if readable else None, args],
            model=model,
            output_dir=args.output_dir,
            chosen_dir=args.output_dir,
            log_dir=built_ins.log_dir(args),
            options=self.options_in(args),
            places=self._places(args, state),
            rank=args.process_index if args.world_size > 1 else None,
            gather=partial(self.gather, args) if args.world_size > 1 else None,
        )

    def checkpoint(self, args: Any, state: Any) -> Path:
        """Where the checkpoint that was just saved lies. No callback is told."""
        return Path(args.output_dir, f"checkpoint-{state.global_step}")

    def fed_by_built_ins(self, args: Any, state: Any) -> list[str]:
        """The trackers that get the trainer's metrics from a built-in which hub could not see."""
        return []

    def wandb_labels(self, args: Any, state: Any, model: Any, *, final: bool) -> Labels:
        """What the framework's own W&B callback calls a checkpoint, or the final model."""
        named = args.run_name not in (None, args.output_dir)
        return Labels(tracker="wandb", name=f"model-{args.run_name}" if named else None)

    def holds_secret(self, args: Any) -> bool:
        """If they do, the arguments' pickle must not be uploaded."""
        return MASK in str(to_plain(vars(args), Once(lambda _: None)))

    def saves_in_background(self, args: Any) -> bool:
        return False

    def wait_for_ranks(self, args: Any, checkpoint: Path) -> None:
        """Return once the other ranks have written their parts, if the trainer has not waited."""
        return

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._reset()
        self._training = control
        requests = self._lifecycle.begin(
            self._setup(args, state, control, given),
            step=state.global_step,
            epoch=state.epoch,
            saved=self.read_identity(state) if state.global_step else None,
        )
        self.write_identity(state, self._lifecycle.identity())
        self._stands_in = None
        self._stand_in()
        if {*built_ins.WRITERS} & {*self.replaced}:
            self._log_configs(args, state, given.get("model"))
        if "comet_ml" in self.replaced and self.run and state.is_world_process_zero:
            self.run.log_text("model_graph", str(given.get("model")), state.global_step)
        self._honour(requests, args, control, given, now=Request.NONE)

    def on_step_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._end_step(args, state, control, given)

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        # The step's loss is logged after this. Callbacks should see it, so they wait for it.
        self._step_awaits_log = True
        if not control.should_log:
            self._end_step(args, state, control, given)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **given: Any) -> None:
        # Scripts often pass what `predict` returned to `Trainer.log`.
        predicted = self._predicted
        fresh = {k: v for k, v in (logs or {}).items() if predicted.get(k) is not v}
        self._log(args, state, control, given, fresh, "train")
        self._end_step(args, state, control, given)

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **given: Any) -> None:
        self._predicted = dict(metrics or {})
        self._log(args, state, control, given, self._predicted, "test")

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._attach(args, state, control, given)  # Its metrics have come through `on_log`.
        self._owed &= ~Request.EVALUATE
        self._honour(self._lifecycle.evaluated(), args, control, given, now=Request.SAVE)

    def on_save(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._end_step(args, state, control, given)
        self._attach(args, state, control, given)
        self._owed &= ~Request.SAVE
        path = self.checkpoint(args, state)
        requests = self._lifecycle.checkpoint_saved(
            path,
            wait=partial(self.wait_for_ranks, args, path),
            private=[_PICKLED_ARGUMENTS] if self.holds_secret(args) else [],
            labels=self._labels(args, state, given, final=False),
            whole=not self.saves_in_background(args),
        )
        self._honour(requests, args, control, given, now=Request.NONE)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._end_step(args, state, control, given)
        requests = self._lifecycle.epoch_end(state.global_step, state.epoch)
        self._honour(requests, args, control, given)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._reset()
        self._training = None
        self._lifecycle.end(
            partial(self.save_model, args, given),
            model_step=_best_step(args, state),
            labels=self._labels(args, state, given, final=True),
            wait_for=[name for name in self.replaced if name in built_ins.WRITERS],
        )
        closed = [name for name in self.replaced if name in built_ins.CLOSED_AT_END]
        stand_in(closed, None)
        if self._stands_in:
            end_native_runs(self._stands_in, closed)
        self._stands_in = None

    def _stand_in(self) -> None:
        """From here on, the built-ins would have their SDKs' runs open."""
        if self.replaced and (run := self._lifecycle.run) is not self._stands_in:
            self._stands_in = run
            stand_in(self.replaced, run)

    def _places(self, args: Any, state: Any) -> Places | None:
        names = self.replaced
        return built_ins.places(names, args, state, self.defaults) if names else None

    def _labels(
        self, args: Any, state: Any, given: Mapping[str, Any], *, final: bool
    ) -> Labels | None:
        if "wandb" not in self.replaced:
            return None
        return self.wandb_labels(args, state, given.get("model"), final=final)

    def _log_configs(self, args: Any, state: Any, model: Any) -> None:
        """The texts that the built-in writers begin with, but with secrets masked."""
        configs = {"args": args, "model_config": getattr(model, "config", None)}
        for key, config in configs.items() if state.is_world_process_zero else ():
            if self.run and hasattr(config, "to_dict"):
                plain = to_plain(config.to_dict(), Once(lambda _: None))
                self.run.log_text(key, json.dumps(plain, indent=2), state.global_step)

    def _setup(self, args: Any, state: Any, control: Any, given: Mapping[str, Any]) -> Setup:
        setup = self.setup(args, state, given.get("model"))
        setup.trainer = control  # Trainers may share their arguments, and `train` renews the state.
        return setup

    def _attach(self, args: Any, state: Any, control: Any, given: Mapping[str, Any]) -> None:
        if self._training and self._training is not control and not _is_in_train(self._training):
            self._training = None  # It has crashed, and another trainer has the adapter now.
            self._lifecycle.finish()
        setup = partial(self._setup, args, state, control, given)
        self._lifecycle.attach(setup, saved=self.read_identity(state))
        self._stand_in()

    def _log(
        self,
        args: Any,
        state: Any,
        control: Any,
        given: Mapping[str, Any],
        metrics: Any,
        section: str,
    ) -> None:
        self._attach(args, state, control, given)
        # A new trainer is at step 0, whatever its model has been through.
        step = state.global_step or self._lifecycle.step
        with self._lifecycle.already_in(self.fed_by_built_ins(args, state)):
            self._lifecycle.log(metrics, step, state.epoch, section=section)

    def _end_step(self, args: Any, state: Any, control: Any, given: Mapping[str, Any]) -> None:
        if self._step_awaits_log:
            self._step_awaits_log = False
            requests = self._lifecycle.step_end(state.global_step, state.epoch)
            self._honour(requests, args, control, given)

    def _honour(
        self,
        requests: Request,
        args: Any,
        control: Any,
        given: Mapping[str, Any],
        now: Request = Request.SAVE | Request.EVALUATE,
    ) -> None:
        """What the trainer cannot do ``now`` is owed: it would forget it as the next step began."""
        if not (requests or self._owed or self._lifecycle.failed):
            return
        # Asked to evaluate without a dataset, the trainer would raise.
        if Request.EVALUATE in requests and not args.do_eval and not given.get("eval_dataloader"):
            requests &= ~Request.EVALUATE
            self._once(
                "evaluate",
                "A callback asked to evaluate, but the trainer is not set up for it."
                " Give it an eval_dataset, and set do_eval=True.",
            )
        self._owed |= requests & (Request.SAVE | Request.EVALUATE)
        if self._lifecycle.failed:  # A diverged checkpoint would rotate the last good one out.
            control.should_save = False
        control.should_training_stop |= Request.STOP in requests
        control.should_save |= Request.SAVE in self._owed & now
        control.should_evaluate |= Request.EVALUATE in self._owed & now


def _is_in_train(control: object) -> bool:
    """Whether the trainer with this ``control`` is in ``train``. No callback hears of a crash."""
    return any(
        frame.f_code.co_name == "train"
        and getattr(frame.f_locals.get("self"), "control", None) is control
        for top in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(top)
    )


def _best_step(args: Any, state: Any) -> int | None:
    """The step of the checkpoint that the trainer has loaded again at the end, if it has."""
    best = state.best_model_checkpoint if args.load_best_model_at_end else None
    match = re.search(r"checkpoint-(\d+)$", str(best))
    return int(match[1]) if match else None
