"""Delivery after the fact: plan where a run goes, then send couriers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from hub.capture.secrets import MASK, mask, unmask
from hub.delivery.dispatch import takes
from hub.delivery.messages import Job
from hub.delivery.supervisor import Supervisor
from hub.delivery.waiting import wait_for, what_is_left
from hub.discovery.entries import Entry, by_name, installed
from hub.discovery.plugin import TRACKER, Plugin
from hub.discovery.selection import Chosen, Options, choose, find, load, merge_options
from hub.errors import HubError, JournalError, SelectionError
from hub.hookspecs.tracker import Unavailable
from hub.journal.destinations import Address, Destination
from hub.journal.folder import RunFolder
from hub.journal.uploads import UPLOADS
from hub.processes import Process
from hub.query.backlog import backlog_of
from hub.settings import Settings


@dataclass
class PlannedJob:
    """What a sync will do for one destination, and afterwards how that went."""

    destination: Destination
    address: Address
    """Its settings are unmasked."""
    target: str | None = None
    """The tracker's ``module:Class``; ``None`` if there is nothing to send."""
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
) -> list[PlannedJob]:
    """The jobs for the trackers in ``to``, or else for those that the run had. Writes nothing.

    A tracker that is named in ``to`` or ``options`` gets its settings from here and now. Unless
    everything is to be sent ``again``, a destination that is up to date gets no courier.
    """
    _refuse_links(folder)
    known = by_name(installed("tracker", settings))
    merged = merge_options(settings, options, known)
    named = {find("tracker", name.lower(), known).name for name in (*to, *options)}
    jobs = []
    for name in sorted({find("tracker", name, known).name for name in to} or named):
        prepared = _prepare(known[name], merged.get(name, {}), folder).prepared
        destination = Destination.of(folder, name, prepared.destination)
        address = Address(name, mask(prepared.destination), prepared.settings)
        due = again or not _is_settled(destination, known[name])
        jobs.append(PlannedJob(destination, address, known[name].target if due else None, new=True))
    for destination in [] if to else Destination.all(folder):
        job = PlannedJob(destination, Address(destination.key, ""))
        try:
            saved = job.address = destination.address()
            if saved.tracker in named:
                continue
            if again or not _is_settled(destination, known.get(saved.tracker)):
                entry = find("tracker", saved.tracker, known)
                restored = _restore(saved.settings, entry, merged.get(entry.name, {}), folder)
                job.address = Address(saved.tracker, saved.destination, restored)
                job.target = entry.target
        except HubError as error:
            job.left = f"cannot be synced: {error}"
        jobs.append(job)
    return jobs


def send(planned: Sequence[PlannedJob], *, timeout: float, **switches: bool) -> None:
    """Do the jobs that have something to send, side by side, and note what each left.

    ``switches`` are a job's ``outside_files``, ``from_start`` and ``skip_held``.
    """
    started = []
    for each in planned:
        if each.target is None:
            continue
        if each.new:
            each.destination.save_address(each.address)
        job = Job(
            folder=os.fsencode(each.destination.folder.path),
            key=each.destination.key,
            tracker=each.address.tracker,
            target=each.target,
            settings=each.address.settings,
            supervisor=Process.here(),
            timeout=timeout,
            attempt=None,
            **switches,
        )
        started.append((each, Supervisor(job)))
    wait_for([supervisor for _, supervisor in started])
    for each, supervisor in started:
        each.left, each.link = what_is_left(supervisor), supervisor.link
        if each.left is None and not supervisor.backlog().delivered:
            each.left = "lacks the latest data: the run is still being written"


def _is_settled(destination: Destination, entry: Entry | None) -> bool:
    """The plugin is loaded only to ask whether it now has a hook that it lacked."""
    backlog = backlog_of(destination)
    plugin = load(TRACKER, entry) if entry and backlog.skipped else None
    return backlog.is_settled(partial(takes, plugin) if isinstance(plugin, Plugin) else None)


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
    saved: dict[str, Any], entry: Entry, options: dict[str, Any], folder: RunFolder
) -> dict[str, Any]:
    """Saved settings, with this environment's secrets if they are for the same destination."""
    if entry.blocked:
        raise SelectionError(f"The tracker {entry.name!r} is disabled here.")
    if MASK not in str(saved):
        return saved
    stripped: dict[str, Any] = unmask(saved, {})
    here = choose(entry, options, folder.info())
    # Not by the destination's key or name: the folder's author could pair them with any settings.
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
