"""The hooks."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import hub
from hub.plugins import require
from hub_wandb import account, artifacts, config, names
from hub_wandb.failures import translated
from hub_wandb.marks import IN_ROW, IN_SUMMARY, Marks, mark, stamped
from hub_wandb.receipts import FileReceipts, ServerReceipts
from hub_wandb.settings import (
    SIGN_IN,
    Options,
    Settings,
    borrows,
    mode,
    open_run,
    resolve,
    why_disabled,
    wish,
)

_PAGE = '<meta charset="utf-8"><pre style="white-space: pre-wrap">{}</pre>'


class WandbTracker:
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
            log_model=wish("WANDB_LOG_MODEL", get_args(hub.LogModel), "end"),
            watch=wish("WANDB_WATCH", get_args(hub.Watch), "gradients"),
        )

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> str | None:
        self._settings = settings
        self._config: dict[str, list[Any]] = state.setdefault("config", {})
        self._sent = Marks()
        self._segments: set[str] = set()
        self._on_axis: set[str] = set()
        self._unmarked = False
        self._rows = 0
        if settings.borrowed:
            self._native = open_run()
            return None if self._native.offline else str(self._native.url)

        self._receipts = (FileReceipts if settings.offline else ServerReceipts)(settings)
        if not hasattr(self, "_session"):  # It counts the tries.
            from hub_wandb.session import Session  # With psutil, which a trainer does not need.

            self._session = Session(run, settings, state)
        # A sync of a run that goes on must leave it open. If this guess is wrong, closing mends it.
        running = hub.read_run(Path(run.dir)).status == "running"
        self._native = self._session.start(leaves_open=running and not self._session.is_live)
        try:
            link = self._receipts.open(self._native)
        except Exception:
            self._session.release()
            raise
        self._sent.add(self._receipts.held)
        self._begin()
        return link

    @hub.hookimpl
    def hub_log_params(self, params: hub.Params) -> None:
        self._segments.add(params.segment)
        for key in map(names.param, params.values):
            if key not in self._config and key in self._native.config:  # From another machine.
                earlier = self._native.config.get(config.EARLIER + key, [])
                self._config[key] = [*earlier, self._native.config[key]]
        self._send_config(config.remember(self._config, params.values))
        self._note(params)

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        for row in batch:
            if self._is_new(row):
                self._log(row, {names.metric(key): value for key, value in row.values.items()})

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        import wandb

        if self._is_new(text):
            # A bare string gets no panel, so it could not be followed over the steps.
            page = _PAGE.format(html.escape(text.value))
            self._log(text, {names.media(text.key): wandb.Html(page, inject=False)})

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        import wandb

        if self._is_new(image):
            try:
                value = wandb.Image(str(path))
            except (OSError, ValueError, SyntaxError) as error:  # Pillow's words for a bad file.
                raise hub.RejectError(f"the image cannot be read: {error}") from error
            self._log(image, {names.media(image.key): value})

    @hub.hookimpl
    def hub_log_histogram(self, histogram: hub.Histogram) -> None:
        import wandb

        if self._is_new(histogram):
            value = wandb.Histogram(np_histogram=(histogram.counts, histogram.edges))
            self._log(histogram, {names.metric(histogram.key): value})

    @hub.hookimpl
    def hub_log_artifact(self, artifact: hub.Artifact, path: Path) -> None:
        if self._is_new(artifact):
            wait = not (self._settings.borrowed or self._settings.offline)
            artifacts.log_artifact(self._native, artifact, path, wait=wait)
            self._note(artifact)

    @hub.hookimpl
    def hub_flush(self) -> Mapping[str, int] | None:
        if self._settings.borrowed:
            return None
        if self._unmarked:
            self._mark_summary()
        self._receipts.update(self._sent)
        return {segment: self._receipts.held.offset(segment) for segment in self._segments}

    @hub.hookimpl
    def hub_close(self, status: hub.Status) -> None:
        if self._settings.borrowed:
            return
        if self._unmarked:  # No flush need come between the last event and the end.
            self._mark_summary()
        session = self._session
        session.finish(status)
        self._receipts.settle(self._sent)
        session.release()
        running = status == "running"
        if isinstance(self._receipts, FileReceipts):
            if running:
                self._receipts.leave_open()
        elif session.leaves_open != running:
            session.start(leaves_open=running)
            session.finish(status)
            session.release()

    def _begin(self) -> None:
        native = self._native
        self._rows = self._receipts.rows_at_open
        native.define_metric(names.STEP, hidden=True)
        native.define_metric(IN_ROW, hidden=True)
        native.define_metric("*", step_metric=names.STEP)
        # The SDK sends config when it sees fit, so no mark can vouch for it.
        self._send_config(list(self._config))
        if native.resumed:  # The marks that it came with may be ahead of its rows.
            native.summary[IN_ROW] = ""
            self._mark_summary()

    def _mark_summary(self) -> None:
        self._native.summary[IN_SUMMARY] = stamped(self._sent, self._rows)
        self._unmarked = False

    def _send_config(self, keys: list[str]) -> None:
        if keys:
            with translated():
                entries = config.entries(self._config, keys)
                self._native.config.update(entries, allow_val_change=True)

    def _is_new(self, event: hub.Event) -> bool:
        self._segments.add(event.segment)
        return self._settings.borrowed or event.offset > self._sent.offset(event.segment)

    def _note(self, event: hub.Event) -> None:
        self._sent.add(mark(event))
        self._unmarked = True

    def _log(
        self, event: hub.Metrics | hub.Text | hub.Image | hub.Histogram, values: dict[str, Any]
    ) -> None:
        row = {**values, names.STEP: event.step, "_timestamp": event.time}
        with translated():
            if self._settings.borrowed:
                # Key by key, because the user's own metrics keep their axis.
                for key in values.keys() - self._on_axis:
                    self._native.define_metric(key, step_metric=names.STEP)
                    self._on_axis.add(key)
            else:
                row[IN_ROW] = stamped(mark(event), self._rows + 1)
            self._native.log(row)
        self._rows += 1
        self._note(event)
