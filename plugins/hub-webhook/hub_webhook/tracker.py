"""The hooks."""

import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from time import monotonic
from typing import Any

import msgspec

import hub
from hub.plugins import env_text, links_of, spell, warn
from hub_webhook.message import About, Message, Note
from hub_webhook.outbox import Outbox
from hub_webhook.settings import VARIABLE, Format, Options, format_of, why_unusable
from hub_webhook.silence import Silence

METRICS = 12
"""How many a message has. Losses come first."""
TEXT_LENGTH = 10_000
LINK_SECONDS = 5.0
"""A run that ends at once gives the other couriers this long to learn their links."""


class Settings(Options, kw_only=True):
    format: Format
    webhook_url: str
    """By this name, hub knows it for a secret."""


class WebhookTracker:
    """Watches one attempt from a courier, which outlives the trainer, and posts what is news."""

    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        return why_unusable()

    @hub.hookimpl
    def hub_prepare(self, options: Options) -> hub.Prepared:
        url = env_text(VARIABLE) or ""
        format = options.format or format_of(url)
        settings = msgspec.structs.asdict(options) | {"format": format, "webhook_url": url}
        return hub.Prepared(
            destination=format, settings=settings, live_only=True, captures=["traceback"]
        )

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> None:
        """``state`` has what a courier that takes over would not read again."""
        self._run, self._settings, self._state = run, settings, state
        self._metrics = {key: float(value) for key, value in state.get("metrics", {}).items()}
        state.setdefault("step", run.start.from_step)
        self._outbox = Outbox(settings.interval_seconds)
        self._silence = Silence(settings.silence_minutes, monotonic())

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        for row in batch:
            self._metrics |= row.values
        self._state["step"] = batch[-1].step
        self._state["metrics"] = {key: spell(self._metrics[key]) for key in self._leading_keys()}
        if pause := self._silence.heard(monotonic()):
            title = f"It logs again, after {_duration(pause)}"
            self._outbox.add(Note(event="active", level="info", time=time.time(), title=title))

    @hub.hookimpl
    def hub_log_alert(self, alert: hub.Alert) -> None:
        level, text = alert.level, alert.text[:TEXT_LENGTH]
        self._outbox.add(
            Note(event="alert", level=level, time=alert.time, title=alert.title, text=text)
        )

    @hub.hookimpl
    def hub_log_traceback(self, traceback: hub.Traceback) -> None:
        """Of several ranks', the first is most likely the cause."""
        title = ": ".join(filter(None, (traceback.type, traceback.message[:1_000])))
        where = f"On rank {traceback.rank}: " if traceback.rank else ""
        self._state.setdefault("error", [where + title, traceback.text[-TEXT_LENGTH:]])

    @hub.hookimpl
    def hub_flush(self) -> Mapping[str, int] | None:
        """It never waits for the endpoint to come back, or the run's end would queue behind."""
        outbox = self._outbox
        if pause := self._silence.overdue(monotonic()):
            title = f"No metric for {_duration(pause)}"
            outbox.add(Note(event="silent", level="warning", time=time.time(), title=title))
        if outbox.is_due(monotonic()):
            try:
                self._post(outbox.notes)
            except hub.RetryError as error:
                outbox.failed(monotonic(), error.after)
                if outbox.failures == 2:  # A hiccup is worth no warning.
                    warn(f"webhook cannot post: {error}. hub keeps trying.")
        return {} if outbox.notes else None

    @hub.hookimpl
    def hub_close(self, status: hub.Status, time: float) -> None:
        """The last message does not wait for the rate limit."""
        notes = self._outbox.notes
        if status in ("failed", "killed"):
            unknown = "It was interrupted, or its process died" if status == "killed" else ""
            title, text = self._state.get("error", (unknown, ""))
            notes.append(Note(event=status, level="error", time=time, title=title, text=text))
        elif status == "finished" and self._settings.on_finish:
            notes.append(Note(event=status, level="info", time=time))
        if notes:
            # After a kill, the scheduler may be about to end this process too.
            self._post(notes, 0 if status == "killed" else LINK_SECONDS)

    def _post(self, notes: list[Note], link_seconds: float = 0) -> None:
        from hub_webhook.endpoint import post  # `init` would feel urllib.
        from hub_webhook.formats import payload

        run, settings = self._run, self._settings
        about = About(
            id=run.id,
            name=run.name,
            project=run.project,
            host=run.start.host,
            step=self._state["step"],
            metrics={key: self._metrics[key] for key in self._leading_keys()},
            links=links_of(run, link_seconds),
        )
        left_out = self._outbox.left_out
        message = Message(note=notes[-1], earlier=notes[:-1], left_out=left_out, run=about)
        try:
            post(settings.webhook_url, settings.format, payload(message, settings.format))
        except hub.RejectError as error:
            warn(f"webhook's endpoint refused a message: {error}. Check HUB_WEBHOOK_FORMAT.")
        self._outbox.sent(monotonic())

    def _leading_keys(self) -> list[str]:
        return sorted(self._metrics, key=lambda key: "loss" not in key.lower())[:METRICS]


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
