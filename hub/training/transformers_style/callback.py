"""The adapter for trainers that call back with ``(args, state, control)``."""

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
from hub.events import Status
from hub.notices import Once
from hub.run import Run
from hub.training.arguments import checked_arguments, given_arguments
from hub.training.lifecycle import Lifecycle
from hub.training.setup import Setup

_LAUNCH_FOLDER = re.compile(r"\w+\d\d_\d\d-\d\d-\d\d_.*")
_PICKLED_ARGUMENTS = "training_args.bin"


class ControlAdapter(ABC):
    """Mix it in before the framework's callback class, and fill in what differs."""

    framework: ClassVar[str]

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
        self._names_trackers = report_to is not None
        self._once = Once()
        self._training: object = None
        """The ``control`` of the trainer that has begun, and has not said that it ended."""
        self._reset()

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

    def take_over(self, other: "ControlAdapter") -> None:
        """Report where ``other`` would have, unless this one was told where."""
        if not self._names_trackers:
            self._lifecycle.arguments["report_to"] = other._lifecycle.arguments.get("report_to")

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
            log_dir=_log_dir(args),
            rank=args.process_index if args.world_size > 1 else None,
            gather=partial(self.gather, args) if args.world_size > 1 else None,
        )

    def checkpoint(self, args: Any, state: Any) -> Path:
        """Where the checkpoint that was just saved lies. No callback is told."""
        return Path(args.output_dir, f"checkpoint-{state.global_step}")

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
        secret = MASK in str(to_plain(vars(args), Once(lambda _: None)))
        path = self.checkpoint(args, state)
        requests = self._lifecycle.checkpoint_saved(
            path,
            wait=partial(self.wait_for_ranks, args, path),
            private=[_PICKLED_ARGUMENTS] if secret else [],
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
            partial(self.save_model, args, given), model_step=_best_step(args, state)
        )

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


def _log_dir(args: Any) -> str | None:
    """The default ``logging_dir`` is new at each launch, which would split a resumed run."""
    if not (given := getattr(args, "logging_dir", None)):
        return None
    parent, name = os.path.split(given)
    is_default = os.path.basename(parent) == "runs" and _LAUNCH_FOLDER.fullmatch(name)
    return str(parent if is_default else given)
