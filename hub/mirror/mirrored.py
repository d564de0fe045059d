"""``MirroredRun``, and which hub run it logs to.

It chooses at its first data rather than at its start. Scripts start an SDK's run and then make a
trainer or call ``hub.init``, and those know better which run this is: a checkpoint's, or a trial's.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from hub import limits, notices
from hub.capture.config import to_params
from hub.capture.secrets import mask_text
from hub.capture.values import to_label, to_names, to_notes
from hub.delivery.guests import deliver_late
from hub.discovery.own_calls import own_calls
from hub.errors import HubError, describe
from hub.events import RunInfo, Status
from hub.journal.folder import RunFolder
from hub.mirror import opening, target
from hub.mirror.description import Description
from hub.mirror.recorder import MirrorRecorder, Shortcut
from hub.mirror.target import Target
from hub.run import Run
from hub.run.recorder import Recorder
from hub.run.status import Errors
from hub.settings import env_text, load_settings
from hub.start import registry
from hub.start.plan import RunPlan
from hub.start.registry import Holder, Opened


class ProcessEndsError(Exception):
    """A daemon thread logs after the last exit hook. Without hub, it would be gone by now."""


class MirroredRun:
    """A run of a tracker's SDK, as hub follows it. ``Mirror.start`` makes it."""

    def __init__(
        self, about: Description, parent: "MirroredRun | None", prefix: str, run: RunInfo | None
    ) -> None:
        self._about, self._prefix, self._on_demand = about, prefix, run is not None
        self._errors, self._pid = Errors(), os.getpid()
        self._params: dict[str, Any] = {}
        self._opened: Opened | None = None
        self._own: Recorder | None = None
        self._view: Run | None = None
        self._failure: HubError | None = None
        self._began = time.time()
        self._released: Status | None = None
        self._parent = parent.run.id if parent else None
        with _waiting.lock:
            if run is not None:
                self._join(next(o for o in registry.open_runs() if o.run.id == run.id))
            elif parent:  # Now, or a trainer within it would borrow the parent's.
                self._bind()
            elif (latest := _latest_run(about)) and latest.holder is not Holder.NOBODY:
                self._join(latest)
            else:
                _waiting.add(self)
            _waiting.tell_of_sharing(self)
        opening.tell_other_ranks()

    @property
    def run(self) -> Run:
        """The hub run to log media and artifacts to, as they come. Do not keep or finish it."""
        if self._view is None or (self._own is not None and self._own.ended):
            with _waiting.lock:
                self._bind()
        assert self._view is not None
        return self._view

    @property
    def trainer_step(self) -> int | None:
        """The step that was last logged to the hub run itself, as by a trainer's adapter."""
        own = self._own
        return own.step if own and not own.ended else None

    def log(self, values: Mapping[str, Any], step: int | None, time: float | None = None) -> None:
        """As ``Run.log``, with the script's own ``time`` if it gave one. No step means the last."""
        run = self.run
        if time is not None and isinstance(recorder := run._recorder, MirrorRecorder):
            with recorder.writer.lock:
                recorder.time = time if 0 < time < limits.TIME else None
                try:
                    run.log(values, step)
                finally:
                    recorder.time = None
        else:
            run.log(values, step)

    def log_floats(self, values: dict[str, float], step: int, time: float) -> None:
        """As ``log``, but faster, for a flat row of ``float`` values. It keeps the dict."""
        view: Any = self._view
        if not (
            values
            and view is not None
            and view._values.unchanged.issuperset(values)
            and type(view._recorder) is MirrorRecorder
            and view._recorder.log_alone(values, step, time)
        ):
            self.log(values, step, time)

    def _shortcut(self, key: str) -> Shortcut | None:
        """What takes more values of a key that has been logged, if it needs no more checks."""
        if (view := self._view) is None or key not in view._values.unchanged:
            return None
        return view._recorder.log_alone if isinstance(view._recorder, MirrorRecorder) else None

    def log_params(self, mapping: object) -> None:
        """As ``Run.log_params``. Params alone open no hub run before this one ends."""
        if self._view is None:
            self._params |= to_params(mapping, notices.Once())
        else:
            self.run.log_params(mapping)

    def describe(
        self, *, name: str | None = None, tags: Iterable[str] = (), notes: str | None = None
    ) -> None:
        """The script has named its run, tagged it or written notes."""
        about, opened = self._about, self._opened
        about.name, about.notes = name or about.name, notes or about.notes
        about.tags = [*about.tags, *tags]
        if opened and opened.mirrored and opened.session.delivery:
            header = (folder := RunFolder(opened.run.dir)).header
            header = replace(
                header,
                name=to_label(name) if name and not env_text("HUB_RUN_NAME") else header.name,
                tags=to_names([*header.tags, *about.tags], "tags"),
                notes=to_notes(notes) if notes else header.notes,
            )
            folder.create(header, resume=True)

    def reads(self, tracker: str) -> None:
        """From now on, the SDK takes in that tracker's data by itself."""
        self._about.reads = (*self._about.reads, tracker)
        if self._opened:
            Target.of(self._opened).link(self._about)

    def release(self, status: Status) -> None:
        """The SDK's run has ended with ``status``, and gets data all the same.

        A hub run that is opened for it stays open for more, but no trainer borrows it.
        """
        self._released = status
        if (opened := self._opened) and opened.mirrored and opened.run.id == self._about.id:
            opened.holder, opened.session.default_status = Holder.NOBODY, status

    def finish(self, status: Status | None = None) -> None:
        """The script ends its run. Call this before the SDK does, which hub may still need.

        Without ``status``, an exception that is under way decides.
        """
        self._log_the_rest()
        with _waiting.lock:
            _waiting.discard(self)
            _waiting.unshared.pop(self, None)
            failed = (status or self._errors.status()) not in (None, "finished")
            unbound = self._view is None and not self._failure
            if unbound and (self._params or failed or self._workers_opened_it()):
                self._bind()
        if (opened := self._opened) and opened.session.is_open:
            joined = Target.of(opened)
            (joined.leave_native if self._on_demand else joined.leave)(self._about, status)

    def _is_shared(self) -> bool:
        """Whether hub is likely to add to the SDK's run what the script logs elsewhere."""
        if opened := self._opened or _latest_run(self._about):
            return Target.of(opened).has_more_for(self._about)
        return any(self._about.lacks(run._about) for run in _waiting.runs())

    def _workers_opened_it(self) -> bool:
        """If only they have logged, the run would otherwise end as the last of them did."""
        if self._about.id is None:
            return False
        folder = RunFolder.of(load_settings().root(), self._about.id)
        return folder.exists() and folder.header.created >= self._began

    def _log_the_rest(self) -> None:
        _call_back(self._about.before_end)

    def _bind(self) -> None:
        if self._failure:  # Trying again would cost every call of the script as much.
            raise self._failure.with_traceback(None)
        if self._view is not None and not (self._own is not None and self._own.ended):
            return  # Another thread was faster.
        if _waiting.is_over and threading.current_thread().daemon:
            raise ProcessEndsError
        if self._opened in _waiting.ended_at_exit:
            return
        _waiting.discard(self)
        if not self._parent and (latest := _latest_run(self._about)):
            self._join(latest)
            return
        if self._pid != os.getpid():  # The process that started it will want its id.
            self._about.id = None
        users = registry.users_run()
        parent = self._parent or (users.run.id if users and not users.mirrored else None)
        _waiting.next = self
        try:
            opening.open_for(self._about, parent).session.errors = self._errors
        except HubError as error:
            self._failure = error
            raise
        finally:
            _waiting.next = None

    def _join(self, opened: Opened) -> None:
        self._view = Target.of(opened).join(self._about, self._prefix, self._began)
        self._opened, self._own = opened, opened.session.recorder
        if self._about.before_end:  # First, since events that wait for a twin are written then.
            opened.session.before_end.insert(0, self._log_the_rest)
        if self._released:
            self.release(self._released)
        params, self._params = self._params, {}
        self._view.log_params(params)


def _latest_run(about: Description) -> Opened | None:
    """The hub run that was opened last, if it takes this one."""
    if not (runs := registry.open_runs()):
        return None
    latest = runs[-1]
    # After a training, a run in another project is the next one's, and no evaluation of this.
    if latest.holder is Holder.NOBODY and about.project not in (None, latest.run.info.project):
        return None
    return latest if Target.of(latest).takes(about) else None


class _Waiting:
    """The SDKs' runs that have no hub run yet. They join the next that this process opens."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.next: MirroredRun | None = None
        """The one that is opening a run for itself."""
        self.ended_at_exit: list[Opened] = []
        """What later exit hooks and daemon threads log goes to these, and opens no other run."""
        self.is_over = False
        self.unshared: dict[MirroredRun, None] = {}
        """Those, waiting or not, whose ``on_sharing`` is yet to be called."""
        self._runs: dict[MirroredRun, None] = {}

    def add(self, run: MirroredRun) -> None:
        self._runs[run] = None
        registry.hook_exit(first=True)

    def discard(self, run: MirroredRun) -> None:
        self._runs.pop(run, None)

    def runs(self) -> list[MirroredRun]:
        return list(self._runs)

    def tell_of_sharing(self, new: MirroredRun | None = None) -> None:
        """After a run has started, in an SDK or in hub."""
        if new and new._about.on_sharing:
            self.unshared[new] = None
        for run in [run for run in self.unshared if run._is_shared()]:
            del self.unshared[run]
            _call_back(run._about.on_sharing)

    def forked(self) -> None:
        self.unshared = {}
        self.lock, self._runs, self.ended_at_exit = threading.RLock(), {}, []
        target.late.clear()

    def planning(self, plan: RunPlan, holder: Holder) -> None:
        """A trainer's run, or that of an SDK without names, is called what the script has said."""
        if plan.resume:
            return
        default = self.next._about.default_name if self.next and plan.mirrored else None
        for about in (r._about for r in self._runs) if default or holder is Holder.ADAPTER else ():
            plan.project, plan.name = plan.project or about.project, plan.name or about.name
            if default:
                plan.group, plan.tags = plan.group or about.group, plan.tags or about.tags
        plan.name = plan.name or default

    def opened(self, opened: Opened) -> None:
        with self.lock, own_calls:
            if first := self.next:
                opened.pointed.add(first._about.tracker)
                first._join(opened)
            for run in self.runs():
                if Target.of(opened).takes(run._about):
                    self.discard(run)
                    _contain(run._join, opened)
            self.tell_of_sharing()

    def exiting(self, *, last: bool) -> None:
        with self.lock:  # A run that another thread is opening must be there to be ended.
            self.is_over = last
        with own_calls:
            for run in self.runs():
                _contain(run.finish)
        self.ended_at_exit += registry.open_runs()
        while last and target.late:
            session = target.late.pop()
            if recorder := session.recorder:
                recorder.late_is_delivered = False
                deliver_late(recorder.writer.folder, recorder.writer.attempt, session.timeout)


def _call_back(function: Callable[[], object] | None) -> None:
    if function:
        try:
            with own_calls:
                function()
        except Exception as error:  # The plugin boundary.
            notices.warn(f"hub could not follow an SDK's run: {mask_text(describe(error))}")


def _contain(call: Any, *arguments: object) -> None:
    try:
        call(*arguments)
    except (HubError, OSError) as error:
        notices.warn(f"hub could not follow an SDK's run: {describe(error)}")


_waiting = _Waiting()
registry.observers.append(_waiting)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_waiting.forked)
