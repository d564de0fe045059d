"""Which run a trainer's events belong to, and what they set off. Adapters call this."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hub import notices
from hub.capture.values import Values
from hub.discovery.entries import by_name, installed
from hub.discovery.selection import find, parse_plugins, select_callbacks
from hub.errors import UsageError
from hub.events import Status
from hub.hookspecs.tracker import LogModel, Watch
from hub.hookspecs.trainer import Request, TrainerState
from hub.journal.disk import token
from hub.names import suggest
from hub.run import Run, current_run, init, registry
from hub.run.rank import global_rank
from hub.run.start import start
from hub.settings import load_settings, split_names
from hub.training.callbacks import Callbacks
from hub.training.model import ModelReporter
from hub.training.naming import metric_name
from hub.training.setup import Setup

_EVERY_REQUEST = Request.STOP | Request.SAVE | Request.EVALUATE
_EPOCH = "train/epoch"
_SEARCH = f"search-{token()}"
"""The group of this process's trials that each have an adapter of their own."""

_resting: list[Run] = []
"""Adapters' runs whose training is over. Each stays open until the next starts."""


class Lifecycle:
    """One adapter's runs. It borrows a run that the user has open, and otherwise owns one.

    ``arguments`` are those of ``hub.init``. Methods that fire a trainer hook return the
    callbacks' requests, agreed across ranks, and must be called on every rank. Unless the adapter
    ``hears_of_end``, a training that is never said to have ended does not count as failed.
    ``trial`` holds the params of the one trial of a search that the adapter was made for.
    """

    def __init__(
        self,
        framework: str,
        *,
        honours: Request = _EVERY_REQUEST,
        hears_of_end: bool = True,
        log_model: LogModel | bool | None = None,
        watch: Watch | bool | None = None,
        trial: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> None:
        known = [*inspect.signature(init).parameters, "log_model", "watch", "trial"]
        for name in arguments.keys() - known:
            raise UsageError(f"hub takes no argument {name!r}.{suggest(name, known)}")
        self.framework = framework
        self.arguments = arguments
        self._honours = honours
        # Frameworks tell of the end of training, but not of a crash.
        self._if_silent: Status = "failed" if hears_of_end else "finished"
        self._model = ModelReporter(log_model, watch)
        self._trial = trial
        # Made here, so that copies pickled to a search's workers share it.
        self._search = f"search-{token()}" if trial is None else _SEARCH
        self._forget()

    def _forget(self) -> None:
        self.state: TrainerState | None = None
        self._setup = Setup()
        self._owned = False
        self._training = False
        self._began_at: int | None = None
        self._failed = False
        self._ended_as: Status = "finished"
        self._opened_at: int | None = None
        self._users: Run | None = None
        self._epoch_logged: tuple[int, float] | None = None
        self._callbacks = Callbacks([], self._honours)
        self._metrics: dict[str, float] = {}
        self._values = Values(notices.Once(lambda _: None))  # The run gives the warnings.

    @property
    def run(self) -> Run | None:
        return self.state.run if self.state else None

    @property
    def failed(self) -> bool:
        """Whether a callback has stopped the training as failed."""
        return self._failed

    def identity(self) -> dict[str, str]:
        """What a checkpoint must carry, and ``begin`` be given back, to resume this run."""
        if self.state is None or self.state.rank:
            return {}
        info = self.state.run.info
        fields = {"id": info.id, "project": info.project, "name": info.name, "group": info.group}
        return {key: value for key, value in fields.items() if value}

    def check(self) -> None:
        """Raise now for a tracker or callback that is unknown, without opening a run."""
        settings = load_settings()
        select_callbacks(self.arguments.get("callbacks"), settings)
        given = self.arguments.get("report_to")
        names, _ = parse_plugins("all" if given is None else given, "report_to")
        if {"all", "hub"} & {*names}:
            names += split_names(settings.report_to)
        known = by_name(installed("tracker", settings))
        for name in names:
            if name not in ("all", "hub", "none"):
                find("tracker", name, known)

    def begin(
        self,
        setup: Setup,
        *,
        step: int = 0,
        epoch: float | None = None,
        saved: Mapping[str, str] | None = None,
    ) -> Request:
        """Training starts, afresh or from a checkpoint at ``step`` that holds ``saved``."""
        state, setup = self.state, self._with_trial(setup)
        # An evaluation before training, or a retry with a smaller batch, is the same run.
        untrained = state and (
            self._began_at is None or (self._training and state.step == self._began_at)
        )
        # Only a new attempt can say that the rows after a checkpoint are abandoned.
        same = not saved or (state and saved.get("id") == state.run.id and step == self._opened_at)
        same_trial = setup.trial is self._setup.trial
        if state and untrained and same and same_trial and self._is_current(state.run):
            self._setup, state.model = setup, setup.model
            state.run.log_params(setup.params(self.arguments.get("config")))
        else:
            self._conclude()
            self._forget()
            state = self._open(setup, saved, step)
        if state.run in _resting:
            _resting.remove(state.run)
        state.step, state.epoch = step, epoch
        self._training, self._began_at = True, step
        self._model.reset()
        self._expect(self._if_silent)
        return self._fire("hub_train_begin")

    def attach(
        self,
        setup: Callable[[], Setup],
        *,
        saved: Mapping[str, str] | None = None,
        step: int | None = None,
    ) -> Run:
        """The run for what is logged outside training: the last one, reopened if need be.

        If none is open, ``saved`` names the run to resume, and ``step`` where from.
        """
        if self.state is None or not self._is_current(self.state.run):
            earlier = self.state
            self._conclude()
            inherited = earlier.run._selection.arguments if earlier else {}
            again = bool(earlier and not saved)
            self.state = self._open(
                self._with_trial(setup()), saved or self.identity(), step, inherited, again=again
            )
            if earlier:
                self.state.step, self.state.epoch = earlier.step, earlier.epoch
            self._training = False
            self._rest()
        return self.state.run

    def log(
        self,
        metrics: Mapping[str, Any],
        step: int,
        epoch: float | None = None,
        *,
        section: str | None = "train",
    ) -> None:
        """Log a framework's metrics under hub's names, or with no ``section`` under their own."""
        state = self._at(step, epoch)
        values = {
            key if section is None else metric_name(str(key), section): value
            for key, value in metrics.items()
        }
        if epoch is not None:
            values.setdefault(_EPOCH, epoch)
        numbers, _ = self._values.split(values, None)
        if section and _EPOCH in numbers:  # A step's training and evaluation rows both bring it.
            if (step, numbers[_EPOCH]) == self._epoch_logged:
                del values[_EPOCH], numbers[_EPOCH]
            else:
                self._epoch_logged = step, numbers[_EPOCH]
        self._metrics.update(numbers)
        try:
            state.run.log(values | numbers, step)  # Each tensor leaves its device only once.
        except SystemExit as error:  # An inline tracker is ending the process, as Ray Tune does.
            self.fail(error)
            raise

    def gradients_ready(self, step: int) -> None:
        """The update that will be ``step`` has its gradients: the moment for ``watch``."""
        if self.state:
            self._model.watch(self.state, step)

    def step_end(self, step: int, epoch: float | None = None) -> Request:
        self._at(step, epoch)
        self._expect(self._if_silent)
        return self._fire("hub_step_end")

    def epoch_end(self, step: int, epoch: float | None = None) -> Request:
        self._at(step, epoch)
        return self._fire("hub_epoch_end")

    def evaluated(self) -> Request:
        """An evaluation is over and logged."""
        if self._setup.trial is not None:
            self._expect("finished")  # A scheduler stops a trial here, and tells no callback.
        return self._fire("hub_evaluate")

    def checkpoint_saved(
        self, path: str | os.PathLike[str], *, private: Collection[str] = (), whole: bool = True
    ) -> Request:
        """A checkpoint is saved. It is uploaded only if ``whole``, without ``private`` files."""
        self._model.checkpoint(self._at(), Path(path), private, whole=whole)
        return self._fire("hub_checkpoint_saved", path=Path(path))

    def end(self, save_model: Callable[[Path], None] | None = None) -> None:
        """Training is over. ``save_model`` writes the model into a folder, if it is wanted."""
        state = self._at()
        self._fire("hub_train_end")
        if save_model and not self._failed:
            self._model.final(state, save_model)
        self._training = False
        if self._setup.trial is not None:
            self._expect("finished")
            self._conclude()
            return
        self._rest()
        awaited = [c.name for c in state.run._selection.chosen if c.prepared.wait_at_train_end]
        if awaited and (delivery := state.run._delivery):
            delivery.flush(delivery.timeout, awaited)

    def fail(self, error: BaseException) -> None:
        """Training ended with this exception."""
        self._expect("finished")
        self._conclude(registry.status_after(error))

    def finish(self, status: Status | None = None) -> None:
        """End the run, unless it is borrowed: whoever opens a run closes it."""
        if self.state and self._owned:
            if self._training:  # A later evaluation must not make a crash look like a success.
                run = self.state.run
                self._ended_as = status or registry.status_now(run) or run.default_status
            self.state.run.finish(status)
        self._training = False

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no run. It may work in another folder, so it is told where runs go."""
        root = load_settings().root(self.arguments.get("dir"))
        kept = ("framework", "_honours", "_if_silent", "_model", "_trial", "_search")
        return {name: getattr(self, name) for name in kept} | {
            "arguments": self.arguments | {"dir": root}
        }

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self._forget()

    def _with_trial(self, setup: Setup) -> Setup:
        return replace(setup, trial=self._trial) if setup.trial is None else setup

    def _open(
        self,
        setup: Setup,
        saved: Mapping[str, str] | None,
        step: int | None,
        inherited: Mapping[str, Any] | None = None,
        *,
        again: bool = False,
    ) -> TrainerState:
        ranks = (self.arguments.get("rank"), setup.rank)
        rank = next((rank for rank in ranks if rank is not None), None)
        rank = global_rank() if rank is None else rank
        users = self._users = current_run()
        self._owned = users is None or setup.trial is not None
        if users is None or self._owned:
            while _resting:
                rested = _resting.pop()
                rested.finish(rested.default_status)
            defaults = dict(users._selection.arguments if users else inherited or {})
            if setup.trial is not None:
                defaults |= {"group": users.id if users else self._search, "parent": users}
            arguments = self.arguments | {"rank": rank}
            # These name one attempt of one run, and a framework's own search makes many.
            if again or setup.trial is not self._trial:
                arguments |= dict.fromkeys(("id", "resume", "from_step"))
            run = start(setup.plan(self.framework, arguments, defaults, saved, step), by_user=False)
            own = run._selection.callbacks
        else:
            run, own = users, select_callbacks(self.arguments.get("callbacks"), load_settings())
            if not rank:
                self._explain_borrowing(run, saved)
        self._callbacks = Callbacks(
            [*(users._selection.callbacks if users else ()), *own], self._honours
        )
        self._setup, self._opened_at = setup, step
        run.log_params(setup.params(self.arguments.get("config")))
        self.state = TrainerState(
            run=run,
            framework=self.framework,
            metrics=self._metrics,
            model=setup.model,
            output_dir=None if setup.output_dir is None else Path(setup.output_dir),
            rank=rank,
        )
        return self.state

    def _conclude(self, status: Status | None = None) -> None:
        """An exception that the caller is handling says nothing of how this run went."""
        if self.state:
            self.finish(status or self.state.run.default_status)

    def _is_current(self, run: Run) -> bool:
        """Outside training, a run that the user has opened since takes the place of ``run``."""
        users = current_run()
        return run.is_open and (self._training or users is None or users is self._users)

    def _explain_borrowing(self, run: Run, saved: Mapping[str, str] | None) -> None:
        names, _ = parse_plugins(self.arguments.get("report_to"), "report_to")
        if missing := sorted({*names} - {*run.trackers, "all", "hub", "none"}):
            notices.warn(
                f"The trainer logs to the open run {run.id}, which does not report to"
                f" {', '.join(missing)}. Name trackers in hub.init."
            )
        if saved and saved.get("id", run.id) != run.id:
            notices.say(
                f"The checkpoint is from the run {saved['id']}, but {run.id} is open and is used."
                " To go on with the former, give hub.init its id, resume=True and from_step."
            )

    def _at(self, step: int | None = None, epoch: float | None = None) -> TrainerState:
        if self.state is None:
            raise UsageError("The adapter has no run yet. Call begin() or attach() first.")
        if step is not None:
            self.state.step = step
        if epoch is not None:
            self.state.epoch = epoch
        return self.state

    def _expect(self, status: Status) -> None:
        """Set how the run ends if nothing more is heard from the trainer."""
        if self.state and (self._owned or self._failed):
            status = self._ended_as if status == "finished" else status
            self.state.run.default_status = "failed" if self._failed else status

    def _rest(self) -> None:
        self._expect("finished")
        if self.state and self._owned and self.state.run not in _resting:
            _resting.append(self.state.run)

    def _fire(self, hook: str, **arguments: Any) -> Request:
        over = not self._training or hook == "hub_train_end"
        # After training, one rank may evaluate alone.
        gather = self._setup.gather if self._training else None
        requests = self._callbacks.fire(hook, self._at(), gather, over, **arguments)
        if requests & Request.FAIL:
            self._failed = True
            self._expect("failed")
        return requests
