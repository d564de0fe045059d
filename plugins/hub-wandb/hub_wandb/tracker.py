"""The hooks."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import msgspec

import hub
from hub.plugins import env_choice, require
from hub_wandb import account, names
from hub_wandb.settings import SIGN_IN, Options, Settings, borrows, mode, resolve, why_disabled

_PAGE = '<meta charset="utf-8"><pre style="white-space: pre-wrap">{}</pre>'


class WandbTracker:
    """Turns events into W&B's rows and types, in a run of hub's own or of the user's."""

    def __init__(self) -> None:
        self._pages: dict[str, tuple[Any, str, Any]] = {}
        """For each key, the SDK's run, the last text and its page there."""

    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        if verdict := why_disabled(options) or require("wandb"):
            return verdict
        if borrows(options) or mode(options) == "offline":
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
            log_model=env_choice("WANDB_LOG_MODEL", get_args(hub.LogModel), if_true="end"),
            watch=env_choice("WANDB_WATCH", get_args(hub.Watch), if_true="gradients"),
        )

    @hub.hookimpl
    def hub_open(
        self, run: hub.RunInfo, settings: dict[str, Any], state: dict[str, Any]
    ) -> str | None:
        # Not at the top: `init` would feel it, and most trainers never get here.
        from hub_wandb.borrowed import BorrowedRun
        from hub_wandb.owned import OwnedRun

        if not hasattr(self, "_run"):  # It counts the tries.
            typed = msgspec.convert(settings, Settings)  # Saved ones may have more keys.
            self._run: BorrowedRun | OwnedRun = (
                BorrowedRun() if typed.borrowed else OwnedRun(run, typed, state)
            )
        return self._run.open()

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
            # A bare string gets no panel, so it could not be followed over the steps.
            page = wandb.Html(_PAGE.format(html.escape(text.value)), inject=False)
            self._pages[text.key] = native, text.value, page
        self._log(text, {names.media(text.key): self._pages[text.key][2]})

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        import wandb

        if self._run.is_new(image):
            try:
                value = wandb.Image(str(path))
            except (OSError, ValueError, SyntaxError) as error:  # Pillow's words for a bad file.
                raise hub.RejectError(f"the image cannot be read: {error}") from error
            self._log(image, {names.media(image.key): value})

    @hub.hookimpl
    def hub_log_histogram(self, histogram: hub.Histogram) -> None:
        import wandb

        if self._run.is_new(histogram):
            value = wandb.Histogram(np_histogram=(histogram.counts, histogram.edges))
            self._log(histogram, {names.metric(histogram.key): value})

    @hub.hookimpl
    def hub_log_artifact(self, artifact: hub.Artifact, path: Path) -> None:
        if self._run.is_new(artifact):
            self._run.log_artifact(artifact, path)

    @hub.hookimpl
    def hub_flush(self) -> Mapping[str, int] | None:
        return self._run.flush()

    @hub.hookimpl
    def hub_close(self, status: hub.Status) -> None:
        self._run.close(status)

    def _log(
        self, event: hub.Metrics | hub.Text | hub.Image | hub.Histogram, values: dict[str, Any]
    ) -> None:
        self._run.log_row(event, {**values, names.STEP: event.step, "_timestamp": event.time})
