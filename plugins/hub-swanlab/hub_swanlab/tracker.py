"""The hooks."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import hub
from hub_swanlab import private
from hub_swanlab.settings import Options, Settings, recorded_parts, resolve, why_not_ready

if TYPE_CHECKING:
    from hub_swanlab.mirror import Follower
    from hub_swanlab.writer import Writer

HEAD_START = 10.0
"""Seconds. Each opening of a run makes a folder, so the courier gives way to the script."""

_followed: list[ModuleType] = []
"""The SDK, once hub is enabled and the script has imported it."""


class SwanLabTracker:
    """Fills one SwanLab run: one that hub opens, or the one that the script has open."""

    def __init__(self) -> None:
        self._writer: Writer
        self._early_params: dict[str, Any] = {}
        self._follower: Follower | None = None
        """Of the run that hub has opened for the script."""
        self._stderr = ""

    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        return why_not_ready(options)

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        settings = resolve(run, options)
        return hub.Prepared(
            destination=settings.destination(),
            settings=settings,
            inline=settings.borrowed,
            captures=[] if settings.borrowed else recorded_parts(),
            store=settings.store(),
            shared=settings.borrowed,
            one_writer=True,
            head_start=HEAD_START if _followed else 0,
        )

    @hub.hookimpl
    def hub_mirror(self) -> None:
        from hub.training import when_imported

        when_imported("swanlab", _follow)

    @hub.hookimpl
    def hub_convert(self, value: Any) -> hub.Media | None:
        media = _values().from_sdk(value) if "swanlab" in sys.modules else None
        return media if isinstance(media, hub.Media) else None

    @hub.hookimpl
    def hub_native_run(self, run: hub.RunInfo, settings: Settings) -> hub.Native:
        if settings.borrowed:
            return hub.Native(self._writer.native)
        from hub_swanlab import mirror, opening, writer

        native = opening.in_trainer(run, settings)
        self._writer, self._follower = writer.Writer(native), mirror.Follower(native, run)
        self._early_params = dict(native.config)
        return hub.Native(native, end=self._end_native)

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> str | None:
        from hub_swanlab import opening, writer  # Not at the top: `init` would feel it.

        self._run, self._settings, self._state = run, settings, state
        if not self._follower:
            native = private.open_run() if settings.borrowed else opening.in_courier(run, settings)
            self._writer = writer.Writer(native, borrowed=settings.borrowed)
        native = self._writer.native
        if native.mode != settings.mode:
            raise hub.StopError(f"{settings.host} did not answer, so the SDK went {native.mode}")
        if "metadata" in state:  # Opening has blanked it.
            self._writer.environment("metadata", state["metadata"])
        if native.mode == "online":
            return str(native.url)
        if native.mode == "local":
            return shlex.join(["swanlab", "watch", settings.log_dir])
        return shlex.join(["swanlab", "sync", str(native.dir)])

    @hub.hookimpl
    def hub_log_params(self, params: hub.Params) -> None:
        # Sent again, those that the run was opened with would undo the script's changes.
        early = self._early_params
        new = {k: v for k, v in params.values.items() if k not in early or early.pop(k) != v}
        if params.came_from and (self._settings.borrowed or self._follower):  # The script's stay.
            new = {k: v for k, v in new.items() if k not in self._writer.native.config}
        self._writer.params(new)

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        self._writer.rows("SCALAR", ((row, row.values) for row in batch))

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        self._log(text, *_values().of_text(text))

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        self._log(image, *_values().of_image(image, path))

    @hub.hookimpl
    def hub_log_table(self, table: hub.Table, path: Path) -> None:
        self._log(table, *_values().of_table(path))

    @hub.hookimpl
    def hub_log_audio(self, audio: hub.Audio, path: Path) -> None:
        self._log(audio, *_values().of_audio(audio, path))

    @hub.hookimpl
    def hub_log_video(self, video: hub.Video, path: Path) -> None:
        self._log(video, *_values().of_video(video, path))

    @hub.hookimpl
    def hub_log_html(self, html: hub.Html, path: Path) -> None:
        self._log(html, *_values().of_page(path.read_text("utf-8", "replace")))

    @hub.hookimpl
    def hub_log_histogram(self, histogram: hub.Histogram) -> None:
        self._log(histogram, *_values().of_histogram(histogram))

    @hub.hookimpl
    def hub_log_artifact(self, artifact: hub.Artifact, path: Path) -> None:
        self._writer.files(path, f"artifacts/{artifact.name}")

    @hub.hookimpl
    def hub_log_system(self, system: hub.System) -> None:
        # SwanLab needs a step that no earlier attempt has used, so it is the run's age in seconds.
        step = max(round(system.time - self._run.created), self._state.get("system_step", -1) + 1)
        self._writer.system(system, step)
        self._state["system_step"] = step

    @hub.hookimpl
    def hub_log_console(self, console: hub.Console) -> None:
        self._print(console.text, console.time, error=console.stream == "stderr")

    @hub.hookimpl
    def hub_log_traceback(self, traceback: hub.Traceback) -> None:
        if traceback.text.strip()[-200:] not in self._stderr:  # Python may have printed it.
            self._print(traceback.text, traceback.time, error=True)

    @hub.hookimpl
    def hub_log_git(self, git: hub.Git) -> None:
        self._describe(git={"commit": git.commit, "branch": git.branch, "remote_url": git.remote})

    @hub.hookimpl
    def hub_log_diff(self, path: Path) -> None:
        self._writer.files(path, "diff.patch")

    @hub.hookimpl
    def hub_log_versions(self, versions: hub.Versions) -> None:
        start = self._run.start
        runtime = {"os": versions.platform, "python_version": versions.python}
        runtime |= {"hostname": start.host, "cwd": start.cwd, "command": shlex.join(start.command)}
        self._describe(runtime=runtime)
        packages = (f"{name}=={version}\n" for name, version in versions.packages.items())
        self._writer.environment("requirements", "".join(packages))

    @hub.hookimpl
    def hub_flush(self) -> None:
        self._writer.confirm()

    @hub.hookimpl
    def hub_close(self, status: hub.Status) -> None:
        self._writer.confirm()
        if self._follower:
            try:
                self._end_native(status)
            except hub.RetryError as error:  # The SDK's run is over, so this falls to a courier.
                raise hub.StopError(str(error)) from error
        elif not self._settings.borrowed:
            if not self._writer.native.alive:  # The last try has ended it, unheard by the server.
                self.hub_open(self._run, self._settings, self._state)
            self._writer.finish(status)

    def _end_native(self, status: hub.Status) -> None:
        if self._follower and not self._follower.is_finishing and self._writer.native.alive:
            self._writer.finish(status)

    def _log(self, event: Any, kind: str, value: Any) -> None:
        self._writer.rows(kind, [(event, {event.key: value})])

    def _print(self, text: str, time: float, *, error: bool) -> None:
        last = self._state.get("lines", 0)
        self._state["lines"] = self._writer.lines(text, time, error=error, after=last)
        self._stderr = (self._stderr + text)[-20_000:] if error else self._stderr

    def _describe(self, **parts: Any) -> None:
        self._state["metadata"] = self._state.get("metadata", {}) | parts
        self._writer.environment("metadata", self._state["metadata"])


def _values() -> Any:
    """That module imports the SDK."""
    from hub_swanlab import values

    return values


def _follow(swanlab: ModuleType) -> None:
    from hub_swanlab import mirror

    mirror.install(swanlab)
    _followed.append(swanlab)
