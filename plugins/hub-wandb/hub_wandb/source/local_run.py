"""Reads a run out of its ``.wandb`` files."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import hub
from hub.plugins import Screen
from hub_wandb.run_file import RunFile
from hub_wandb.source import parts, private, records
from hub_wandb.source.folder import Folder
from hub_wandb.source.history import History
from hub_wandb.source.openings import Opening
from hub_wandb.source.params import ConfigReader
from hub_wandb.steps import whole_number

_TICK = 2.0
"""Seconds of the run's time, after which a progress bar's row may count as settled."""


def read_openings(openings: list[Opening], hubs_column: str | None) -> Iterator[hub.SourceItem]:
    """``hubs_column`` is as for ``History``."""
    return _Reading(hubs_column).run(openings)


class _Reading:
    def __init__(self, hubs_column: str | None) -> None:
        self._verifies = hubs_column is not None
        self._history, self._config = History(hubs_column), ConfigReader()
        self._artifacts = parts.Artifacts()
        self._summary: dict[str, Any] = {}
        self._saved: dict[str, hub.SourceItem] = {}
        self._commit: str | None = None

    def run(self, openings: list[Opening]) -> Iterator[hub.SourceItem]:
        for opening in openings:
            yield from self._opening(opening, is_last=opening is openings[-1])
        yield from self._saved.values()
        if any(each.description.job_type for each in openings):
            yield hub.LeftOut("job types")

    def _opening(self, opening: Opening, *, is_last: bool) -> Iterator[hub.SourceItem]:
        history, description = self._history, opening.description
        history.media.files = self._folder = folder = Folder(opening.path.parent)
        history.time = start = min(filter(None, (description.start, opening.first_row)), default=0)
        self._screens: dict[Literal["stdout", "stderr"], Screen] = {}
        self._ticked = 0.0
        # Offline, a resumed run counts from 0 again, and `wandb sync` puts its rows after the rest.
        self._shift = history.next_step if description.resumes and description.offline else 0
        rewinds_to = whole_number(description.rewinds_to)
        if rewinds_to is not None and not history.axes.defined:
            yield hub.Restart(rewinds_to, start)
        for data in RunFile(opening.path).whole_records():
            if isinstance(data, bytes):
                yield from self._record(data, opening.path)
            elif not self._verifies:  # A killed courier leaves half a record, which is sent again.
                yield data
        if not is_last or opening.status() != "running":  # These would come again, changed.
            for stream, screen in self._screens.items():
                if text := screen.take_all():
                    yield hub.Console(time=history.time, stream=stream, text=text)
        yield from history.summary(self._summary)
        self._summary = {}
        if isinstance(git := opening.metadata.get("git"), dict):
            yield from self._git(git.get("commit"), git.get("remote"))
        yield from parts.described(folder, opening.metadata, start)
        self._saved.update(folder.saved(history.time))

    def _record(self, data: bytes, path: Path) -> Iterator[hub.SourceItem]:
        history = self._history
        try:
            content = private.read_record(data)
        except ValueError:
            yield hub.Damage(f"{path} has a record that is not well-formed.")
            return
        match content:
            case records.Row(values):
                yield from history.row(records.put({}, values), self._shift)
            case records.SummaryChange():
                self._change_summary(content)
            case records.GivesSteps():
                self._shift = 0
            case records.Axis(name, step_metric):
                history.axes.define(name, step_metric)
            case records.ConfigChange(values):
                yield from self._config.changed(values, history.time)
            case records.Description():
                yield from self._config.changed(content.config, history.time)
                yield from self._git(content.commit, content.remote)
            case records.Sample():
                yield from parts.system(content)
            case records.Output():
                yield from self._console(content)
            case records.LoggedArtifact():
                yield from self._artifact(content)
            case records.Other(what):
                yield hub.LeftOut(what)

    def _change_summary(self, change: records.SummaryChange) -> None:
        records.put(self._summary, change.values)
        for *above, key in change.removed:
            with contextlib.suppress(KeyError, TypeError):
                branch = self._summary
                for each in above:
                    branch = branch[each]
                del branch[key]

    def _git(self, commit: Any, remote: Any) -> Iterator[hub.Git]:
        if commit and commit != self._commit:
            self._commit = commit
            yield parts.git(commit, remote, self._folder, self._history.time)

    def _console(self, output: records.Output) -> Iterator[hub.Console]:
        screen = self._screens.get(output.stream) or Screen()
        self._screens[output.stream] = screen
        if output.time > self._ticked + _TICK:
            self._ticked = output.time
            for each in self._screens.values():
                each.tick()
        screen.write(output.text)
        if text := screen.take():
            time = output.time or self._history.time
            yield hub.Console(time=time, stream=output.stream, text=text)

    def _artifact(self, artifact: records.LoggedArtifact) -> Iterator[hub.SourceItem]:
        folder = self._folder
        folder.artifacts[artifact.client_id] = artifact

        def entries() -> Mapping[str, Callable[[], Path] | None]:
            if artifact.entries is None:
                raise hub.SourceError("its list of files is not in the run's folder")
            return {
                name: None if entry.is_reference else partial(folder.content, name, entry)
                for name, entry in artifact.entries.items()
            }

        given = artifact.name, artifact.type, artifact.aliases, artifact.metadata
        return self._artifacts.items(*given, self._history.time, entries)
