"""Which run a training belongs to, who ends that run, and with which status."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from hub import notices
from hub.discovery.selection import parse_plugins
from hub.events import Status
from hub.journal.disk import token
from hub.run import Run
from hub.settings import load_settings
from hub.start import registry
from hub.start.init import start
from hub.start.rank import global_rank
from hub.start.registry import Holder, Opened
from hub.training.setup import Setup

_SEARCH = f"search-{token()}"
"""The group of this process's trials that each have an adapter of their own."""


class Phase(Enum):
    """Where a claim's training stands."""

    WAITING = auto()
    """The run was opened for something logged before training. The training will take it."""
    BEGUN = auto()
    """No step is done. Beginning again, as with a smaller batch, keeps the run."""
    TRAINING = auto()
    JUDGED = auto()
    """A trial was evaluated. Its scheduler may end it here, and tells no callback."""
    OVER = auto()
    """The run takes later evaluations. The next training gets another."""


@dataclass(eq=False)
class Claim:
    """An adapter's hold on one attempt of a run."""

    opened: Opened
    owned: bool
    """Whether the adapter opened the run, and so ends it. Otherwise it is the user's."""
    users: Opened | None
    """The run that the user had open at the time."""
    setup: Setup
    rank: int
    resumed_at: int | None
    phase: Phase = Phase.WAITING
    began_at: int = 0
    failed: bool = False
    """A callback has stopped the training as failed."""
    outcome: Status = "finished"
    """How the training ended. A later evaluation must not make a crash look like a success."""

    @property
    def run(self) -> Run:
        return self.opened.run

    @property
    def training(self) -> bool:
        return self.phase not in (Phase.WAITING, Phase.OVER)

    def is_current(self) -> bool:
        """Outside training, a run that the user has opened since takes this one's place."""
        return self.run.is_open and (self.training or registry.users_run() in (None, self.users))

    def identity(self) -> dict[str, str]:
        info = self.run.info
        fields = {"id": info.id, "project": info.project, "name": info.name, "group": info.group}
        return {} if self.rank else {key: value for key, value in fields.items() if value}


class Ownership:
    """One adapter's claims, one at a time. It borrows the user's open run, or else opens one.

    ``arguments`` are those of ``hub.init``, and ``trial`` the params of the adapter's one trial.
    ``if_silent`` is the status of a training that is never said to have ended.
    """

    def __init__(
        self,
        framework: str,
        arguments: dict[str, Any],
        trial: Mapping[str, Any] | None,
        if_silent: Status,
    ) -> None:
        self.framework = framework
        self.arguments = arguments
        self.claim: Claim | None = None
        self._trial = trial
        self._if_silent = if_silent
        # Made here, so that copies pickled to a search's workers share it.
        self._search = f"search-{token()}" if trial is None else _SEARCH

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no run. It may work in another folder, so it is told where runs go."""
        root = load_settings().root(self.arguments.get("dir"))
        return vars(self) | {"claim": None, "arguments": self.arguments | {"dir": root}}

    def for_training(self, setup: Setup, saved: Mapping[str, str] | None, step: int) -> Claim:
        """The claim of a training that starts at ``step``, from a checkpoint with ``saved``."""
        claim, setup = self.claim, self._with_trial(setup)
        if claim and _can_train(claim, setup, saved, step):
            claim.setup = setup
            self._log_params(claim)
        else:
            self.conclude()
            claim = self._open(setup, saved, step)
        claim.began_at = step
        self.enter(Phase.BEGUN)
        return claim

    def for_logging(
        self, setup: Callable[[], Setup], saved: Mapping[str, str] | None, step: int | None
    ) -> Claim:
        """The present claim, or if its run has ended one on that run again, or on ``saved``."""
        earlier = self.claim
        if earlier and earlier.is_current():
            return earlier
        self.conclude()
        claim = self._open(
            self._with_trial(setup()),
            saved or (earlier.identity() if earlier else None),
            step,
            earlier.opened.arguments if earlier else {},
            again=bool(earlier and not saved),
        )
        same = earlier is not None and (not saved or saved.get("id") == earlier.run.id)
        if earlier and same and claim.owned:
            claim.failed, claim.outcome = earlier.failed, earlier.outcome
        self.enter(earlier.phase if earlier and same else Phase.WAITING)
        return claim

    def enter(self, phase: Phase) -> None:
        """Move the claim on, and set how its run ends if nothing more is heard."""
        if (claim := self.claim) is None:
            return
        claim.phase = phase
        if claim.owned:
            claim.opened.holder = Holder.ADAPTER if claim.training else Holder.NOBODY
            # Frameworks tell of the end of training, but not of a crash.
            silent = phase in (Phase.BEGUN, Phase.TRAINING)
            claim.opened.session.default_status = self._if_silent if silent else claim.outcome
        if claim.failed:
            claim.opened.session.default_status = "failed"

    def finish(self, status: Status | None = None) -> None:
        """End the training, and its run unless that is borrowed: whoever opens a run closes it."""
        if (claim := self.claim) is None:
            return
        status = status or claim.opened.session.status_now()
        if claim.training:
            claim.outcome = status
            self.enter(Phase.OVER)
        if claim.owned:
            claim.run.finish(status)

    def conclude(self) -> None:
        """As ``finish``. An exception that the caller is handling says nothing of this run."""
        if self.claim:
            self.finish(self.claim.opened.session.default_status)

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
    ) -> Claim:
        ranks = (self.arguments.get("rank"), setup.rank)
        rank = next((rank for rank in ranks if rank is not None), None)
        rank = global_rank() if rank is None else rank
        users = registry.users_run()
        if users is None or setup.trial is not None:
            for each in reversed(registry.open_runs()):
                if each.holder is Holder.NOBODY:
                    each.finish()
            defaults = dict(users.arguments if users else inherited or {})
            if setup.trial is not None:
                parent = users.run if users else None
                defaults |= {"group": parent.id if parent else self._search, "parent": parent}
            arguments = self.arguments | {"rank": rank}
            # These name one attempt of one run, and a framework's own search makes many.
            if again or setup.trial is not self._trial:
                arguments |= dict.fromkeys(("id", "resume", "from_step"))
            opened = start(
                setup.plan(self.framework, arguments, defaults, saved, step), Holder.ADAPTER
            )
        else:
            opened = users
            if not rank:
                self._explain_borrowing(users.run, saved)
        self.claim = Claim(opened, opened is not users, users, setup, rank, step)
        self._log_params(self.claim)
        return self.claim

    def _log_params(self, claim: Claim) -> None:
        if not claim.rank:  # They are the same on every rank.
            claim.run.log_params(claim.setup.params(self.arguments.get("config")))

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


def _can_train(claim: Claim, setup: Setup, saved: Mapping[str, str] | None, step: int) -> bool:
    """Whether a training that starts so is the one that the claim has been waiting for."""
    # Only a new attempt can say that the rows after a checkpoint are abandoned.
    same_run = not saved or (saved.get("id") == claim.run.id and step == claim.resumed_at)
    untrained = claim.phase in (Phase.WAITING, Phase.BEGUN)
    return untrained and same_run and setup.trial is claim.setup.trial and claim.is_current()
