"""``hub verify``: reads each destination back through its source."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from hub.capture.secrets import Scrubber
from hub.delivery.origins import set_apart
from hub.delivery.sync import restored_settings
from hub.discovery.entries import by_name, installed
from hub.errors import describe
from hub.events import Artifact, Captured, Data
from hub.hookspecs.source import Copy
from hub.importing.differences import Comparison, Verdict
from hub.importing.sources import named_source
from hub.journal.destinations import Address, Destination, InlineDestination, SavedCursor
from hub.journal.folder import RunFolder
from hub.journal.ranks import RankView
from hub.query.record import RunRecord
from hub.query.search import read_run
from hub.settings import Settings, load_settings


def verify(
    run: RunRecord | str | os.PathLike[str],
    dir: str | os.PathLike[str] | None = None,
    *,
    trackers: Collection[str] = (),
    servers: Collection[str] = (),
) -> list[Verdict]:
    """Compare a run's journal with each backend that it was sent to, or only with ``trackers``.

    As in a sync, a server that only the run's folder names must be among ``servers``.
    """
    folder = (run if isinstance(run, RunRecord) else read_run(run, dir)).folder
    settings = load_settings()
    return [
        verify_destination(destination, settings, servers)
        for destination in (*Destination.all(folder), *InlineDestination.all(folder))
        if not trackers or destination.address().tracker in trackers
    ]


def verify_destination(
    destination: Destination, settings: Settings, servers: Collection[str] = ()
) -> Verdict:
    address = destination.address()
    verdict = Verdict(tracker=address.tracker, destination=address.destination)
    if address.tracker not in by_name(installed("source", settings)):
        verdict.not_compared = ["anything, since its plugin has no source"]
        return verdict
    scrub = Scrubber({})
    try:
        unmasked = restored_settings(destination, settings, servers)
        scrub = Scrubber(unmasked)
        _compare(destination, unmasked, settings, verdict)
    except Exception as error:  # The plugin boundary.
        verdict.differences.append(f"it cannot be read back: {describe(error)}")
    verdict.differences = [scrub(line) for line in verdict.differences]
    return verdict


def _compare(
    destination: Destination, unmasked: dict[str, object], settings: Settings, verdict: Verdict
) -> None:
    folder, address, cursor = destination.folder, destination.address(), destination.cursor()
    source = named_source(address.tracker, settings)
    if not source.implements("hub_find_copy"):
        verdict.not_compared = ["anything, since its source cannot find a delivered run"]
        return
    typed = source.typed("hub_find_copy", "settings", unmasked)
    copy: Copy | None = source.call(
        "hub_find_copy", run=folder.info(), settings=typed, state=cursor.state
    )
    if copy is None:
        verdict.differences.append("the run is not there")
        return
    status = cursor.known(folder.outcome()).status
    partial = status == "running" or isinstance(destination, InlineDestination)
    due, allowed = (_Events(folder, address, cursor, partial, due) for due in (True, False))
    comparison = Comparison(copy, due, allowed)
    verdict.differences += comparison.differences(source.call("hub_read_run", run=copy.run) or ())
    verdict.compared, verdict.not_compared = comparison.count, sorted(comparison.unreadable)
    if copy.statuses is not None and copy.run.status != copy.statuses.get(status, status):
        verdict.differences.append(f"its status is {copy.run.status}, not {status}")


@dataclass
class _Events:
    """Those that a destination must have if ``due``, and otherwise those that it merely may."""

    folder: RunFolder
    address: Address
    cursor: SavedCursor
    partial: bool
    """Whether only what lies before the cursor is due."""
    due: bool

    def __iter__(self) -> Iterator[Data]:
        return map(set_apart, self._logged()) if self.address.shared else self._logged()

    def _logged(self) -> Iterator[Data]:
        view = RankView(self.folder)
        for whole, part in view.events({}, view.look()):
            if isinstance(whole, Data):
                is_due = isinstance(part, Data) and self._is_due(part)
                if self.due and is_due and isinstance(part, Data):
                    yield part
                elif not (self.due or is_due):  # Abandoned rows, say, stay in most backends.
                    yield whole

    def _is_due(self, event: Data) -> bool:
        tracker = self.address.tracker
        if tracker in event.origin and not self.address.sends_back:
            return False
        if isinstance(event, Artifact) and event.only is not None and tracker not in event.only:
            return False
        if self.partial and event.offset > self.cursor.offsets.get(event.segment, 0):
            return False
        skipped = any(gap.covers(event) for gap in self.cursor.skipped)
        return not (skipped and isinstance(event, Captured))
