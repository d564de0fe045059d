"""``hub.init``: everything that can be refused is checked before anything is written."""

import os
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from hub import notices
from hub.capture.config import to_params
from hub.capture.secrets import mask_arguments
from hub.capture.values import to_key, to_names, to_step, to_text
from hub.delivery.live import LiveDelivery
from hub.discovery.selection import Options, Selection, select_callbacks, select_trackers
from hub.errors import JournalError, RunExistsError, UsageError
from hub.events import Params, Start
from hub.journal import disk
from hub.journal.attempt import new_attempt_id
from hub.journal.folder import Header, RunFolder
from hub.journal.owner import Process
from hub.names import encodable
from hub.run import registry
from hub.run.handle import Run
from hub.run.rank import global_rank
from hub.run.recorder import Recorder
from hub.settings import Settings, env_text, load_settings

_claimed_ids: set[str] = set()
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
        rank: Only rank 0 records. Default: what the launcher's variables say.
        finish_timeout: Seconds that ``finish`` waits without progress. Default: 30.
    """
    # Every argument is a field of the plan.
    return start(RunPlan(**locals()), by_user=True)


@dataclass(kw_only=True)
class RunPlan:
    """The arguments of ``init``, and those that only hub's own callers have."""

    project: str | None = None
    name: str | None = None
    id: str | None = None
    resume: bool = False
    from_step: int | None = None
    config: object = None
    tags: Iterable[str] | None = None
    notes: str | None = None
    group: str | None = None
    parent: Run | str | None = None
    report_to: Any = "all"
    options: Options | None = None
    callbacks: Any = None
    dir: str | os.PathLike[str] | None = None
    rank: int | None = None
    finish_timeout: float | None = None

    trainer: dict[str, str | None] = field(default_factory=dict)
    """The ``framework``, ``output_dir`` and ``log_dir`` of the start event."""
    strict: bool = True
    """Raise, rather than warn, for a tracker that was named and cannot be used."""


def start(plan: RunPlan, *, by_user: bool) -> Run:
    settings = load_settings()
    timeout = settings.finish_timeout if plan.finish_timeout is None else plan.finish_timeout
    if not isinstance(timeout, int | float) or not timeout >= 0:
        raise UsageError(f"finish_timeout must be a number of seconds, not {timeout!r}.")
    callbacks = select_callbacks(plan.callbacks, settings)
    id, resume = _identity(plan)
    folder = RunFolder.of(settings.root(plan.dir), id)
    event = _start_event(plan, resume=resume)

    if (global_rank() if plan.rank is None else plan.rank) > 0:
        header = _header(plan, id, None, settings)
        info = header.to_info(folder.path, event, resumed=resume)
        run = Run(info, None, None, Selection(callbacks=callbacks))
        _register(run, by_user=by_user)
        return run

    earlier = folder.header if folder.exists() else None
    # On a file system that ignores case, another id may have the same folder.
    if earlier and (not resume or earlier.id != id):
        raise folder.exists_error(earlier.id)
    once = notices.Once()
    params = None if plan.config is None else to_params(plan.config, once)
    if earlier and (guest := _join_if_live(folder, event)):
        _register(guest, by_user=by_user)
        guest.log_params(params or {})
        return guest
    header = _header(plan, id, earlier, settings)
    info = header.to_info(folder.path, event, resumed=resume)
    selection = select_trackers(plan.report_to, plan.options, info, settings, strict=plan.strict)
    selection.callbacks = callbacks
    selection.arguments = {
        "project": header.project,
        "report_to": plan.report_to,
        "options": plan.options,
        "dir": folder.path.parent,
        "finish_timeout": timeout,
    }

    for run in registry.open_runs():
        if run.dir == folder.path:  # A notebook cell, run again.
            run.finish(run.default_status)
    if by_user and (other := registry.current_run()) and other.id != header.parent:
        _say_once("open", f"The run {other.id} is still open too. `with` or finish() ends a run.")
    folder.create(header, resume=resume)
    recorder = _begin_attempt(folder, event)
    try:
        delivery = LiveDelivery(
            folder,
            info,
            recorder.attempt,
            selection.chosen,
            offline=settings.offline,
            timeout=min(timeout, 1e9),
        )
    except JournalError:
        recorder.end("failed")
        raise
    recorder.inline = delivery.inline
    run = Run(info, recorder, delivery, selection)
    _register(run, by_user=by_user)
    _announce(run)
    recorder.offer(event)
    if params:
        recorder.record(Params(time=time.time(), values=params))
    return run


def unclaimed_run_id() -> str | None:
    """``HUB_RUN_ID``, until the process's first run has started."""
    id = env_text("HUB_RUN_ID")
    return None if id in _claimed_ids else id


def _identity(plan: RunPlan) -> tuple[str, bool]:
    """The run's id, and whether it may exist."""
    if not isinstance(plan.resume, bool):
        raise UsageError(f"resume must be True or False, not {plan.resume!r}.")
    from_environment = unclaimed_run_id()
    if plan.id is not None:
        id, resume = to_key(plan.id), plan.resume
        if not id.strip():
            raise UsageError("The run's id is empty. Leave it out to get a new one.")
    elif from_environment:
        id, resume = to_key(from_environment), True
    elif plan.resume:
        raise UsageError("resume=True needs the run's id. Pass id=, or set HUB_RUN_ID.")
    else:
        id, resume = disk.token(12), False
    if plan.from_step is not None and not resume:
        raise UsageError("from_step is for a run that is resumed. Pass id= and resume=True.")
    return id, resume


def _header(plan: RunPlan, id: str, earlier: Header | None, settings: Settings) -> Header:
    """A resume keeps what it does not give anew, and the project: backends file the run there."""
    project = to_key(plan.project or settings.project)
    header = earlier or Header(id=id, project=project, name=id, created=time.time())
    if plan.project and project != header.project:
        notices.warn(f"The run {id!r} stays in its project {header.project!r}.")
    parent = plan.parent.id if isinstance(plan.parent, Run) else plan.parent
    given = {"name": plan.name, "group": plan.group, "parent": parent}
    return msgspec.structs.replace(
        header,
        **{key: to_key(value) for key, value in given.items() if value},
        tags=list(dict.fromkeys(header.tags + to_names(plan.tags or (), "tags"))),
        notes=to_text("notes", str(plan.notes), notices.Once()) if plan.notes else header.notes,
    )


def _start_event(plan: RunPlan, *, resume: bool) -> Start:
    process = Process.current()
    trainer: dict[str, Any] = {key: text and encodable(text) for key, text in plan.trainer.items()}
    return Start(
        time=time.time(),
        host=process.host,
        pid=process.pid,
        process_start=process.started,
        boot=process.boot,
        resumed=resume,
        from_step=None if plan.from_step is None else to_step(plan.from_step, "from_step"),
        command=mask_arguments(encodable(str(word)) for word in (sys.executable, *sys.argv)),
        cwd=encodable(os.getcwd()),
        **trainer,
    )


def _join_if_live(folder: RunFolder, event: Start) -> Run | None:
    """Attempts never overlap: a process that resumes a live run logs to it as a guest."""
    for attempt in folder.attempts()[-1:]:
        if attempt.start and attempt.start.pid != os.getpid() and attempt.lives_here():
            where = (
                f"The run {folder.header.id!r} is still going on, in process {attempt.start.pid}"
            )
            if event.from_step is not None:
                raise RunExistsError(f"{where}. End that first, or use another id.")
            notices.say(f"{where}. This one logs to it, and leaves it open.")
            last = next(folder.recent(), None)
            step = last.step if last else None
            return Run(folder.info(), Recorder(folder, attempt.id, step, owner=False))
    return None


def _begin_attempt(folder: RunFolder, event: Start) -> Recorder:
    attempts, step = folder.attempts(), event.from_step
    if step is None and (last := next(folder.recent(), None)):
        step = last.step
    recorder = Recorder(
        folder, new_attempt_id(attempts[-1].id if attempts else None), step, owner=True
    )
    recorder.record(event)
    return recorder


def _register(run: Run, *, by_user: bool) -> None:
    registry.add(run, by_user=by_user)
    _claimed_ids.add(env_text("HUB_RUN_ID") or "")


def _announce(run: Run) -> None:
    trackers = f"reports to {', '.join(run.trackers)}" if run.trackers else "has no tracker"
    notices.say(f"Run {run.id} {trackers}. Its journal is in {run.dir}")
    for name, why in run.skipped.items():
        notices.say(f"Skipped {name}: {why}")
