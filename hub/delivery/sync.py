"""Delivery after the fact: plan where a run goes, then send couriers."""

import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from hub.capture.parts import Audience, choose_parts
from hub.capture.secrets import MASK, mask, unmask
from hub.delivery.audience import PartFilter
from hub.delivery.dispatch import takes
from hub.delivery.messages import Job
from hub.delivery.origins import address_for, has_nothing_new, is_origin
from hub.delivery.servers import answers_strangers, servers_in
from hub.delivery.supervisor import Supervisor
from hub.delivery.waiting import wait_for, what_is_left
from hub.discovery.entries import Entry, by_name, installed
from hub.discovery.plugin import TRACKER, Plugin
from hub.discovery.selection import Chosen, Options, choose, find, load, merge_options
from hub.errors import HubError, JournalError, SelectionError
from hub.events import PartChoices
from hub.hookspecs.tracker import Unavailable
from hub.journal.destinations import Address, Destination, InlineDestination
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
    unnamed: Sequence[str] = ()
    """Servers that only the run's folder names. They get no credentials."""
    audience: Audience = field(default_factory=Audience)
    is_origin: bool = False
    """The run came from this very store, so there is nothing to send."""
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
    servers: Collection[str] = (),
    capture: PartChoices | None = None,
) -> list[PlannedJob]:
    """The jobs for the trackers in ``to``, or else for those that the run had. Writes nothing.

    A tracker that is named in ``to`` or ``options`` gets its settings from here and now. Unless
    everything is to be sent ``again``, a destination that is up to date gets no courier. The user
    vouches for ``servers``, and with ``capture`` overrules who the run's parts were meant for.
    """
    _refuse_links(folder)
    known = by_name(installed("tracker", settings))
    merged = merge_options(settings, options, known)
    named = {find("tracker", name.lower(), known).name for name in (*to, *options)}
    audience_of = partial(Audience, standing=choose_parts(settings), asked=capture or {})
    jobs = []
    for name in sorted({find("tracker", name, known).name for name in to} or named):
        prepared = _prepare(known[name], merged.get(name, {}), folder).prepared
        destination = Destination.of(folder, name, prepared.destination)
        address = replace(
            address_for(destination, name, prepared), destination=mask(prepared.destination)
        )
        job = PlannedJob(destination, address, new=True, audience=audience_of(prepared.captures))
        if is_origin(folder, name, prepared) and not destination.path.exists():
            job.is_origin = has_nothing_new(folder, name)
        if not job.is_origin and (again or not _is_settled(job, known[name])):
            job.target = known[name].target
        jobs.append(job)
    for destination in [] if to else [*Destination.all(folder), *inline_lacking_edits(folder)]:
        job = PlannedJob(destination, Address(destination.key, ""))
        try:
            saved = job.address = destination.address()
            if saved.tracker in named:
                continue
            job.audience = audience_of(saved.captures)
            inline = isinstance(destination, InlineDestination)
            if inline and folder.outcome().status == "running":
                job.left = "gets the new name or tags once the run has ended: its script holds it"
            elif inline or again or not _is_settled(job, known.get(saved.tracker)):
                entry = find("tracker", saved.tracker, known)
                _restore(job, entry, merged.get(entry.name, {}), servers)
        except HubError as error:
            job.left = f"cannot be synced: {error}"
        jobs.append(job)
    return jobs


def inline_lacking_edits(folder: RunFolder) -> list[InlineDestination]:
    """Runs that the script itself has opened in a backend."""
    return [each for each in InlineDestination.all(folder) if each.lacks_edits(each.cursor())]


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
            audience=each.audience,
            sends_back=each.address.sends_back,
            shared=each.address.shared,
            untaken=(),
            anonymous=bool(each.unnamed),
            inline=isinstance(each.destination, InlineDestination),
            **switches,
        )
        started.append((each, Supervisor(job)))
    wait_for([supervisor for _, supervisor in started])
    for each, supervisor in started:
        each.left, each.link = what_is_left(supervisor), supervisor.link
        if each.left is None and not (backlog := supervisor.backlog()).delivered:
            lacks = backlog.amount() if backlog.has_data else "the latest data"
            each.left = f"lacks {lacks}: the run is still being written"
        elif each.left and each.unnamed:
            each.left = (
                f"{each.left.rstrip('.')}. No credentials were sent. {_naming(each.unnamed)}"
            )


def restored_settings(
    destination: Destination, settings: Settings, servers: Collection[str]
) -> dict[str, Any]:
    """A destination's settings with their secrets, for use in this process and its environment."""
    job = PlannedJob(destination, destination.address())
    known = by_name(installed("tracker", settings))
    entry = find("tracker", job.address.tracker, known)
    _restore(job, entry, merge_options(settings, None, known).get(entry.name, {}), servers)
    if job.unnamed:
        raise SelectionError(f"It would use your credentials. {_naming(job.unnamed)}")
    return job.address.settings


def _is_settled(job: PlannedJob, entry: Entry | None) -> bool:
    """The plugin is loaded only to ask whether it has a hook for something that was skipped."""
    plugin = cache(lambda: entry and load(TRACKER, entry))
    parts = PartFilter(job.destination.folder, job.address.tracker, job.audience)
    return backlog_of(job.destination).is_settled() and not parts.owes(
        job.destination.cursor(),
        lambda kind: isinstance(loaded := plugin(), Plugin) and takes(loaded, kind),
    )


def _prepare(entry: Entry, options: dict[str, Any], folder: RunFolder) -> Chosen:
    info = folder.info()
    # The trainer's folders belong to another time, and perhaps to another machine or person.
    start = replace(info.start, output_dir=None, log_dir=None)
    chosen = choose(entry, options, replace(info, start=start))
    if isinstance(chosen, Unavailable):
        raise SelectionError(f"The tracker {entry.name!r} is not ready: {chosen}")
    if chosen.inline or chosen.prepared.live_only:
        raise SelectionError(f"The tracker {entry.name!r} only takes data from a live training.")
    return chosen


def _restore(
    job: PlannedJob, entry: Entry, options: dict[str, Any], vouched: Collection[str]
) -> None:
    """Give a job its saved settings, with this environment's secrets if it names their servers."""
    if entry.blocked:
        raise SelectionError(f"The tracker {entry.name!r} is disabled here.")
    saved = job.address.settings
    fresh: dict[str, Any] = {}
    # Not by the destination's key or name: the folder's author could pair them with any settings.
    servers = servers_in(saved) - servers_in(list(vouched), "server")
    if servers or MASK in str(saved):
        here = choose(entry, options, job.destination.folder.info(), checked=False)
        fresh = here.prepared.settings if isinstance(here, Chosen) else {}
    job.unnamed = sorted(servers - servers_in(fresh))
    if not all(map(answers_strangers, job.unnamed)):
        raise SelectionError(f"It would use your credentials. {_naming(job.unnamed)}")
    settings = unmask(saved, {} if job.unnamed else fresh)
    for key, value in settings.items():
        if isinstance(value, str) and MASK in value:
            raise SelectionError(
                f"Its setting {key} looked like a secret, and was saved as {value!r}. Give it"
                f" again, with --option {entry.name}.KEY=VALUE."
            )
    job.address = replace(job.address, settings=settings)
    job.target = entry.target


def _naming(servers: Sequence[str]) -> str:
    flags = shlex.join(word for server in servers for word in ("--server", server))
    return f"Only the run's folder names the server. If you trust it, add: {flags}"


def _refuse_links(folder: RunFolder) -> None:
    """Delivery writes and deletes in these folders; a link would carry that elsewhere."""
    for name in ("journal", Destination.top, InlineDestination.top, UPLOADS):
        top = folder.path / name
        for path in (top, *top.glob("*"), *top.glob("*/*")):
            if path.is_symlink():
                raise JournalError(f"{path} is a link, which hub never makes. Remove it to sync.")
