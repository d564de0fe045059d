"""The hub run that mirrored runs log to."""

import weakref
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from hub.capture.secrets import mask_text
from hub.capture.values import to_label
from hub.events import Status
from hub.journal.folder import RunFolder
from hub.journal.keeper import keeper
from hub.mirror.description import Description
from hub.mirror.intake import Intake
from hub.mirror.recorder import MirrorRecorder
from hub.run import Run
from hub.run.session import Session
from hub.settings import env_text
from hub.start.registry import Holder, Opened
from hub.start.trackers import point_tracker

SETTLE_SECONDS = 2.0
"""After the first row, how long a second SDK has to start before the couriers do."""

imported: set[str] = set()
"""The trackers whose SDK the script has imported, and so may yet start a run in."""
late: set[Session] = set()
"""Those that got a mirrored event after their end. The last exit hook delivers it."""


class Target:
    """One open run, and the SDKs' runs that have joined it."""

    def __init__(self, opened: Opened) -> None:
        self._opened = weakref.ref(opened)
        self._joined: list[Description] = []
        self._open: set[Description] = set()
        self.asked_for: set[str] = set()
        """The trackers that a trainer has named. Later trainings add no further folders."""
        self._placed: set[str] = set()
        """The trackers of which it is known where they are to get the run."""
        if opened.mirrored and (delivery := opened.session.delivery):
            delivery.expected = partial(imported.difference, self._placed)
        recorder = opened.session.recorder
        self._intake = intake = (
            Intake(recorder, partial(late.add, opened.session)) if recorder else None
        )
        if intake and recorder:
            keeper.keep(intake)
            opened.session.before_end.append(intake.flush)
            if not opened.mirrored:
                intake.expect_twins()
            recorder.inline = [intake, *recorder.inline]

    @classmethod
    def of(cls, opened: Opened) -> "Target":
        return _targets.get(opened) or _targets.setdefault(opened, cls(opened))

    @property
    def opened(self) -> Opened:
        opened = self._opened()
        assert opened is not None
        return opened

    def takes(self, new: Description) -> bool:
        """A second run of one SDK is another training, unless the two belong together."""
        same = [each for each in self._joined if each.tracker == new.tracker]
        return not same or new.shares or any(each.id and each.id == new.id for each in same)

    def is_only_for(self, tracker: str) -> bool:
        """Whether the run was opened for this tracker's SDK, and no other has joined it."""
        return self.opened.mirrored and all(each.tracker == tracker for each in self._joined)

    def has_more_for(self, about: Description) -> bool:
        """Whether the SDK's tracker is one of the run's, and the run has a source that it lacks."""
        opened = self.opened
        has_other = not opened.mirrored or any(map(about.lacks, self._joined))
        return has_other and about.tracker in opened.run.trackers

    def join(self, new: Description, prefix: str, began: float) -> Run:
        """Returns the run as that SDK's mirror is to log to it."""
        opened, intake = self.opened, self._intake
        session = opened.session
        first = all(each.tracker != new.tracker for each in self._joined)
        self._joined.append(new)
        self._open.add(new)
        self._placed.add(new.tracker)
        self._tell_inline(new.tracker)
        if intake is None or session.recorder is None:
            return opened.run
        if len({each.tracker for each in self._joined}) > 1:
            intake.expect_twins()
        self.link(new)
        if new.store is not None and session.delivery:
            self._note_origin(new.tracker, new.store, [began] * first)
            if first and opened.mirrored:
                point_tracker(opened, new.tracker, new.options, shared=True)
                opened.pointed.add(new.tracker)
            chosen = session.selection.chosen
            intake.twins.apart = {each.name for each in chosen if each.prepared.shared}
        recorder = MirrorRecorder(session.recorder, intake, new.tracker, self._settle)
        return Run(session.through(recorder, prefix))

    def offer_name(self, name: str | None) -> None:
        """A trainer's name for the run wins over one that hub has made up."""
        named = env_text("HUB_RUN_NAME") or any(each.name for each in self._joined)
        if name and not named and self.opened.session.delivery:
            folder = RunFolder(self.opened.run.dir)
            folder.create(replace(folder.header, name=to_label(name)), resume=True)

    def ask_for(self, trackers: Iterable[str]) -> None:
        """A trainer reports to these, so their couriers need not wait for a run of the script's."""
        self.asked_for.update(trackers)
        self._placed |= self.asked_for
        self._settle()

    def link(self, reader: Description) -> None:
        if intake := self._intake:
            for other in reader.reads:
                intake.link(reader.tracker, other)

    def leave(self, gone: Description, status: Status | None) -> None:
        """The SDK's run has ended. A run that only SDKs have kept open ends with the last."""
        opened = self.opened
        self._open.discard(gone)
        if self._intake:
            self._intake.flush()
        self._tell_inline(gone.tracker)
        if opened.mirrored and status in ("failed", "killed"):
            opened.session.default_status = status
        if opened.mirrored and not self._open:
            opened.run.finish(status and opened.session.default_status)

    def leave_native(self, gone: Description, status: Status | None) -> None:
        """The script ends a native run that hub opened for it."""
        opened = self.opened
        self.leave(gone, status)
        if opened.natives.get(gone.tracker) is None:  # hub is ending it.
            return
        opened.natives[gone.tracker] = None
        if opened.holder is Holder.ADAPTER and status in ("failed", "killed"):
            opened.session.given_up = status
        if opened.holder is Holder.NOBODY:
            opened.run.finish(None if status == "finished" else status)
        elif opened.session.delivery:
            opened.session.delivery.move_out(gone.tracker)

    def _tell_inline(self, tracker: str) -> None:
        delivery = self.opened.session.delivery
        for inline in delivery.inline if delivery else ():
            if inline.name == tracker and inline.shared:
                inline.script_has_left = all(each.tracker != tracker for each in self._open)

    def _settle(self) -> None:
        opened = self._opened()
        if opened and opened.mirrored and opened.session.delivery:
            opened.session.delivery.end_delay_in(SETTLE_SECONDS)

    def _note_origin(self, tracker: str, store: str, began: list[float]) -> None:
        """So that no sync sends the run back to where it came from, and no import doubles it."""
        folder = RunFolder(self.opened.run.dir)
        old = folder.header
        stores = list(dict.fromkeys([*old.origins.get(tracker, ()), mask_text(store)]))
        new = replace(old, origins=old.origins | {tracker: stores}, followed=old.followed + began)
        if new != old:
            folder.create(new, resume=True)


_targets: weakref.WeakKeyDictionary[Opened, Target] = weakref.WeakKeyDictionary()
