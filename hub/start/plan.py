"""The arguments of ``hub.init``, and the id, header and start event that follow from them."""

import os
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from hub import notices
from hub.capture.parts import CaptureArgument, choose_parts
from hub.capture.secrets import mask_arguments, mask_text
from hub.capture.values import to_key, to_label, to_names, to_notes, to_step
from hub.discovery.selection import Options
from hub.errors import UsageError
from hub.events import Start
from hub.journal import disk
from hub.journal.folder import Header
from hub.names import encodable
from hub.processes import Process
from hub.run import Run
from hub.settings import TUNE_WORKERS, Settings, env_text, under_hub_run, working_folder

_claimed_ids: set[str] = set()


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
    ranks: str | None = None
    capture: CaptureArgument = None
    finish_timeout: float | None = None

    trainer: dict[str, str | None] = field(default_factory=dict)
    """The ``framework``, ``output_dir`` and ``log_dir`` of the start event."""
    projects: dict[str, str] = field(default_factory=dict)
    """For some trackers, the project that they are told in the place of the run's."""
    meeting: str | None = None
    """What all ranks call the run, where they may not open the same number of runs."""
    delay: float = 0
    """Seconds until the couriers start, unless something needs them sooner."""
    strict: bool = True
    """Raise, rather than warn, for a tracker that was named and cannot be used."""
    mirrored: bool = False
    """The run is for one that the script has started in an SDK."""


def unclaimed_run_id() -> str | None:
    """``HUB_RUN_ID``, until the process's first run has started."""
    id = env_text("HUB_RUN_ID")
    return None if id in _claimed_ids else id


def claim_run_id() -> None:
    _claimed_ids.add(env_text("HUB_RUN_ID") or "")


def identity(plan: RunPlan) -> tuple[str, bool]:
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


def header_for(plan: RunPlan, id: str, earlier: Header | None, settings: Settings) -> Header:
    """A resume keeps what it does not give anew, and the project: backends file the run there."""
    chosen = env_text("HUB_RUN_PROJECT") or plan.project
    project, name = to_label(chosen or settings.project), _script_name() or id
    header = earlier or Header(id=id, project=project, name=name, created=time.time())
    if chosen and project != header.project:
        notices.warn(f"The run {id!r} stays in its project {header.project!r}.")
    parent = plan.parent.id if isinstance(plan.parent, Run) else plan.parent
    notes = plan.notes and to_notes(str(plan.notes))
    given = {"name": env_text("HUB_RUN_NAME") or plan.name, "group": plan.group}
    tags = [tag.strip() for tag in (env_text("HUB_RUN_TAGS") or "").split(",") if tag.strip()]
    return msgspec.structs.replace(
        header,
        **{key: to_label(value) for key, value in given.items() if value},
        parent=to_key(parent) if parent else header.parent,
        tags=to_names([*header.tags, *to_names(plan.tags or (), "tags"), *tags], "tags"),
        notes=notes or header.notes,
    )


def _script_name() -> str | None:
    """Under ``hub run``, what a run is called by default. A launcher's workers have the script."""
    if not under_hub_run() or not sys.argv or sys.argv[0].startswith("-"):
        return None
    script = Path(sys.argv[0])
    if script.name == "default_worker.py":  # Ray's. A trial works in a folder of its name.
        here = Path(working_folder() or "")
        return to_label(here.name) if here.parent.name == TUNE_WORKERS else None
    return to_label(script.parent.name if script.stem == "__main__" else script.stem)


def start_event(plan: RunPlan, settings: Settings, *, resume: bool) -> Start:
    trainer: dict[str, Any] = {key: text and encodable(text) for key, text in plan.trainer.items()}
    return Process.here().start_event(
        time=time.time(),
        resumed=resume,
        from_step=None if plan.from_step is None else to_step(plan.from_step, "from_step"),
        command=mask_arguments(encodable(str(word)) for word in (sys.executable, *sys.argv)),
        cwd=encodable(working_folder() or ""),
        mirrored=plan.mirrored,
        capture=choose_parts(settings, plan.capture),
        **trainer,
    )


def masked(start: Start) -> Start:
    """The event for the journal. Trackers are prepared with the real folders."""
    folders: dict[str, Any] = {key: getattr(start, key) for key in ("cwd", "output_dir", "log_dir")}
    return msgspec.structs.replace(start, **{k: mask_text(v) for k, v in folders.items() if v})
