"""Follows a journal and delivers it to one destination. Live delivery and sync are both this."""

import random
import time
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from hub.delivery import edits
from hub.delivery.audience import PartFilter
from hub.delivery.batches import Entry
from hub.delivery.cursor import Cursor, Pass, rewound, without_held
from hub.delivery.dispatch import Dispatcher, takes
from hub.delivery.feed import Feed
from hub.delivery.job_state import JobState
from hub.delivery.locking import DestinationLock
from hub.delivery.messages import Flushed, Opened
from hub.delivery.retries import call_with_retries
from hub.delivery.sender import Sender
from hub.discovery.plugin import TRACKER, Plugin
from hub.errors import StopError, describe
from hub.events import Offsets
from hub.journal import disk, uploads
from hub.journal.attempt import Outcome
from hub.journal.edits import read_edits
from hub.query.backlog import Backlog, backlog_of

POLL_SECONDS = (0.5, 1.1)
"""A range: couriers that woke together would take the trainer's core as well as the free ones."""
AWAITED_POLL_SECONDS = 0.2
"""While ``Run.flush`` waits for a backend that lags."""
CONFIRM_SECONDS = 1.0
"""The tracker is asked to confirm after each batch, and this often within a slow one."""


class Courier:
    """Does one job: takes the destination's lock, opens the backend's run, delivers and closes.

    It loads the job's tracker, unless it is given the ``plugin``.
    """

    def __init__(self, state: JobState, plugin: Plugin | None = None) -> None:
        self._plugin = plugin
        self._state = state
        self._job = state.job
        self._destination = state.job.destination()
        self._folder = self._destination.folder
        self._lock = DestinationLock(state)
        self._saved = self._destination.cursor()
        self._parts = PartFilter(self._folder, state.job.tracker, state.job.audience)
        self._catches_up = False
        """Whether the tracker confirms by offsets, so that a flush can wait for it."""

    def deliver(self) -> Backlog | None:
        """Deliver the whole run, and return what the backend lacks. Raises if it has to stop.

        Returns ``None`` if the job was left to the courier of a later attempt.
        """
        if not self._lock.acquire():
            return None
        try:
            self._saved = self._destination.cursor()
            if self._job.skip_held:
                self._saved = without_held(self._saved, self._folder.outcome().lost)
                self._saved = replace(self._saved, edits=read_edits(self._folder.path))
            if self._job.from_start:
                self._saved = rewound(self._saved)
            self._save()
            plugin = self._plugin or Plugin.load(TRACKER, self._job.tracker, self._job.target)
            backlog = self._backlog(self._folder.outcome())
            owed = self._parts.owes(self._saved, partial(takes, plugin))
            if self._state.ending and backlog.is_settled() and not owed:
                return backlog
            self._prepare(plugin)
            only_edits = self._state.ending and backlog.has_data and backlog.closed and not owed
            if self._job.inline or (only_edits and plugin.implements(edits.HOOK)):
                self._edits.send()
                backlog = backlog_of(self._destination)
            else:
                backlog = self._backlog(self._work(plugin))
            if self._edits.refusal:
                raise StopError(self._edits.refusal)
            return backlog
        except Exception as error:  # The plugin boundary: the caller reports it.
            self._save(problem=self._state.scrub(describe(error)))
            raise
        finally:
            self._lock.release()

    def _prepare(self, plugin: Plugin) -> None:
        state = self._state
        retrying = partial(
            call_with_retries,
            state,
            self._destination.log_path,
            lambda: self._save(problem=state.problem),
        )
        self._dispatcher = Dispatcher(plugin, self._folder, retrying, state.allow_upload)
        self._dispatcher.sends_back = self._job.sends_back
        self._dispatcher.shared = self._job.shared
        self._dispatcher.live_only = self._job.live_only
        self._dispatcher.untaken = self._job.untaken
        self._tracker_state = _copy(self._saved.state)
        self._edits = edits.EditSender(
            self._job.tracker,
            self._folder,
            lambda run: self._dispatcher.apply_edits(run, self._job.settings, self._tracker_state),
            lambda applied: self._save(edits=applied, problem=None),
        )

    def _work(self, plugin: Plugin) -> Outcome:
        state, self._takes_edits = self._state, plugin.implements(edits.HOOK)
        self._cursor = Cursor(self._saved, self._dispatcher.takes, disk.token(), self._parts.admits)
        self._feed = Feed(self._folder, self._cursor)
        self._sender = Sender(self._dispatcher, self._cursor, state, self._save_gaps)
        state.moved()
        self._lock.wait_for_folder()
        run = self._folder.info()
        link = self._dispatcher.open(run, self._job.settings, self._tracker_state)
        link = link and state.scrub(link)
        self._save(link=link, closed=None, state=self._state_to_save(), problem=None)
        state.starting = False
        state.report(Opened(link))

        self._feed.look(last=False)
        self._send(self._cursor.retry, self._feed.owed_entries())
        outcome = self._follow()
        self._dispatcher.close(outcome.status, outcome.time)
        # What only a rescued journal has is lost to the run's own folder, but not to the backend.
        lost = self._destination.folder.outcome().lost if self._dispatcher.rescue else outcome.lost
        excused = self._saved.excused + max(0, lost - outcome.lost)
        if not self._takes_edits:  # It was opened with them, and closing confirms that.
            self._saved = replace(self._saved, edits=run.edits)
        self._record(None, closed=(outcome.attempt, outcome.status), excused=excused)
        return outcome._replace(lost=max(lost, outcome.lost))

    def _follow(self) -> Outcome:
        """Deliver what comes, and answer flushes, until the run ends."""
        state, asked = self._state, 0
        awaited: Offsets | None = None
        while True:
            # Orders are read before the journal, so a reading holds all that came before them.
            ticket, ending = state.ticket, state.ending
            try:
                if self._lock.renew():
                    self._save()
                outcome = self._outcome() if ending else None
                self._catch_up(last=ending, asked=ticket > asked)
                if self._takes_edits:
                    self._edits.send(warn=not ending)
            except FileNotFoundError:  # The folder went while it was read.
                if ending:
                    raise
                state.sleep(0.2)
                continue
            if ticket > asked:
                asked, awaited = ticket, self._feed.end
            if awaited is not None and self._feed.has_passed(awaited):
                confirmed = self._cursor.is_confirmed(awaited)
                if confirmed or not self._catches_up:
                    lost = self._folder.outcome().lost
                    delivered = confirmed and Backlog.of(self._saved, awaited, lost=lost).delivered
                    state.report(Flushed(ticket, delivered))
                    awaited = None
            if outcome:
                return outcome
            state.moved()
            state.sleep(AWAITED_POLL_SECONDS if awaited else random.uniform(*POLL_SECONDS))

    def _outcome(self) -> Outcome:
        state, finish = self._state, self._state.finish
        if finish and finish.rescue:
            self._folder = self._dispatcher.rescue = self._job.view_of(finish.rescue)
            self._feed = Feed(self._folder, self._cursor)
        for each in self._folder.attempts():
            died_here = state.orphaned and not finish and each.id == self._job.attempt
            if died_here or each.died_with_last_words():
                each.record_death()
        outcome = self._saved.known(self._folder.outcome())
        if finish and outcome.attempt == self._job.attempt and not outcome.recorded:
            return outcome._replace(status=finish.status)
        return outcome

    def _catch_up(self, *, last: bool, asked: bool) -> None:
        """Deliver what is new. Unless ``last`` or ``asked``, long quiet segments may wait."""
        self._feed.look(last=last, thorough=asked)
        self._state.left = self._feed.left()
        if self._state.left:
            self._send(self._cursor.forward, self._feed.new_entries())
        elif not self._cursor.is_confirmed():
            self._confirm()
        elif self._job.live_only and not last:  # Its clock, to notice that nothing is logged.
            self._dispatcher.flush()

    def _send(self, pass_: Pass, entries: Iterable[Entry]) -> None:
        due = time.monotonic() + CONFIRM_SECONDS
        for batch_is_over in self._sender.send(pass_, entries):
            if batch_is_over or time.monotonic() > due:
                self._confirm()
                due = time.monotonic() + CONFIRM_SECONDS

    def _confirm(self) -> None:
        self._state.left = self._feed.left()
        stored = self._dispatcher.flush()
        lags = isinstance(stored, Mapping)
        self._catches_up = lags and bool(stored)  # `{}` is from one that can tell only at the end.
        self._record(stored if lags else None)
        if self._state.orphaned and self._job.attempt is None:
            raise StopError("the sync was interrupted")

    def _record(self, stored: Mapping[str, int] | None, **changes: Any) -> None:
        self._cursor.confirm(stored)
        if (moved := self._cursor.update(self._saved)) != self._saved or changes:
            self._state.has_delivered |= moved.offsets != self._saved.offsets
            self._saved = moved
            self._save(state=self._state_to_save(), problem=None, **changes)
            if not self._job.live_only:
                uploads.delete_delivered(self._folder)

    def _save_gaps(self) -> None:
        self._saved = self._cursor.update(self._saved)
        self._save()

    def _save(self, **changes: Any) -> None:
        self._saved = replace(self._saved, **changes)
        try:
            self._destination.save_cursor(self._saved)
        except OSError as error:
            # Not a warning: on a full disk the trainer has given that already.
            print(f"Cannot save the cursor: {error}. A sync may repeat data.")

    def _state_to_save(self) -> dict[str, Any]:
        """To a tracker it is a cache that can be lost. Masked, it would be a wrong one."""
        secret = self._state.scrub.finds_secret(msgspec.json.encode(self._tracker_state).decode())
        return {} if secret else _copy(self._tracker_state)

    def _backlog(self, outcome: Outcome) -> Backlog:
        lacks_edits = self._destination.lacks_edits(self._saved)
        return Backlog.of(self._saved, self._folder.sizes(), outcome, lacks_edits=lacks_edits)


def _copy(state: dict[str, Any]) -> dict[str, Any]:
    """A snapshot: the saved state must go with the saved offsets, not with what came after."""
    return msgspec.json.decode(msgspec.json.encode(state), type=dict[str, Any])
