"""The tracker's hooks. Whatever needs the SDK is imported by the hook that does."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import hub
from hub.plugins import captured_text, env_flag, env_text, require
from hub_trackio.settings import Options, Settings, default_dir, file_stem, resolve, why_not

if TYPE_CHECKING:
    from hub_trackio.writer import Writer


class TrackioTracker:
    """Stores runs in Trackio, and follows what a script gives its SDK."""

    _writer: "Writer"

    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        return require("trackio") or why_not(options)

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        mirror = sys.modules.get("hub_trackio.mirror")
        scripts = mirror and mirror.scripts_run(run, options)
        settings = scripts or resolve(run, options)
        captures = ["system"]
        if env_text("TRACKIO_RECORD_PROVENANCE") != "0":
            captures += ["git", "versions"]
        if env_flag("TRACKIO_CAPTURE_CONSOLE"):
            captures.append("console")
        return hub.Prepared(
            destination=f"{settings.store}, project {file_stem(settings.project)}",
            store=settings.store,
            shared=bool(scripts),
            settings=settings,
            captures=[] if settings.id else captures,
            wait_at_train_end=True,
        )

    @hub.hookimpl
    def hub_mirror(self) -> None:
        from hub.training import when_imported

        when_imported("trackio", _follow)

    @hub.hookimpl
    def hub_native_run(
        self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]
    ) -> hub.Native:
        from hub_trackio.mirror import open_native

        return open_native(run, settings, state.get("name", run.name))

    @hub.hookimpl
    def hub_convert(self, value: Any) -> hub.Media | None:
        if "trackio" not in sys.modules:
            return None
        from hub_trackio.values import convert

        return convert(value)

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> str:
        from hub_trackio.writer import Writer

        self._writer = Writer(run, settings, state)
        with self._writing() as writer:
            writer.open()
        project = file_stem(settings.project)
        if settings.server_url:
            return f"{settings.server_url}/?{urlencode({'project': project})}"
        moved = settings.dir != default_dir() or env_text("TRACKIO_DIR")
        variable = f"TRACKIO_DIR={shlex.quote(settings.store)} " if moved else ""
        return f"{variable}trackio show --project={project}"

    @hub.hookimpl
    def hub_log_params(self, params: hub.Params) -> None:
        from hub_trackio.forms import stored_params

        self._writer.config(stored_params(params.values))

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        for row in batch:
            self._writer.row(row, row.values)

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        self._markdown(text, text.key, text.value)

    @hub.hookimpl
    def hub_log_histogram(self, histogram: hub.Histogram) -> None:
        bins = {"bins": histogram.edges, "values": histogram.counts}
        self._writer.value(histogram, histogram.key, "histogram", **bins)

    @hub.hookimpl
    def hub_log_table(self, table: hub.Table, path: Path) -> None:
        with self._writing() as writer:
            writer.table(table, path)

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        self._media(image, path)

    @hub.hookimpl
    def hub_log_audio(self, audio: hub.Audio, path: Path) -> None:
        self._media(audio, path)

    @hub.hookimpl
    def hub_log_video(self, video: hub.Video, path: Path) -> None:
        self._media(video, path)

    @hub.hookimpl
    def hub_log_html(self, html: hub.Html, path: Path) -> None:
        self._media(html, path)

    @hub.hookimpl
    def hub_log_artifact(self, artifact: hub.Artifact, path: Path) -> None:
        with self._writing() as writer:
            writer.artifact(artifact, path)

    @hub.hookimpl
    def hub_log_alert(self, alert: hub.Alert) -> None:
        with self._writing() as writer:
            writer.alert(alert)

    @hub.hookimpl
    def hub_log_system(self, system: hub.System) -> None:
        self._writer.system(system)

    @hub.hookimpl
    def hub_log_console(self, console: hub.Console) -> None:
        with self._writing() as writer:
            writer.console(console)

    @hub.hookimpl
    def hub_log_git(self, git: hub.Git) -> None:
        self._writer.config({"_Code": {"git_commit": git.commit, "git_dirty": git.dirty}})

    @hub.hookimpl
    def hub_log_versions(self, versions: hub.Versions) -> None:
        fields = {name: getattr(versions, name) for name in ("python", "platform", "packages")}
        self._writer.config({"_Environment": fields})

    @hub.hookimpl
    def hub_log_diff(self, diff: hub.Diff, path: Path) -> None:
        self._markdown(diff, *captured_text(diff, path))

    @hub.hookimpl
    def hub_log_traceback(self, traceback: hub.Traceback) -> None:
        self._markdown(traceback, *captured_text(traceback))

    @hub.hookimpl
    def hub_flush(self) -> None:
        with self._writing() as writer:
            writer.flush()

    @hub.hookimpl
    def hub_close(self) -> None:
        with self._writing() as writer:
            writer.close()

    def _markdown(self, event: hub.Event, key: str, text: str) -> None:
        """The dashboard shows no plain string, and escapes the HTML in this."""
        self._writer.value(event, key, "markdown", _value=text)

    def _media(self, event: hub.Image | hub.Audio | hub.Video | hub.Html, path: Path) -> None:
        with self._writing() as writer:
            writer.media(event, path)

    @contextmanager
    def _writing(self) -> Iterator["Writer"]:
        with self._writer.store.failures():
            yield self._writer


def _follow(trackio: ModuleType) -> None:
    from hub_trackio.mirror import install

    install(trackio)
