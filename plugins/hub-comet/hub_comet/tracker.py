"""The hooks: each event becomes Comet's messages, for a server or for an archive."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hub
from hub.plugins import captured_text, is_sync
from hub_comet import messages
from hub_comet.messages import Message
from hub_comet.settings import Options, Settings, check, prepare

if TYPE_CHECKING:
    from hub_comet.archive import Archive
    from hub_comet.service import Service

_GRAPH = "model_graph"
"""The key of the text that describes a trainer's model."""


class CometTracker:
    """Fills one Comet experiment. It never starts the SDK's own, so nothing probes or reports."""

    _sink: "Archive | Service"

    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        return check(options)

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        return prepare(run, options)

    @hub.hookimpl
    def hub_mirror(self) -> None:
        from hub_comet.mirror import install

        install()

    @hub.hookimpl
    def hub_native_run(
        self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]
    ) -> hub.Native:
        from hub_comet.native import open_experiment

        return open_experiment(run, settings, state.get("experiment"))

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> str | None:
        from hub_comet.archive import Archive
        from hub_comet.service import Service

        self._run, self._settings, self._state, folder = run, settings, state, settings.folder
        self._sink = (
            Archive(run, settings, Path(folder), state) if folder else Service(run, settings, state)
        )
        self._describe(run, settings, state)
        state["experiment"] = self._sink.key
        if isinstance(self._sink, Service) and not settings.borrowed:
            self._sink.keep_alive()
        return self._sink.link or None

    @hub.hookimpl
    def hub_log_params(self, params: hub.Params) -> None:
        self._send(messages.params(params))

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        self._send(messages.metrics(batch))

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        graph = Message("graph", {"graph": text.value})
        self._send([graph if text.key == _GRAPH else messages.text(text, text.value, key=text.key)])

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        self._send([messages.media(image, path, "visualization")])

    @hub.hookimpl
    def hub_log_table(self, table: hub.Table, path: Path) -> None:
        self._send(messages.table(table, path))

    @hub.hookimpl
    def hub_log_audio(self, audio: hub.Audio, path: Path) -> None:
        self._send([messages.media(audio, path, "audio")])

    @hub.hookimpl
    def hub_log_video(self, video: hub.Video, path: Path) -> None:
        self._send([messages.media(video, path, "video")])

    @hub.hookimpl
    def hub_log_html(self, html: hub.Html, path: Path) -> None:
        self._send([messages.page(html, path)])

    @hub.hookimpl
    def hub_log_histogram(self, histogram: hub.Histogram) -> None:
        self._send([messages.histogram(histogram)])

    @hub.hookimpl
    def hub_log_artifact(self, artifact: hub.Artifact, path: Path) -> None:
        self._send(messages.artifact(artifact, path))

    @hub.hookimpl
    def hub_log_alert(self, alert: hub.Alert) -> None:
        self._send(messages.alert(alert))

    @hub.hookimpl
    def hub_log_system(self, system: hub.System) -> None:
        self._send(messages.system(system))

    @hub.hookimpl
    def hub_log_console(self, console: hub.Console) -> None:
        self._send([messages.console(console)])

    @hub.hookimpl
    def hub_log_git(self, git: hub.Git) -> None:
        self._send(messages.git(git))

    @hub.hookimpl
    def hub_log_diff(self, diff: hub.Diff, path: Path) -> None:
        self._send([messages.diff(diff, path)])

    @hub.hookimpl
    def hub_log_versions(self, versions: hub.Versions) -> None:
        self._send(messages.versions(versions))

    @hub.hookimpl
    def hub_log_traceback(self, traceback: hub.Traceback) -> None:
        key, text = captured_text(traceback)
        self._send([messages.text(traceback, text, key=key)])
        # A later sync ends the experiment again, and must give the same reason.
        self._state["exception"] = [traceback.time, f"{traceback.type}: {traceback.message}"]

    @hub.hookimpl
    def hub_flush(self) -> dict[str, int] | None:
        """A server has answered by now, but an archive exists only at the end."""
        return {} if self._settings.folder else None

    @hub.hookimpl
    def hub_close(self, status: hub.Status, time: float) -> None:
        error = None
        if status != "running" and not self._settings.borrowed:
            self._send([messages.other("hub/status", status)])
            when, exception = self._state.get("exception", (0, ""))
            errors = {
                "failed": exception if when >= self._run.start.time else "The run failed.",
                "killed": "The run was killed.",
            }
            error = errors.get(status)
        self._sink.close(status, time, error)

    def _describe(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> None:
        """A name that was given in Comet stays, until hub's own changes."""
        name = run.edits.name or settings.name or run.name
        tags = [t for t in dict.fromkeys([*run.tags, *settings.tags]) if t not in run.edits.removed]
        existed = self._sink.existed
        is_theirs = settings.borrowed or (settings.experiment and existed and not settings.name)
        last_name = state.get("name", name if is_theirs and not run.edits.name else None)
        theirs = [tag for tag in tags if settings.borrowed and tag not in run.edits.added]
        last_tags = state.get("tags", theirs)
        removed = {*last_tags, *run.edits.removed} - {*tags} if existed or "tags" in state else ()
        others: dict[str, str | None] = {}
        if name != last_name or (settings.folder and not existed):
            others["Name"] = name
        if not settings.borrowed:
            others |= {"hub/id": run.id, "hub/parent": run.parent, "group": run.group}
            others |= {"notes": run.notes, **settings.notes}
        self._send(messages.other(key, value) for key, value in others.items() if value)
        if removed or tags != last_tags or not settings.borrowed:
            self._sink.tag(tags, sorted(removed))
        if settings.sends_arguments and not (state.get("name") and is_sync()):
            self._send(messages.arguments(run.start))
        if settings.sends_script and not is_sync():  # By then it may be another file.
            self._send(messages.script(run.start))
        state |= {"name": name, "tags": tags}

    def _send(self, new: Iterable[Message]) -> None:
        self._sink.send([messages.for_experiment(message, self._sink.key) for message in new])
