"""Delivery after the fact: plan where a run goes, then send couriers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from hub.capture.secrets import MASK, mask, unmask
from hub.delivery.messages import Job
from hub.delivery.supervisor import Errand
from hub.delivery.waiting import wait_for, what_is_left
from hub.discovery.entries import Entry, by_name, installed
from hub.discovery.selection import Chosen, Options, choose, find, merge_options
from hub.errors import HubError, JournalError, SelectionError
from hub.hookspecs.tracker import Unavailable
from hub.journal.folder import RunFolder
from hub.journal.owner import Process
from hub.journal.routes import Route
from hub.journal.uploads import UPLOADS
from hub.settings import Settings


@dataclass
class Leg:
    """One run's way to one destination."""

    route: Route
    tracker: str
    destination: str = ""
    settings: dict[str, Any] | None = None
    target: str = ""
    new: bool = False
    """Prepared here and now, rather than read from the run's folder."""
    left: str | None = None
    """What the backend lacks, and why."""
    link: str | None = None


def plan(
    folder: RunFolder,
    to: Sequence[str],
    options: Options,
    settings: Settings,
    *,
    again: bool = False,
) -> list[Leg]:
    """The legs to the trackers in ``to``, or else to those that the run had. Writes nothing.

    A tracker that is named in ``to`` or ``options`` gets its settings from here and now. Unless
    everything is to be sent ``again``, a leg that is up to date has no settings.
    """
    _refuse_links(folder)
    known = by_name(installed("tracker", settings))
    merged = merge_options(settings, options, known)
    named = {find("tracker", name.lower(), known).name for name in (*to, *options)}
    legs = []
    for name in sorted({find("tracker", name, known).name for name in to} or named):
        prepared = _prepare(known[name], merged.get(name, {}), folder).prepared
        route = Route.to(folder, name, prepared.destination)
        destination = mask(prepared.destination)
        legs.append(Leg(route, name, destination, prepared.settings, known[name].target, new=True))
    for route in [] if to else Route.all(folder):
        leg = Leg(route, route.key)
        try:
            address = route.address()
            if address.tracker in named:
                continue
            leg.tracker, leg.destination = address.tracker, address.destination
            if again or not route.is_settled():
                entry = find("tracker", address.tracker, known)
                leg.target = entry.target
                leg.settings = _restore(address.settings, entry, merged.get(entry.name, {}), route)
        except HubError as error:
            leg.left = f"cannot be synced: {error}"
        legs.append(leg)
    for leg in legs:
        if leg.new and not again and leg.route.is_settled():
            leg.settings = None
    return legs


def send(legs: Sequence[Leg], *, timeout: float, **switches: bool) -> None:
    """Deliver the legs that have something to send, side by side, and note what each left.

    ``switches`` are a job's ``outside_files``, ``from_start`` and ``skip_held``.
    """
    errands = []
    for leg in legs:
        if leg.settings is None:
            continue
        if leg.new:
            leg.route.save_address(leg.tracker, leg.destination, leg.settings)
        job = Job(
            folder=os.fsencode(leg.route.folder.path),
            route=leg.route.key,
            tracker=leg.tracker,
            target=leg.target,
            settings=leg.settings,
            supervisor=Process.current(),
            timeout=timeout,
            attempt=None,
            **switches,
        )
        errands.append((leg, Errand(job, leg.route)))
    wait_for([errand for _, errand in errands])
    for leg, errand in errands:
        leg.left, leg.link = what_is_left(errand), errand.link
        if leg.left is None and leg.route.cursor().behind(leg.route.folder.sizes()):
            leg.left = "lacks the latest data: the run is still being written"


def _prepare(entry: Entry, options: dict[str, Any], folder: RunFolder) -> Chosen:
    info = folder.info()
    # The trainer's folders belong to another time, and perhaps to another machine or person.
    start = msgspec.structs.replace(info.start, output_dir=None, log_dir=None)
    chosen = choose(entry, options, msgspec.structs.replace(info, start=start))
    if isinstance(chosen, Unavailable):
        raise SelectionError(f"The tracker {entry.name!r} is not ready: {chosen}")
    if chosen.inline:
        raise SelectionError(f"The tracker {entry.name!r} only takes data from a live training.")
    return chosen


def _restore(
    saved: dict[str, Any], entry: Entry, options: dict[str, Any], route: Route
) -> dict[str, Any]:
    """Saved settings, with this environment's secrets if they are for the same destination."""
    if entry.blocked:
        raise SelectionError(f"The tracker {entry.name!r} is disabled here.")
    if MASK not in str(saved):
        return saved
    stripped: dict[str, Any] = unmask(saved, {})
    here = choose(entry, options, route.folder.info())
    # Not by the route's key or destination: the folder's author could pair them with any settings.
    if isinstance(here, Chosen) and _agree(saved, mask(here.prepared.settings)):
        stripped = unmask(saved, here.prepared.settings)
    for key, value in stripped.items():
        if isinstance(value, str) and MASK in value:
            raise SelectionError(
                f"Its setting {key} looked like a secret, and was saved as {value!r}. Give it"
                f" again, with --option {entry.name}.KEY=VALUE."
            )
    return stripped


def _agree(saved: dict[str, Any], fresh: dict[str, Any]) -> bool:
    """Whether every saved URL is one that this environment would use too."""
    return all(fresh.get(key) == value for key, value in saved.items() if "://" in str(value))


def _refuse_links(folder: RunFolder) -> None:
    """Delivery writes and deletes in these folders; a link would carry that elsewhere."""
    for name in ("journal", "delivery", UPLOADS):
        top = folder.path / name
        for path in (top, *top.glob("*"), *top.glob("*/*")):
            if path.is_symlink():
                raise JournalError(f"{path} is a link, which hub never makes. Remove it to sync.")
