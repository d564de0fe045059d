"""``hub.init``: everything that can be refused is checked before anything is written."""

import contextlib
import os
import threading
import time
from collections.abc import Iterable
from functools import partial
from typing import Any

from hub import limits, notices
from hub.callbacks.selection import select_callbacks
from hub.capture.config import to_params
from hub.capture.parts import CaptureArgument, recorded_parts, with_known_names
from hub.delivery.live import LiveDelivery
from hub.discovery.broadcast import tell_plugins
from hub.discovery.plugin import FRAMEWORK, Plugin
from hub.discovery.selection import Options, select_trackers, tracker_names
from hub.errors import JournalError, RunExistsError, UsageError
from hub.events import Params, Start
from hub.journal.attempt_writer import AttemptWriter
from hub.journal.folder import RunFolder
from hub.journal.keeper import keeper
from hub.journal.rank_writer import RankWriter
from hub.run import Run
from hub.run.recorder import Recorder
from hub.run.session import Session
from hub.settings import UNTRACKED, load_settings
from hub.start import registry
from hub.start.meeting import Host, Meeting
from hub.start.plan import RunPlan, claim_run_id, header_for, identity, masked, start_event
from hub.start.rank import job_key, job_rank, leads_node
from hub.start.registry import Holder, Opened

_RANK_MODES = ("merge", "all", "first")
_say_once = notices.Once(notices.say)


def init(
    project: str | None = None,
    *,
    name: str | None = None,
    id: str | None = None,
    resume: bool = False,
    from_step: int | None = None,
    config: object = None,
    tags: Iterable[str] | None = None,
    notes: str | None = None,
    group: str | None = None,
    parent: Run | str | None = None,
    report_to: Any = "all",
    options: Options | None = None,
    callbacks: Any = None,
    dir: str | os.PathLike[str] | None = None,
    rank: int | None = None,
    ranks: str | None = None,
    capture: CaptureArgument = None,
    finish_timeout: float | None = None,
) -> Run:
    """Start a run, or with ``resume=True`` another attempt of the run ``id``.

    Args:
        project: Groups runs; MLflow calls it the experiment. Default: ``HUB_PROJECT``.
        name: For people. Default: the id.
        id: Default: ``HUB_RUN_ID`` for the process's first run, else a new one.
        resume: Go on with the run ``id`` if it exists, here or in a backend.
        from_step: Earlier attempts' rows after this step were abandoned.
        config: A mapping, dataclass, ``Namespace``, or object with ``to_dict`` or ``model_dump``.
        tags: Labels for the run.
        notes: A description of the run.
        group: Shared by runs that belong together, such as the trials of a search.
        parent: The run, or the id of the run, that this one nests under.
        report_to: ``"all"`` that are ready, ``"none"``, or names and tracker objects.
        options: For each tracker, its options: ``{"name": {"key": value}}``.
        callbacks: Names or objects with trainer hooks, for a trainer that borrows this run.
        dir: The folder of run folders. Default: ``HUB_DIR``, else ``./hub_runs``.
        rank: In a distributed job. Default: what ``torch.distributed`` or the launcher says.
        ranks: ``"merge"`` adds the keys that only other ranks log to rank 0's, ``"all"`` keeps
            every rank's under ``rank_N/``, and ``"first"`` records rank 0 alone.
        capture: What the run records by itself, and who gets it: ``False``, or a mapping such as
            ``{"diff": True, "git": False, "console": ["mlflow"]}``. Default: ``HUB_CAPTURE``.
        finish_timeout: Seconds that ``finish`` waits without progress. Default: 30.
    """
    # Every argument is a field of the plan.
    return start(RunPlan(**locals()), Holder.USER).run


def start(plan: RunPlan, holder: Holder) -> Opened:
    """``init``, for hub's own callers too."""
    for observer in registry.observers:
        observer.planning(plan, holder)
    opened = _start(plan, holder)
    opened.mirrored = plan.mirrored
    for observer in registry.observers:
        observer.opened(opened)
    return opened


def _start(plan: RunPlan, holder: Holder) -> Opened:
    settings = load_settings()
    timeout = settings.finish_timeout if plan.finish_timeout is None else plan.finish_timeout
    if not isinstance(timeout, int | float) or not timeout >= 0:
        raise UsageError(f"finish_timeout must be a number of seconds, not {timeout!r}.")
    callbacks = select_callbacks(plan.callbacks, settings)
    id, resume = identity(plan)
    folder = RunFolder.of(settings.root(plan.dir), id)
    event = start_event(plan, settings, resume=resume)
    parts = recorded_parts(event.capture)

    if (mode := str(plan.ranks or settings.ranks).lower()) not in _RANK_MODES:
        raise UsageError(f"ranks is {mode!r}. Use {', '.join(map(repr, _RANK_MODES))}.")
    if isinstance(plan.rank, str):
        raise UsageError(f"rank is the text {plan.rank!r}. Pass a number, or leave it out.")
    rank = job_rank() if plan.rank is None else max(0, plan.rank)
    root, timeout = folder.path.parent, min(timeout, limits.TIMEOUT)
    meeting = Meeting(root) if plan.meeting is None else Meeting(root, plan.meeting)
    prefix = f"rank_{rank}" if mode == "all" and rank is not None else ""
    if rank:
        header = header_for(plan, id, None, settings)
        find, step = partial(meeting.find, job_key()), event.from_step
        if resume and step is None:  # Rank 0 may have begun the new attempt already.
            step = folder.last_step(besides=found[1] if (found := find()) else None)
        session = Session(
            header.to_info(folder.path, event, resumed=resume),
            Recorder(RankWriter(meeting.root, header, masked(event), rank, find), step),
            rank=rank,
            records=mode != "first",
            prefix=prefix,
            timeout=timeout,
        )
        session.record_by_itself(
            parts & ({"traceback", "system"} if leads_node(rank) else {"traceback"})
        )
        return _register(session, holder, callbacks)

    earlier = folder.header if folder.exists() else None
    # On a file system that ignores case, another id may have the same folder.
    if earlier and (not resume or earlier.id != id):
        raise folder.exists_error(earlier.id)
    params = None if plan.config is None else to_params(plan.config, notices.Once())
    if earlier and (guest := _join_if_live(folder, event)):
        opened = _register(guest, holder, callbacks)
        if guest.recorder and plan.meeting:  # Spawned workers train in their parent's run.
            Host(meeting, guest.recorder.writer, in_job=rank is not None).tend()
            guest.record_by_itself(parts & recorded_parts(guest.info.start.capture) & {"console"})
        opened.run.log_params(params or {})
        return opened
    header = header_for(plan, id, earlier, settings)
    info = header.to_info(folder.path, event, resumed=resume)
    selection = select_trackers(
        plan.report_to, plan.options, info, settings, strict=plan.strict, projects=plan.projects
    )
    if plan.mirrored:
        selection.share(plan.options or ())
    event.capture = with_known_names(event.capture, tracker_names(settings, selection.chosen))

    for each in registry.open_runs():
        if each.run.dir == folder.path:  # A notebook cell, run again.
            each.finish()
    other = registry.current_run() if holder is Holder.USER and not plan.mirrored else None
    if other and other.id != header.parent:
        _say_once("open", f"The run {other.id} is still open too. `with` or finish() ends a run.")
    folder.create(header, resume=resume)
    step = folder.last_step() if event.from_step is None else event.from_step
    recorder = Recorder(AttemptWriter.begin(folder, masked(event)), None if plan.mirrored else step)
    # An inline tracker has the run at once, so a provisional one could not be withdrawn.
    can_wait = plan.mirrored or not any(each.inline for each in selection.chosen)
    try:
        delivery = LiveDelivery(
            folder,
            info,
            recorder.writer.attempt,
            selection.chosen,
            offline=settings.offline,
            timeout=timeout,
            delay=plan.delay if can_wait else 0,
        )
    except JournalError:
        recorder.end("failed", 0)
        raise
    recorder.inline = [*delivery.inline]
    recorder.writer.remember_outline()
    session = Session(info, recorder, delivery, selection, prefix=prefix, timeout=timeout)
    opened = _register(session, holder, callbacks)
    opened.host = Host(meeting, recorder.writer, in_job=rank is not None)
    opened.host.tend()
    keeper.keep(opened.host)
    opened.arguments = {
        "project": header.project,
        "report_to": plan.report_to,
        "options": plan.options,
        "dir": folder.path.parent,
        "ranks": mode,
        "capture": plan.capture,
        "finish_timeout": timeout,
    }
    _announce(opened.run)
    if threading.current_thread() is not threading.main_thread():
        tell_plugins(FRAMEWORK, settings, "hub_thread_run", run=info)
    recorder.offer(event)
    if params:
        recorder.record(Params(time=time.time(), values=params))
    session.record_by_itself(parts)
    return opened


def _join_if_live(folder: RunFolder, event: Start) -> Session | None:
    """Attempts never overlap: a process that resumes a live run logs to it as a guest."""
    for attempt in folder.attempts()[-1:]:
        if attempt.start and attempt.start.pid != os.getpid() and attempt.lives_here():
            where = (
                f"The run {folder.header.id!r} is still going on, in process {attempt.start.pid}"
            )
            if event.from_step is not None:
                raise RunExistsError(f"{where}. End that first, or use another id.")
            notices.say(f"{where}. This one logs to it, and leaves it open.")
            (writer := AttemptWriter(folder, attempt.id)).remember_outline()
            return Session(folder.info(), Recorder(writer, folder.last_step()))
    return None


def _register(session: Session, holder: Holder, callbacks: list[Plugin]) -> Opened:
    opened = Opened(Run(session), session, holder, callbacks)
    registry.add(opened)
    claim_run_id()
    with contextlib.suppress(OSError):
        if os.path.basename(marker := os.environ.get(UNTRACKED, "")).startswith("hub-untracked-"):
            os.unlink(marker)
    return opened


def _announce(run: Run) -> None:
    trackers = f"reports to {', '.join(run.trackers)}" if run.trackers else "has no tracker"
    notices.say(f"Run {run.id} {trackers}. Its journal is in {run.dir}")
    for name, why in run.skipped.items():
        if not (why.usual or why.turned_off):
            notices.say(f"Skipped {name}: {why}")
