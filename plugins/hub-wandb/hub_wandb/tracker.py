"""The hooks."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

import hub
from hub.plugins import require
from hub_wandb import account, alerts, captured, names, texts, trainer_variables
from hub_wandb.settings import (
    SIGN_IN,
    Options,
    Settings,
    borrowed_run,
    mode,
    resolve,
    store,
    why_disabled,
)
from hub_wandb.steps import Stepped

if TYPE_CHECKING:
    from hub_wandb.borrowed import BorrowedRun
    from hub_wandb.owned import OwnedRun

HEAD_START = 10.0
"""Seconds. Offline, each writer of a run makes a folder, so the courier gives way to the script."""

E = TypeVar("E", bound=hub.Event)

_followed: list[ModuleType] = []
"""The SDK, once hub is enabled and the script has imported it."""


class WandbTracker:
    """Turns events into W&B's rows and types, in a run of hub's own or of the user's."""

    def __init__(self) -> None:
        self._run: BorrowedRun | OwnedRun
        self._pages: dict[str, tuple[Any, str, Any]] = {}
        """For each key, the SDK's run, the last text and its page there."""

    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        if verdict := why_disabled(options) or require("wandb"):
            return verdict
        if borrowed_run(options) or mode(options) == "offline":
            return None
        if (options.api_key or "").strip() or account.has_credentials():
            return None
        return hub.Unavailable("it has no credentials", SIGN_IN)

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        settings = resolve(run, options)
        return hub.Prepared(
            destination=settings.destination(),
            settings=settings,
            inline=settings.borrowed,
            verifiable=True,
            log_model=trainer_variables.log_model(),
            watch=trainer_variables.watch(),
            captures=[] if settings.borrowed else captured.unasked(settings),
            store=store(offline=settings.offline, dir=settings.dir, base_url=settings.base_url),
            shared=settings.borrowed,
            one_writer=True,
            head_start=HEAD_START if _followed else 0,
        )

    @hub.hookimpl
    def hub_mirror(self) -> None:
        from hub.training import when_imported

        when_imported("wandb", _follow)

    @hub.hookimpl
    def hub_convert(self, value: Any) -> hub.Media | None:
        if "wandb" not in sys.modules:
            return None
        from hub_wandb.values import to_media

        return to_media(value)

    @hub.hookimpl
    def hub_native_run(
        self, run: hub.RunInfo, settings: dict[str, Any], state: dict[str, Any]
    ) -> hub.Native:
        from hub_wandb.native import NativeRun

        typed = msgspec.convert(settings, Settings)
        if typed.borrowed:
            return hub.Native(self._run.current())
        self._run = native = NativeRun(run, typed, state)
        native.start()
        return hub.Native(native.current(), end=native.end)

    @hub.hookimpl
    def hub_open(
        self, run: hub.RunInfo, settings: dict[str, Any], state: dict[str, Any]
    ) -> str | None:
        # Not at the top: `init` would feel it, and most trainers never get here.
        from hub_wandb.borrowed import BorrowedRun
        from hub_wandb.native import NativeRun
        from hub_wandb.owned import OwnedRun
        from hub_wandb.tables import Tables

        if not hasattr(self, "_run"):  # It counts the tries.
            typed = msgspec.convert(settings, Settings)  # Saved ones may have more keys.
            borrowed = typed.borrowed
            self._run = BorrowedRun(run, typed.id) if borrowed else OwnedRun(run, typed, state)
        opened = self._run
        link = opened.keep_state_in(state) if isinstance(opened, NativeRun) else opened.open()
        self._tables = Tables(state.setdefault("tables", {}))
        self._captured = captured.Writer(opened.current, state)
        return link

    @hub.hookimpl
    def hub_log_params(self, params: hub.Params) -> None:
        self._run.log_params(params)

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        for row in batch:
            if self._run.is_new(row):
                self._log(row, {names.metric(key): value for key, value in row.values.items()})

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        import wandb

        if not self._run.is_new(text):
            return
        native = self._run.current()
        # A page that is logged again points at the file that it has, but only within one run.
        if self._pages.get(text.key, ())[:2] != (native, text.value):
            page = wandb.Html(texts.to_page(text.value), inject=False)
            self._pages[text.key] = native, text.value, page
        self._log(text, {names.media(text.key): self._pages[text.key][2]})

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        import wandb

        if self._run.is_new(image):
            try:
                value = wandb.Image(str(path), caption=image.caption)
            except (OSError, ValueError, SyntaxError) as error:  # Pillow's words for a bad file.
                raise hub.RejectError(f"the image cannot be read: {error}") from error
            self._log(image, {names.media(image.key): value})

    @hub.hookimpl
    def hub_log_table(self, table: hub.Table, path: Path) -> None:
        if self._run.is_new(table):
            key = names.media(table.key)
            self._tables.log(key, table, path, lambda value: self._log(table, {key: value}))

    @hub.hookimpl
    def hub_log_audio(self, audio: hub.Audio, path: Path) -> None:
        import wandb

        if self._run.is_new(audio):
            self._log(audio, {names.media(audio.key): wandb.Audio(path, caption=audio.caption)})

    @hub.hookimpl
    def hub_log_video(self, video: hub.Video, path: Path) -> None:
        import wandb

        if self._run.is_new(video):
            self._log(video, {names.media(video.key): wandb.Video(path, caption=video.caption)})

    @hub.hookimpl
    def hub_log_html(self, html: hub.Html, path: Path) -> None:
        import wandb

        if self._run.is_new(html):
            page = wandb.Html(path.read_text("utf-8", "replace"), False, data_is_not_path=True)
            self._log(html, {names.media(html.key): page})

    @hub.hookimpl
    def hub_log_histogram(self, histogram: hub.Histogram) -> None:
        import wandb

        if self._run.is_new(histogram):
            value = wandb.Histogram(np_histogram=_bins(histogram, wandb.Histogram.MAX_LENGTH))
            self._log(histogram, {names.metric(histogram.key): value})

    @hub.hookimpl
    def hub_log_artifact(self, artifact: hub.Artifact, path: Path) -> None:
        if self._run.is_new(artifact):
            self._run.log_artifact(artifact, path)

    @hub.hookimpl
    def hub_log_alert(self, alert: hub.Alert) -> None:
        self._store(alert, lambda _: alerts.send(self._run.current(), alert))

    @hub.hookimpl
    def hub_log_system(self, system: hub.System) -> None:
        self._store(system, self._captured.system)

    @hub.hookimpl
    def hub_log_console(self, console: hub.Console) -> None:
        self._store(console, self._captured.console)

    @hub.hookimpl
    def hub_log_git(self, git: hub.Git) -> None:
        self._store(git, self._captured.git)

    @hub.hookimpl
    def hub_log_diff(self, diff: hub.Diff, path: Path) -> None:
        self._store(diff, lambda _: self._captured.diff(path))

    @hub.hookimpl
    def hub_log_versions(self, versions: hub.Versions) -> None:
        self._store(versions, self._captured.versions)

    @hub.hookimpl
    def hub_log_traceback(self, traceback: hub.Traceback) -> None:
        self._store(traceback, self._captured.traceback)

    @hub.hookimpl
    def hub_apply_edits(self, run: hub.RunInfo, settings: dict[str, Any]) -> None:
        from hub_wandb.edits import edit_closed_run
        from hub_wandb.owned import OwnedRun

        if isinstance(opened := getattr(self, "_run", None), OwnedRun):
            opened.edit(run.edits)
        else:
            edit_closed_run(run, msgspec.convert(settings, Settings))

    @hub.hookimpl
    def hub_flush(self) -> Mapping[str, int] | None:
        return self._run.flush()

    @hub.hookimpl
    def hub_close(self, status: hub.Status) -> None:
        self._run.close(status)

    def _store(self, event: E, write: Callable[[E], None]) -> None:
        if self._run.is_new(event):
            write(event)
            self._run.has_stored(event)

    def _log(self, event: Stepped, values: dict[str, Any]) -> None:
        self._run.log_row(event, {**values, names.STEP: event.step, "_timestamp": event.time})


def _bins(histogram: hub.Histogram, most: int) -> tuple[list[int], list[float]]:
    """Counts and edges. If there are too many bins, neighbours are merged."""
    counts, edges = histogram.counts, histogram.edges
    width = -(-len(counts) // most)
    starts = range(0, len(counts), width)
    return [sum(counts[at : at + width]) for at in starts], [*edges[:-1:width], edges[-1]]


def _follow(wandb: ModuleType) -> None:
    from hub_wandb import lookups, mirror

    mirror.install(wandb)
    lookups.install(wandb)
    _followed.append(wandb)
