"""Changes the trackers of a run that was opened before the script had said all that it wants."""

from collections.abc import Mapping
from typing import Any

from hub import notices
from hub.discovery.selection import select_trackers
from hub.events import RunInfo
from hub.journal.folder import RunFolder
from hub.settings import load_settings
from hub.start.registry import Opened


def point_tracker(
    opened: Opened,
    tracker: str,
    options: Mapping[str, Any],
    *,
    named: bool = False,
    info: RunInfo | None = None,
    beside: bool = False,
    shared: bool = False,
) -> None:
    """Prepare a tracker anew with these options, unless its backend has the run already.

    Unless it is ``named`` here, that is only done if the run's ``report_to`` includes it. With
    ``beside``, it gets the run there even if it has begun elsewhere, or writes beside the script.
    With ``shared``, the options name a run of the script's own.
    """
    session = opened.session
    delivery, recorder, selection = session.delivery, session.recorder, session.selection
    old = [each for each in selection.chosen if each.name == tracker]
    if delivery is None or recorder is None or (old and tracker in opened.pointed and not beside):
        return
    report_to = tracker if named else opened.arguments["report_to"]
    found = select_trackers(
        report_to,
        {tracker: options},
        info or session.info,
        load_settings(),
        strict=False,
        only=tracker,
    )
    if shared:
        found.share([tracker])
    for new in found.chosen:
        is_same = [each.prepared for each in old] == [new.prepared]
        if is_same or not delivery.point(new, beside=beside):
            continue
        selection.chosen[:] = [*(each for each in selection.chosen if each not in old), new]
        selection.skipped.pop(tracker, None)
        if not old:
            opened.run.trackers.append(tracker)
            notices.say(f"Run {opened.run.id} reports to {tracker} too.")
        with recorder.writer.lock:
            recorder.writer.remember_outline()
            if new.inline:
                inline = delivery.inline[-1]
                recorder.offer()  # What waits for the others is in the journal too.
                for event, _ in RunFolder(opened.run.dir).events():
                    if event.segment.startswith(recorder.writer.attempt):
                        inline.send(event)
                recorder.inline = [*recorder.inline, inline]
