"""A run for what is logged before it is known which run that belongs to.

An evaluation before training is journaled at once, but only the training's start shows whether it
resumes a checkpoint's run. So the couriers wait at first, and until they begin the events can move.
"""

import shutil
from collections.abc import Container

from msgspec.structs import replace

from hub.events import Captured, Console, Data, HasFile, Params, Stepped, System
from hub.journal import disk, files
from hub.journal.folder import RunFolder
from hub.start import registry
from hub.start.registry import Holder
from hub.training.claim import Claim
from hub.training.planning import Saved

DELAY_SECONDS = 120.0
"""How long a provisional run's trackers wait for a training to begin."""


def confirm(claim: Claim) -> None:
    """The run stays, and goes to its trackers."""
    if delivery := claim.opened.session.delivery:
        delivery.end_delay()


def withdraw(claim: Claim) -> bool:
    """Keep the run from its trackers for good. Returns false if it is not provisional."""
    delivery = claim.opened.session.delivery
    if not (claim.provisional and claim.is_current() and delivery and delivery.cancel()):
        return False
    claim.opened.holder = Holder.ADAPTER
    if recording := claim.opened.session.recording:
        recording.end(None)  # What comes from now on is recorded by the run that takes its place.
    registry.withdrawn[claim.run.id] = {}
    return True


def move(source: Claim, target: Claim, *, step: int = 0, skip: Container[str] = ()) -> Claim:
    """Give a withdrawn run's events to ``target``, those of step 0 at ``step``, and delete it.

    ``skip`` names params that are left out.
    """
    recorder, folder = target.opened.session.recorder, RunFolder(source.run.dir)
    assert recorder is not None
    registry.withdrawn[source.run.id] = target.identity()
    source.run.finish("finished")
    for event, _ in folder.events():
        if isinstance(event, Params):
            event.values = {key: value for key, value in event.values.items() if key not in skip}
        if not isinstance(event, Data) or (isinstance(event, Params) and not event.values):
            continue
        if isinstance(event, Captured) and not _is_missed(event, source, target):
            continue
        if isinstance(event, HasFile) and not files.is_outside(event):
            disk.make_folder((target.run.dir / event.path).parent)
            shutil.move(folder.path / event.path, target.run.dir / event.path)
        if isinstance(event, Stepped):
            event.step = event.step or step
        recorder.record(replace(event, segment="", offset=0))
    # A script that holds the provisional `Run` goes on logging to the right one.
    vars(source.run).update(vars(target.run))
    shutil.rmtree(folder.path, ignore_errors=True)
    return target


def _is_missed(event: Captured, source: Claim, target: Claim) -> bool:
    """The target has its own commit and versions, and all that came after its start."""
    start = target.run.info.start
    same_audience = start.capture == source.run.info.start.capture
    return same_audience and isinstance(event, Console | System) and event.time < start.time


def follow(saved: Saved) -> Saved:
    """A trainer may still name a run whose events have moved."""
    return registry.withdrawn.get(saved.get("id", ""), saved) if saved else None
