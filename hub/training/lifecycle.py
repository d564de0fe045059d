"""What adapters call: a trainer's events, passed on to its run, callbacks and model uploads."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from hub.callbacks.selection import select_callbacks
from hub.callbacks.specs import Request, TrainerState
from hub.discovery.entries import RESERVED, by_name, installed
from hub.discovery.selection import find, parse_plugins
from hub.errors import UsageError
from hub.events import Status
from hub.hookspecs.tracker import LogModel, Watch
from hub.run import Run
from hub.run.status import failure_of, status_after
from hub.settings import is_url, load_settings, split_names
from hub.training.claim import Claim, Phase
from hub.training.model import Labels, ModelReporter
from hub.training.opener import Opener
from hub.training.ownership import Ownership
from hub.training.reporter import Reporter
from hub.training.setup import Setup
from hub.training.watch import Watcher

_EVERY_REQUEST = Request.STOP | Request.SAVE | Request.EVALUATE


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
        self._opener = Opener(framework, arguments, trial)
        self._ownership = Ownership(self._opener, "failed" if hears_of_end else "finished")
        self._honours = honours
        self._model = ModelReporter(log_model)
        self._watcher = Watcher(watch)
        self._reporter: Reporter | None = None

    def start_over(
        self,
        *,
        log_model: LogModel | bool | None = None,
        watch: Watch | bool | None = None,
        trial: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> None:
        """Forget the last run, and take other arguments for the next."""
        self._opener = Opener(self._opener.framework, arguments, trial)
        self._ownership.start_over(self._opener)
        self._model, self._watcher = ModelReporter(log_model), Watcher(watch)
        self._reporter = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_reporter": None}

    @property
    def arguments(self) -> dict[str, Any]:
        return self._opener.arguments

    @property
    def state(self) -> TrainerState | None:
        """What callbacks are shown, once there is a run."""
        return self._reporter.state if self._reporter else None

    @property
    def run(self) -> Run | None:
        """The latest run. If a copy of the adapter had it in a child process, this reopens it."""
        if self._ownership.hear_child():
            return self.attach(Setup)
        return self._ownership.claim.run if self._ownership.claim else None

    @property
    def step(self) -> int:
        """How far the latest run is trained."""
        return self._ownership.claim.step if self._ownership.claim else 0

    @property
    def trained_id(self) -> str | None:
        """The id of the latest run if its training has begun, here or in a child process."""
        latest = self._ownership.latest()
        return latest.identity.get("id", "?") if latest and latest.phase is Phase.OVER else None

    @property
    def failed(self) -> bool:
        """Whether a callback has stopped the training as failed."""
        return bool(self._reporter and self._reporter.claim.failed)

    def identity(self) -> dict[str, str]:
        """What a checkpoint must carry, and ``begin`` be given back, to resume this run."""
        return self._ownership.claim.identity() if self._ownership.claim else {}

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
            if name not in RESERVED and not name.startswith("-"):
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
        state = self._report_to(self._ownership.for_training(setup, saved, step)).state
        state.model, state.step, state.epoch = setup.model, step, epoch
        self._model.reset()
        self._watcher.begin(self._at())
        return self._fire("hub_train_begin")

    def attach(
        self,
        setup: Callable[[], Setup],
        *,
        saved: Mapping[str, str] | None = None,
        step: int | None = None,
    ) -> Run:
        """The run for what is logged outside training: that of the trainer's last or next one.

        ``saved`` names the run that the trainer goes on with, and ``step`` where it will resume.
        """
        earlier = self._reporter
        reporter = self._report_to(self._ownership.for_logging(setup, saved, step))
        if earlier and earlier is not reporter and reporter.claim.phase is not Phase.WAITING:
            reporter.go_on_from(earlier)
        return reporter.state.run

    def confirm(self) -> None:
        """No checkpoint will be resumed any more, so trackers need not wait to see if one is."""
        self._ownership.confirm()

    def log(
        self,
        metrics: Mapping[str, Any],
        step: int,
        epoch: float | None = None,
        *,
        section: str | None = "train",
    ) -> None:
        """Log a framework's metrics under hub's names, or with no ``section`` under their own."""
        try:
            self._at(step, epoch).log(metrics, step, epoch, section)
        except SystemExit as error:  # An inline tracker is ending the process, as Ray Tune does.
            self.fail(error)
            raise

    def already_in(self, trackers: Iterable[str] = ()) -> AbstractContextManager[None]:
        """What is logged within is kept from ``trackers``, whose SDKs the adapter gives it to.

        It is kept from those whose built-ins stay at work too, as by ``log``.
        """
        return self._at().claim.already_in(trackers)

    def gradients_ready(self, step: int) -> None:
        """The update that will be ``step`` has its gradients: the moment for ``watch``."""
        self._ownership.confirm()
        if self._reporter:
            self._watcher.watch(self._reporter, step)

    def step_end(self, step: int, epoch: float | None = None) -> Request:
        """An optimizer update is done."""
        if self._at(step, epoch).claim.phase is Phase.JUDGED:
            self._ownership.enter(Phase.TRAINING)
        return self._fire("hub_step_end")

    def epoch_end(self, step: int, epoch: float | None = None) -> Request:
        """An epoch is done."""
        self._at(step, epoch)
        return self._fire("hub_epoch_end")

    def evaluated(self) -> Request:
        """An evaluation is over and logged."""
        claim = self._at().claim
        if claim.training and claim.setup.trial is not None:
            self._ownership.enter(Phase.JUDGED)
        return self._fire("hub_evaluate")

    def uploads_to(self, tracker: str) -> bool:
        """Whether this rank is to give the tracker the model."""
        return self._model.goes_to(self._at(), tracker)

    def upload_initial(self, save: Callable[[Path], None], labels: Labels) -> None:
        """Give the labels' tracker what ``save`` writes about the untrained model."""
        self._model.initial(self._at(), save, labels)

    def checkpoint_saved(
        self,
        path: str | os.PathLike[str],
        *,
        private: Collection[str] = (),
        whole: bool = True,
        wait: Callable[[], None] | None = None,
        labels: Labels | None = None,
    ) -> Request:
        """A checkpoint is saved. It is uploaded only if ``whole``, without ``private`` files.

        ``wait`` returns once all of it is written. It is called only if someone will read it.
        """
        reporter = self._at()
        if wait and (reporter.has_callbacks or self._model.wants_checkpoints(reporter)):
            wait()
        self._model.checkpoint(reporter, os.fspath(path), private, labels, whole=whole)
        if reporter.has_callbacks and is_url(path):
            from upath import UPath

            return self._fire("hub_checkpoint_saved", path=UPath(os.fspath(path)))
        return self._fire("hub_checkpoint_saved", path=Path(path))

    def end(
        self,
        save_model: Callable[[Path], None] | None = None,
        *,
        model_step: int | None = None,
        labels: Labels | None = None,
        wait_for: Collection[str] = (),
    ) -> None:
        """Training is over. ``save_model`` writes the model into a folder, if it is wanted.

        ``model_step`` is the step of its weights, if the trainer has gone back to the best. It
        returns once the trackers in ``wait_for`` have everything.
        """
        reporter = self._at()
        claim, session = reporter.claim, reporter.claim.opened.session
        self._fire("hub_train_end")
        if save_model and not claim.failed:
            self._model.final(reporter, save_model, model_step, labels)
        self._ownership.enter(Phase.OVER)
        if claim.setup.trial is not None:
            self._ownership.conclude()
        else:
            chosen = session.selection.chosen
            slow = [each.name for each in chosen if each.prepared.wait_at_train_end]
            session.wait_for([*slow, *wait_for])

    def fail(self, error: BaseException) -> None:
        """Training ended with this exception."""
        self._ownership.hear_child()
        if claim := self._ownership.claim:
            if claim.owned:
                claim.opened.session.failure = failure_of(error)
            self._ownership.finish(
                status_after(error) or ("failed" if claim.failed else claim.outcome)
            )

    def preempted(self) -> None:
        """Training was ended by a signal that the framework hides, as by exiting with code 0."""
        if claim := self._ownership.claim:
            claim.opened.session.default_status = "killed"
            self._ownership.finish("killed")

    def finish(self, status: Status | None = None) -> None:
        """End the run, unless it is borrowed: whoever opens a run closes it."""
        self._ownership.finish(status)

    def _report_to(self, claim: Claim) -> Reporter:
        if self._reporter is None or self._reporter.claim is not claim:
            own = claim.opened.callbacks
            if not claim.owned:
                own = select_callbacks(self.arguments.get("callbacks"), load_settings())
            callbacks = [*(claim.users.callbacks if claim.users else ()), *own]
            self._reporter = Reporter(claim, self._opener.framework, callbacks, self._honours)
        return self._reporter

    def _at(self, step: int | None = None, epoch: float | None = None) -> Reporter:
        if (reporter := self._reporter) is None:
            raise UsageError("The adapter has no run yet. Call begin() or attach() first.")
        if step is not None:
            reporter.state.step = step
            if reporter.claim.training:
                reporter.claim.step = step
            if reporter.claim.phase is Phase.BEGUN and step != reporter.claim.began_at:
                self._ownership.enter(Phase.TRAINING)
        if epoch is not None:
            reporter.state.epoch = epoch
        return reporter

    def _fire(self, hook: str, **arguments: Any) -> Request:
        reporter = self._at()
        requests = reporter.fire(hook, **arguments)
        if requests & Request.FAIL:
            reporter.claim.failed = True
            self._ownership.enter(reporter.claim.phase)
        return requests
