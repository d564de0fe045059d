"""``hub.import_runs``: from a place to runs in hub, and on to trackers."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, datetime
from fnmatch import fnmatchcase
from typing import Any

from hub import limits
from hub.capture.parts import choose_parts
from hub.capture.secrets import mask_text
from hub.delivery import sync
from hub.delivery.servers import servers_in
from hub.discovery.entries import by_name, installed
from hub.discovery.plugin import Plugin
from hub.discovery.selection import Options, find
from hub.errors import HubError, JournalError, SourceError, UsageError, describe
from hub.hookspecs.source import Damage, LeftOut, SourceRun, Wanted
from hub.importing.importer import Importer
from hub.importing.report import Imported
from hub.importing.sources import named_source, source_for
from hub.importing.verify import verify_destination
from hub.journal.destinations import Destination
from hub.journal.folder import RunFolder
from hub.query.backlog import backlog_of
from hub.settings import load_settings, split_names

When = datetime | date | str | None


def import_runs(
    place: str | os.PathLike[str],
    *,
    source: str | None = None,
    to: str | Iterable[str] = (),
    verify: bool = False,
    project: str | None = None,
    name: str | None = None,
    since: When = None,
    until: When = None,
    artifacts: bool = False,
    dry_run: bool = False,
    source_options: Mapping[str, Any] | None = None,
    options: Options | None = None,
    dir: str | os.PathLike[str] | None = None,
) -> list[Imported]:
    """Import the runs at a path or URL. Importing again adds only what is new.

    Args:
        place: Such as a folder of event files, or a tracking URI. It is only read.
        source: The source's name. Default: the one that recognises the place.
        to: Trackers to send each run on to.
        verify: Read each run's destinations back, and compare them with its journal.
        project: Only runs of this project. Here and in ``name``, ``*`` and ``?`` match anything.
        name: Only runs with this name.
        since: Only runs that began then or later. A text is an ISO date or time.
        until: Only runs that began before then.
        artifacts: Also copy files and models, which may be large.
        dry_run: Say what would be read, and write nothing.
        source_options: The source's own options.
        options: For each tracker in ``to``, its options.
        dir: The folder of run folders. Default: ``HUB_DIR``, else ``./hub_runs``.
    """
    wanted = Wanted(project=project, name=name, since=to_time(since), until=to_time(until))
    job = Import(place, source, wanted, source_options or {}, to, options or {}, dir)
    return list(job.run(verify=verify, artifacts=artifacts, dry_run=dry_run))


class Import:
    """The runs at one place, and where they go. Whatever can be refused is, as this is made."""

    def __init__(
        self,
        place: str | os.PathLike[str],
        source: str | None,
        wanted: Wanted,
        source_options: Mapping[str, Any],
        to: str | Iterable[str],
        options: Options,
        dir: str | os.PathLike[str] | None = None,
    ) -> None:
        settings = self._settings = load_settings()
        self._root, self._options = settings.root(dir), options
        self._capture = choose_parts(settings)
        self._to = split_names(to if isinstance(to, str) else list(to))
        trackers = by_name(installed("tracker", settings))
        for tracker in (*self._to, *options):
            find("tracker", tracker.lower(), trackers)
        if not (place := os.path.expanduser(place)):
            raise UsageError("The place is empty. Give a path or a URL.")
        self.source = named_source(source, settings) if source else source_for(place, settings)
        self.filtered = wanted != Wanted()
        self.runs: list[SourceRun] = []
        self.damage: list[str] = []
        self.left_out: Counter[str] = Counter()
        self.items = 0
        """How many have been read so far."""
        self._list(self.source, place, wanted, source_options)

    def run(
        self,
        *,
        verify: bool,
        artifacts: bool,
        dry_run: bool,
        on_progress: Callable[[], None] | None = None,
    ) -> Iterator[Imported]:
        """One run after another. Parents come first, so that trackers can nest their children."""

        def on_items(count: int) -> None:
            self.items += count
            if on_progress:
                on_progress()

        importer = Importer(
            self.source,
            self._root,
            self._settings.project,
            self._capture,
            artifacts=artifacts,
            on_items=on_items,
        )
        for message in self.damage:
            yield Imported(id=None, name="", outcome="failed", problems=[message])
        for run in sorted(self.runs, key=lambda run: (run.parent is not None, run.created)):
            report = importer.look(run) if dry_run else importer.take(run)
            folder = RunFolder.of(self._root, report.id or "")
            if not dry_run and report.outcome != "failed" and folder.exists():
                try:
                    places = self._send(folder, report) if self._to else Destination.all(folder)
                    for each in places if verify else ():
                        report.verdicts.append(
                            verify_destination(each, self._settings, self._servers(each))
                        )
                except JournalError as error:  # One bad folder must not hold up the others.
                    report.problems = [*report.problems, str(error)]
            yield report
        if left_out := dict(+self.left_out):
            yield Imported(id=None, name="", outcome="left out", left_out=left_out)

    def _list(self, source: Plugin, place: str, wanted: Wanted, given: Mapping[str, Any]) -> None:
        options = source.options("hub_list_runs", "options", given)
        if given and not source.takes("hub_list_runs", "options"):
            raise UsageError(f"The source {source.name!r} takes no options. Remove them.")
        try:
            for each in (
                source.call("hub_list_runs", place=place, options=options, wanted=wanted) or ()
            ):
                if isinstance(each, Damage):
                    self.damage.append(mask_text(each.message))
                elif isinstance(each, LeftOut):
                    self.left_out[mask_text(each.what)] += each.count
                else:
                    self.runs += [each] * _matches(each, wanted, self._settings.project)
        except Exception as error:  # The plugin boundary.
            message = mask_text(f"{source.name} cannot list {place}: {describe(error)}")
            if not self.runs:
                raise SourceError(
                    mask_text(str(error)) if isinstance(error, HubError) else message
                ) from error
            self.damage.append(message)

    def _send(self, folder: RunFolder, report: Imported) -> list[Destination]:
        jobs = sync.plan(folder, self._to, self._options, self._settings)
        sync.send(jobs, timeout=min(self._settings.finish_timeout, limits.TIMEOUT))
        for job in jobs:
            tracker = job.address.tracker
            if job.is_origin:
                report.notes.append(f"{tracker} has it already: the run came from there")
                continue
            if link := job.link or job.destination.cursor().link:
                report.links[tracker] = link
            if job.left:
                report.problems = [*report.problems, f"{tracker} {job.left}"]
            if skipped := backlog_of(job.destination).skipped:
                report.notes.append(f"{tracker} has no place for {', '.join(skipped)} data")
        return [job.destination for job in jobs if not job.is_origin]

    def _servers(self, destination: Destination) -> set[str]:
        """The user has just named those of ``to``."""
        return servers_in(destination.address().settings) if self._to else set()


def to_time(when: When) -> float | None:
    """A time without a zone is local."""
    if when is None:
        return None
    try:
        return datetime.fromisoformat(
            when if isinstance(when, str) else when.isoformat()
        ).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"{when!r} is no date. Write it as 2025-03-01 or 2025-03-01T12:00."
        ) from None


def _matches(run: SourceRun, wanted: Wanted, default_project: str) -> bool:
    names = (run.project or default_project, wanted.project), (run.name, wanted.name)
    return (
        all(pattern in (None, text) or fnmatchcase(text, pattern or "") for text, pattern in names)
        and (wanted.since is None or run.created >= wanted.since)
        and (wanted.until is None or run.created < wanted.until)
    )
