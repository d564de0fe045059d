"""Finds out what W&B has stored of an online run, from the server and the service's log."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import hub
from hub.plugins import warn
from hub_wandb import private
from hub_wandb.failures import error_for, translated
from hub_wandb.positions import ROW_KEY, SUMMARY_KEY, Positions, rows_needed
from hub_wandb.settings import Settings

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 15.0
"""Between questions, which count against a quota that a team's runs share. Once a run is under
way, the SDK itself uploads only every 15 s."""

_SMALLER_REQUESTS = "If a gateway limits their size, set WANDB_X_FILE_STREAM_MAX_BYTES below that"


class Server:
    """W&B's server, as far as one run goes."""

    def __init__(self, settings: Settings) -> None:
        self.stored = Positions()
        self.rows_at_open = 0
        self._api_key = settings.api_key
        self._path = settings.entity, settings.project, settings.id
        self._api: Any = None
        self._early: list[tuple[int, str]] = []
        """Positions from a summary that has overtaken its rows, each with the count it needs."""
        self._log_offset = 0
        self._refusal: hub.StopError | None = None
        self._lacks: str | None = None
        """What the SDK has given up on, apart from rows, and why."""
        self._closing = False

    def has_run(self) -> bool:
        return self._fetch(tail=False).rows > 0

    def open(self, native: Any) -> str:
        """Read what earlier couriers left. Returns the link."""
        self._path = native.entity, native.project, native.id
        self._log = Path(native.settings.log_internal)
        if native.resumed or native.settings.fork_from or native.settings.resume_from:
            run = self._fetch(tail=True)
            texts = (
                run.summary.get(SUMMARY_KEY),
                run.summary.get(ROW_KEY),
                run.last_row.get(ROW_KEY),
            )
            self._take(texts, run.rows)
            self._early.clear()  # Their rows went down with an earlier courier.
            self.rows_at_open = run.rows
        self._start_asking(FIRST_PAUSE)
        return str(native.url)

    def confirmed(self, sent: Positions, segments: Iterable[str]) -> dict[str, int]:
        """What ``hub_flush`` returns. With a file missing, rows go on but confirm nothing."""
        self._check_log()
        if self._lacks:
            return {}
        if not self.stored.covers(sent) and time.monotonic() >= self._due:
            self._ask(sent)
        return {segment: self.stored.offset(segment) for segment in segments}

    def wait_for(self, sent: Positions) -> None:
        """Once the run is finished, which it also is when the SDK has given up on an upload."""
        self._check_log()
        if self._lacks:
            raise hub.StopError(self._lacks)
        if not self._closing:
            self._closing = True
            self._start_asking(0.0)
        if not self.stored.covers(sent):
            time.sleep(max(0.0, self._due - time.monotonic()))
            self._ask(sent)
        if not self.stored.covers(sent):
            raise hub.RetryError(f"W&B does not show all the data of {self._path[2]} yet")

    def clear_tags(self) -> None:
        with translated():
            if found := private.tags_of(self._connect(), *self._path):
                private.set_labels(self._connect(), found[0], None, [])

    def _start_asking(self, pause: float) -> None:
        self._pause, self._due = pause, time.monotonic() + pause

    def _ask(self, sent: Positions) -> None:
        run = self._fetch(tail=False)
        self._take([run.summary.get(SUMMARY_KEY)], run.rows)
        self.stored.fill_in(sent)
        self._start_asking(min(max(self._pause * 2, FIRST_PAUSE), LONGEST_PAUSE))

    def _fetch(self, *, tail: bool) -> private.StoredRun:
        with translated():
            return private.stored_run(self._connect(), *self._path, tail=tail)

    def _connect(self) -> Any:
        import wandb

        self._api = self._api or wandb.Api(api_key=self._api_key, timeout=20)
        return self._api

    def _take(self, texts: Iterable[Any], rows: int) -> None:
        self._early += [(n, text) for text in texts if (n := rows_needed(text)) is not None]
        self.stored.read(" ".join(text for needed, text in self._early if needed <= rows))
        self._early = list(dict.fromkeys(each for each in self._early if each[0] > rows))

    def _check_log(self) -> None:
        for what, status, message in self._new_failures():
            if what == "rows":
                self._refusal = self._refusal or _refusal_of_rows(status, message)
            elif not self._lacks:
                self._lacks = f"W&B did not take the run's {what}: {error_for(message) or message}"
                warn(f"{self._lacks}. Metrics are still sent, and a sync will try again.")
        if self._refusal:
            raise self._refusal

    def _new_failures(self) -> Iterator[private.UploadFailure]:
        if not self._log.exists():
            return
        with self._log.open("rb") as log:
            log.seek(self._log_offset)
            for line in log:
                if line.endswith(b"\n"):
                    self._log_offset += len(line)
                    if failure := private.upload_failure(line):
                        yield failure


def _refusal_of_rows(status: int | None, message: str) -> hub.StopError | None:
    """``None`` while the SDK is right to try again. Without a status, it has given up."""
    error = error_for(f"W&B refused the run's rows. {message}", status)
    if status and isinstance(error, hub.RetryError):
        return None
    return hub.StopError(
        f"{error}. {_SMALLER_REQUESTS}" if status == 413 else str(error or message)
    )
