"""Follows a journal and delivers it along one route. Live delivery and sync are both this."""

import contextlib
import os
import random
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import msgspec

from hub import notices
from hub.delivery.aside import Aside
from hub.delivery.dispatch import Dispatcher, MissingFileError
from hub.delivery.messages import Flushed, Opened
from hub.delivery.retries import insist
from hub.delivery.shift import Shift
from hub.discovery.plugin import Plugin
from hub.errors import StopError, describe
from hub.events import Artifact, Event, Metrics, Offsets, Params, Start, Status
from hub.journal import disk, files, uploads
from hub.journal.codec import Damaged
from hub.journal.folder import RunFolder
from hub.journal.routes import Cursor, Route, covers, kind_of

POLL_SECONDS = (0.5, 1.1)
"""A range: couriers that woke together would take the trainer's core as well as the free ones."""
AWAITED_POLL_SECONDS = 0.2
"""While ``Run.flush`` waits for a backend that lags."""
BATCH_POINTS = 1_000
FAILURES_OF_A_KIND = 3
"""After so many in a row, the rest of that kind is set aside untried."""


class Courier:
    def __init__(self, shift: Shift) -> None:
        self._shift = shift
        self._job = shift.job
        self._folder = RunFolder(Path(os.fsdecode(shift.job.folder)))
        self._route = Route(self._folder, shift.job.route)
        self._once = notices.Once()

    def deliver(self) -> None:
        """Return once the backend has the whole run. Raises if delivery has to stop."""
        lock = filelock.FileLock(self._route.lock_path, mode=disk.FILE_MODE)
        if not self._acquire(lock):
            return
        try:
            self._cursor = self._route.cursor()
            if self._job.from_start:
                self._save(**msgspec.structs.asdict(Cursor(held=self._cursor.held)))
            if not (self._shift.ending and self._route.is_settled()):
                self._work()
        except Exception as error:  # The plugin boundary: the caller reports it.
            self._save(problem=self._shift.scrub(describe(error)))
            raise
        finally:
            lock.release()

    def _acquire(self, lock: filelock.BaseFileLock) -> bool:
        """Wait for the route's lock. Returns false if its holder is doing this job already."""
        sizes: Offsets = {}
        behind = None
        while True:
            with contextlib.suppress(filelock.Timeout):
                lock.acquire(blocking=False)
                return True
            if self._shift.ending:
                attempt, status, _ = self._folder.outcome()
                if status == "running" and attempt != self._job.attempt:
                    return False
                # The holder's progress counts only towards what there was to deliver by now.
                sizes = sizes or self._folder.sizes()
                if behind != (behind := self._route.cursor().behind(sizes)):
                    self._shift.moved()
            self._shift.sleep(0.2)

    def _work(self) -> None:
        shift, job = self._shift, self._job
        self._passed = dict(self._cursor.offsets)  # How far reading has got.
        self._state = _copy(self._cursor.state)
        plugin = Plugin.load("tracker", job.tracker, job.target)
        retrying = partial(
            insist, shift, self._route.log_path, lambda: self._save(problem=shift.problem)
        )
        self._dispatcher = Dispatcher(plugin, self._folder, notices.warn, notices.say, retrying)
        self._aside = Aside(self._folder, [] if job.skip_held else self._cursor.held)
        self._failures: Counter[str] = Counter()
        self._refused: dict[str, str] = {}
        self._catches_up = False
        self._rejected_before = self._cursor.rejected
        shift.moved()
        link = self._dispatcher.open(self._folder.info(), job.settings, self._state)
        link = link and shift.scrub(link)
        self._save(link=link, closed=None, state=_copy(self._state), problem=None)
        shift.report(Opened(link))
        # Under another segment's name, lest a tracker that goes by offsets take them for repeats.
        late = f"+{disk.token()}"
        for event, start in self._aside.earlier_events():
            if self._dispatcher.wants(event):
                self._send(event, start, event.segment + late)

        attempt, status, time = self._follow()
        self._dispatcher.close(status, time)
        self._aside.forget_earlier()
        self._advance(self._passed, closed=(attempt, status))

    def _follow(self) -> tuple[str, Status, float]:
        """Deliver what comes, and answer flushes, until the run ends. Returns its outcome."""
        shift, asked = self._shift, 0
        awaited: Offsets | None = None
        while True:
            # Orders are read before the journal, so a drain holds all that came before them.
            ticket, outcome = shift.ticket, self._outcome() if shift.ending else None
            self._drain()
            if ticket > asked:
                asked, awaited = ticket, dict(self._passed)
            if awaited is not None:
                whole = covers(self._cursor.offsets, awaited)
                if whole or not self._catches_up:
                    shift.report(Flushed(ticket, whole and not self._cursor.held))
                    awaited = None
            if outcome:
                return outcome
            shift.moved()
            shift.sleep(AWAITED_POLL_SECONDS if awaited else random.uniform(*POLL_SECONDS))

    def _outcome(self) -> tuple[str, Status, float]:
        if self._shift.orphaned:
            for each in self._folder.attempts():
                if each.id == self._job.attempt and self._shift.status is None:
                    each.record_death()
        attempt, status, time = self._folder.outcome()
        told = self._shift.status if attempt == self._job.attempt else None
        return attempt, told or status, time

    def _drain(self) -> None:
        """Deliver all that the journal holds now, in order."""
        sizes = self._folder.sizes()
        self._shift.left = self._cursor.behind(sizes)
        if covers(self._cursor.offsets, sizes):
            return
        batch: list[Metrics] = []
        points = 0
        for event, abandoned in self._folder.events(dict(self._passed)):
            wanted = not abandoned and self._wants(event)
            row = event if wanted and type(event) is Metrics else None
            if batch and wanted and (row is None or points + len(row.values) > BATCH_POINTS):
                self._dispatcher.send_metrics(batch)
                self._confirm(sizes)
                batch, points = [], 0
            start, self._passed[event.segment] = self._passed.get(event.segment, 0), event.offset
            if row is not None:
                batch.append(row)
                points += len(row.values)
            elif wanted:
                self._send(event, start, event.segment)
                self._confirm(sizes)
        if batch:
            self._dispatcher.send_metrics(batch)
        if not covers(self._cursor.offsets, self._passed):
            self._confirm(sizes)

    def _wants(self, event: Event) -> bool:
        if isinstance(event, Damaged):
            self._once(
                "damaged",
                f"{self._job.tracker} passed over a damaged line, which ends at byte"
                f" {event.offset} of {event.segment}.",
            )
        # On a replay from the start, what was set aside has had its turn already.
        return self._dispatcher.wants(event) and not self._aside.is_earlier(event)

    def _send(self, event: Event, start: int, segment: str) -> None:
        """Hand over an event that is no row of metrics, or set it aside."""
        kind = kind_of(event)
        reason = self._refused.get(kind) or self._forbidden(event)
        if reason is None:
            self._shift.allow_upload(event.size if isinstance(event, Artifact) else 0)
            try:
                self._dispatcher.send(msgspec.structs.replace(event, segment=segment))
            except StopError as error:
                if isinstance(event, Params | Start):
                    raise
                # Often only the store for files is broken. If all is, the next metrics will tell.
                reason = self._shift.scrub(describe(error)).rstrip(".")
                self._failures[kind] += not isinstance(error, MissingFileError)
                if self._failures[kind] == FAILURES_OF_A_KIND:
                    self._refused[kind] = reason
                self._shift.moved()
                self._shift.trouble(None)
                self._once(kind, f"{self._job.tracker} has set {kind} data aside: {reason}.")
        if reason is None:
            self._aside.delivered(event)
            self._failures[kind] = 0
        else:
            self._aside.add(event, start, reason)

    def _forbidden(self, event: Event) -> str | None:
        """Only this very training, or the user's word, vouches for a path in a journal."""
        if not (isinstance(event, Artifact) and files.is_outside(event)):
            return None
        ours = self._job.attempt and event.segment.startswith(self._job.attempt)
        if ours or self._job.outside_files:
            return None
        return f"{event.path} lies outside the run's folder, and needs --outside-files"

    def _confirm(self, sizes: Offsets) -> None:
        holds = self._dispatcher.flush()
        lags = isinstance(holds, Mapping)
        self._catches_up = lags and bool(holds)  # `{}` is from one that can tell only at the end.
        if lags and not covers(self._cursor.offsets | dict(holds), self._dispatcher.handed):
            self._advance({name: min(at, self._passed.get(name, 0)) for name, at in holds.items()})
        else:
            self._aside.forget_earlier()
            self._advance(self._passed)
        self._shift.left = sum(max(0, n - self._passed.get(name, 0)) for name, n in sizes.items())
        if self._shift.orphaned and self._job.attempt is None:
            raise StopError("the sync was interrupted")

    def _advance(self, confirmed: Offsets, **changes: Any) -> None:
        offsets = self._cursor.offsets
        ahead = {name: at for name, at in confirmed.items() if at > offsets.get(name, 0)}
        if ahead or changes:
            self._save(
                offsets=offsets | ahead,
                held=self._aside.behind(offsets | ahead),
                state=_copy(self._state),
                rejected=self._rejected_before + self._dispatcher.rejected,
                problem=None,
                **changes,
            )
            uploads.delete_delivered(self._folder)

    def _save(self, **changes: Any) -> None:
        self._cursor = msgspec.structs.replace(self._cursor, **changes)
        try:
            self._route.save_cursor(self._cursor)
        except OSError as error:
            # Not a warning: on a full disk the trainer has given that already.
            print(f"Cannot save the cursor: {error}. A sync may repeat data.")


def _copy(state: dict[str, Any]) -> dict[str, Any]:
    """A snapshot: the saved state must go with the saved offsets, not with what came after."""
    return msgspec.json.decode(msgspec.json.encode(state), type=dict[str, Any])
