"""Opens a hub run for an SDK's run that finds none to join."""

import contextlib
import itertools
import time

import msgspec

from hub.errors import RunExistsError
from hub.journal import disk
from hub.journal.codec import UNREADABLE
from hub.journal.folder import RunFolder
from hub.mirror.description import Description
from hub.processes import Process
from hub.settings import load_settings
from hub.start.init import start
from hub.start.meeting import Meeting
from hub.start.plan import RunPlan, unclaimed_run_id
from hub.start.rank import job_key, job_rank
from hub.start.registry import Holder, Opened

DELAY_SECONDS = 120.0
"""Until the first row, the script may yet start the SDK of one of the run's trackers."""
RANK_0_SECONDS = 5.0
"""How long another rank waits to learn whether rank 0 uses an SDK too."""

_count = itertools.count()


def open_for(about: Description, parent: str | None) -> Opened:
    id = None if unclaimed_run_id() else about.id
    resume = bool(id and RunFolder.of(load_settings().root(), id).exists())
    plan = RunPlan(
        project=about.project,
        name=about.name,
        id=id,
        resume=resume,
        from_step=about.from_step if resume else None,
        tags=about.tags,
        notes=about.notes,
        group=about.group,
        parent=parent,
        options={about.tracker: about.options} if about.store is not None else None,
        meeting=f"mirrored-{next(_count)}",
        delay=DELAY_SECONDS,
        strict=False,
        mirrored=True,
    )
    if job_rank() and about.store is not None and not _rank_0_mirrors():
        plan.rank, plan.meeting = 0, f"{plan.meeting}-of-rank-{job_rank()}"
    try:
        return start(plan, Holder.USER)
    except RunExistsError:  # Another process of the SDK's run was faster.
        plan.resume = True
        return start(plan, Holder.USER)


def tell_other_ranks() -> None:
    """Some trainers log on their last rank alone. That one must then have the couriers."""
    if job_rank() == 0:
        note = _meeting().note(job_key())
        with contextlib.suppress(OSError):
            disk.make_folder(note.parent)
            disk.replace_file(note, msgspec.json.encode(Process.here()))


def _rank_0_mirrors() -> bool:
    meeting, deadline = _meeting(), time.monotonic() + RANK_0_SECONDS
    while True:
        with contextlib.suppress(OSError, *UNREADABLE):
            note = meeting.note(job_key())
            rank_0 = msgspec.json.decode(note.read_bytes(), type=Process)
            if note.stat().st_mtime >= meeting.since or rank_0.is_alive():
                return True
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)


def _meeting() -> Meeting:
    return Meeting(load_settings().root(), "mirroring")
