"""Which run a training belongs to, who ends that run, and with which status."""

import atexit
from collections.abc import Callable
from typing import Any

from hub.events import Status
from hub.start import registry
from hub.start.registry import Holder
from hub.training import provisional
from hub.training.children import ChildLink, Loan, is_spawning
from hub.training.claim import Bookmark, Claim, Phase, model_takers
from hub.training.opener import Opener
from hub.training.planning import Saved, bad_end
from hub.training.setup import Setup


class Ownership:
    """One adapter's claims, one at a time, and the steps from each to the next.

    ``if_silent`` is the status of a training that is never said to have ended.
    """

    def __init__(self, opener: Opener, if_silent: Status) -> None:
        self.claim: Claim | None = None
        self._opener = opener
        self._if_silent = if_silent
        self._link = ChildLink(self._offer)
        self._left_by_child: Bookmark | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no run."""
        link = self._link if is_spawning() else None
        return vars(self) | {"claim": None, "_left_by_child": None, "_link": link}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _link=state["_link"] or ChildLink(self._offer))

    def start_over(self, opener: Opener) -> None:
        """Forget the last run, and open the next ones so."""
        self._fall_back()
        self._opener, self.claim, self._left_by_child = opener, None, None

    def for_training(self, setup: Setup, saved: Saved, step: int) -> Claim:
        """The claim of a training that starts at ``step``, from a checkpoint with ``saved``."""
        self.hear_child()
        setup, saved = self._opener.with_trial(setup), provisional.follow(saved)
        if self.claim and self.claim.fallback and self.claim.is_of_another(setup):
            self.conclude()
        claim = self.claim
        if claim and claim.can_train(setup, saved, step):
            claim.setup = setup
            self._drop_fallback()
            if saved and claim.base is None:
                claim.branch_from(saved.get("id"))
        elif claim and saved and self._withdraw(claim):
            claim = provisional.move(claim, self._open(setup, saved, step))
        else:
            self.conclude()
            claim = self._open(setup, saved, step)
        self._log_params(claim)
        claim.began_at = claim.step = step
        claim.outcome = "finished"
        self.enter(Phase.BEGUN)
        Opener.trainings += 1
        return claim

    def for_logging(self, make_setup: Callable[[], Setup], saved: Saved, step: int | None) -> Claim:
        """The claim for what is logged now, which may be before, in or after a training."""
        self.hear_child()
        claim = self.claim
        if claim and claim.training and claim.is_current():
            return claim
        setup, saved = self._opener.with_trial(make_setup()), provisional.follow(saved)
        if (left := self._left_by_child) and not saved and setup.trainer is None:
            return self._reopen(left, Setup(output_dir=left.output_dir, log_dir=left.log_dir))
        if claim and claim.fallback and not claim.takes(setup, saved, step):
            self.conclude()
            claim = self.claim
        if claim is None or not claim.takes(setup, saved, step):
            self.conclude()
            return self._wait_for_training(setup, saved, step, claim)
        if not claim.is_current():
            self.conclude()
            setup = setup if registry.users_run() else claim.setup
            return self._reopen(claim.bookmark(), setup, claim)
        if claim.phase is Phase.WAITING and claim.setup.model is None:
            claim.setup = setup
        return claim

    def latest(self) -> Bookmark | None:
        """Where the adapter stands, or its copy in a child process. This changes nothing."""
        own = self.claim.bookmark() if self.claim else None
        return self._link.peek() or self._left_by_child or own

    def hear_child(self) -> bool:
        """Catch up with a copy in a child process. Returns whether its run is yet to be opened."""
        if bookmark := self._link.take():
            id, claim = bookmark.identity["id"], self.claim
            if claim and claim.run.id == id and claim.run.is_open:
                self._drop_fallback()
                self._take_up(claim, bookmark)
                return False
            # A child that is killed cannot tell of it.
            outcome = bad_end(id, self._opener.arguments.get("dir")) or bookmark.outcome
            bookmark = bookmark._replace(outcome=outcome)
            if claim and bookmark.base and self._withdraw(claim):
                setup = Setup(output_dir=bookmark.output_dir, log_dir=bookmark.log_dir)
                provisional.move(claim, self._reopen(bookmark, setup))
            else:
                self.conclude()
                self.claim, self._left_by_child = None, bookmark
        return self._left_by_child is not None

    def enter(self, phase: Phase) -> None:
        """Move the claim on, and set how its run ends if nothing more is heard."""
        if (claim := self.claim) is None:
            return
        if phase not in (Phase.WAITING, Phase.BEGUN):
            self.confirm()
            if claim.phase is Phase.BEGUN and not claim.rank:
                claim.run.log_params(claim.setup.tuned)
        claim.phase = phase
        if claim.owned:
            claim.opened.holder = Holder.ADAPTER if claim.training else Holder.NOBODY
            # Frameworks tell of the end of training, but not of a crash.
            silent = phase in (Phase.BEGUN, Phase.TRAINING)
            claim.opened.session.default_status = self._if_silent if silent else claim.outcome
        if claim.failed:
            claim.opened.session.default_status = "failed"
        if self._link.in_child and not claim.rank:
            self._link.tell_parent(claim.bookmark())

    def confirm(self) -> None:
        """A provisional run is the right one: its trackers may have it."""
        if self.claim and self.claim.provisional:
            self._drop_fallback()
            provisional.confirm(self.claim)

    def finish(self, status: Status | None = None) -> None:
        """End the training, and its run unless that is borrowed: whoever opens a run closes it."""
        self._fall_back()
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
        self._fall_back()
        if self.claim:
            self.finish(self.claim.opened.session.default_status)

    def _wait_for_training(
        self, setup: Setup, saved: Saved, step: int | None, earlier: Claim | None
    ) -> Claim:
        outcome = bad_end(saved["id"], self._opener.arguments.get("dir")) if saved else None
        claim = self._open(setup, saved, step, provisional=not saved)
        if claim.owned and claim.run.id == claim.base:  # It keeps the training's params.
            recorder = claim.opened.session.recorder
            claim.outcome, claim.step = outcome or "finished", (recorder and recorder.step) or 0
            self.enter(Phase.OVER if step is None else Phase.WAITING)
            return claim
        self._log_params(claim)
        if earlier and earlier.phase is Phase.OVER and setup.name in (None, earlier.setup.name):
            claim.fallback = earlier if claim.provisional else None
        if claim.fallback:
            atexit.register(self._fall_back)
        self.enter(Phase.WAITING)
        return claim

    def _fall_back(self) -> None:
        """No training came for a provisional run, so it was an evaluation of the one before."""
        self.hear_child()
        claim = self.claim
        if claim and (earlier := claim.fallback) and self._withdraw(claim):
            target = self._reopen(earlier.bookmark(), earlier.setup, earlier)
            # This trainer's settings would replace those of the training.
            provisional.move(claim, target, step=earlier.step, skip=claim.setup.params(None))

    def _withdraw(self, claim: Claim) -> bool:
        self._drop_fallback()
        return provisional.withdraw(claim)

    def _drop_fallback(self) -> None:
        if self.claim and self.claim.fallback:
            self.claim.fallback = None
            atexit.unregister(self._fall_back)

    def _open(self, setup: Setup, saved: Saved, step: int | None, **how: Any) -> Claim:
        loan = None if setup.trial is not None else self._link.borrow(resuming=bool(saved))
        self.claim = self._opener.open(setup, saved, step, loan=loan, **how)
        self._left_by_child = None
        return self.claim

    def _reopen(self, bookmark: Bookmark, setup: Setup, earlier: Claim | None = None) -> Claim:
        arguments = earlier.opened.arguments if earlier else {}
        claim = self._open(setup, bookmark.identity, None, again=arguments)
        if claim.run.id != bookmark.identity.get("id"):  # The user has opened one since.
            self._log_params(claim)
        claim.named = bool(earlier and earlier.named)
        self._take_up(claim, bookmark)
        return claim

    def _take_up(self, claim: Claim, bookmark: Bookmark) -> None:
        claim.step, claim.base = bookmark.step, bookmark.base
        if claim.owned:
            claim.outcome = bookmark.outcome
        self.enter(bookmark.phase)

    def _offer(self) -> Loan | None:
        """The run in which a child process should train: the user's, or one that waits for it."""
        if users := registry.users_run():
            return Loan(users.run.id, users.run.dir.parent, True, model_takers(users))
        claim = self.claim
        latest = self.latest()
        if latest and latest.identity and latest.phase is Phase.WAITING and latest.base is None:
            return Loan(latest.identity["id"], None, False, claim.takes_models if claim else {})
        return None

    def _log_params(self, claim: Claim) -> None:
        if not claim.rank:
            claim.run.log_params(claim.setup.params(self._opener.arguments.get("config")))
