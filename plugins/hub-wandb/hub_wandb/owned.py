"""A W&B run that hub opens, fills and ends."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import hub
from hub.plugins import absolute, is_running, is_sync
from hub_wandb import account, artifacts, names
from hub_wandb.config import Config
from hub_wandb.edits import edit_open_run, edited, warn_of_last_tag
from hub_wandb.failures import translated
from hub_wandb.offline import OfflineFiles, take_back_exit
from hub_wandb.online import Server
from hub_wandb.positions import IN_A_ROW, IN_THE_SUMMARY, ROW_KEY, SUMMARY_KEY, Positions
from hub_wandb.session import Session
from hub_wandb.settings import Settings


class OwnedRun:
    """Writes each event with its position in the journal, and confirms what W&B shows of those."""

    def __init__(
        self,
        run: hub.RunInfo,
        settings: Settings,
        state: dict[str, Any],
        session: type[Session] = Session,
    ) -> None:
        if is_sync() and not settings.offline and not os.access(settings.dir, os.W_OK):
            # Online, the folder is only the SDK's workspace, and the saved one is elsewhere.
            settings = replace(settings, dir=absolute(account.variable("DIR") or "."))
        settings = edited(settings, run.edits)
        self._run, self._settings = run, settings
        self._session = session(run, settings, state, live=not is_sync())
        self._config = Config(state.setdefault("config", {}))
        self._segments: set[str] = set()
        self._recent = Positions()
        """Of the events that this courier was given."""
        self._summary_is_behind = False
        self._lost_last_tag = False

    def open(self) -> str:
        """Returns the link. After a failure it can be called again."""
        self._backend = (OfflineFiles if self._settings.offline else Server)(self._settings)
        # A sync of a run that goes on must leave it open. If this guess is wrong, closing mends it.
        leaves_open = is_sync() and is_running(self._run)
        self._native = native = self._session.start(self._backend.has_run, leaves_open=leaves_open)
        try:
            link = self._backend.open(native)
        except Exception:
            self._session.release()
            raise
        if not self._settings.offline:
            self._session.take_over_media()
        self._sent, self._rows = self._backend.stored.copy(), self._backend.rows_at_open
        native.define_metric(names.STEP, hidden=True)
        native.define_metric(ROW_KEY, hidden=True)
        native.define_metric("*", step_metric=names.STEP)
        if self._settings.id != self._run.id:
            native.summary[names.HUB_ID] = self._run.id
        # The SDK sends config when it sees fit, so no position can vouch for it.
        self._config.send_all(native)
        if self._rows or native.resumed:  # The summary that it came with may be ahead of its rows.
            native.summary[ROW_KEY] = ""
            self._write_summary()
        return link

    def current(self) -> Any:
        """The SDK's run."""
        return self._native

    def is_new(self, event: hub.Event) -> bool:
        self._segments.add(event.segment)
        if event.offset > self._sent.offset(event.segment):
            return True
        self._recent.move_to(event)
        return False

    def log_params(self, params: hub.Params) -> None:
        self._segments.add(params.segment)
        self._config.update(self._native, params.values)
        self._move_to(params)

    def log_row(self, event: hub.Event, row: dict[str, Any]) -> None:
        # Kinds overtake each other, so the row's own position would not vouch for those before it.
        self._recent.move_to(event)
        with translated():
            self._write_row(row | {ROW_KEY: self._recent.text(IN_A_ROW, self._rows + 1)})
        self._rows += 1
        self._move_to(event)

    def log_artifact(self, artifact: hub.Artifact, path: Path) -> None:
        artifacts.log_artifact(self._native, artifact, path, wait=not self._settings.offline)
        self._move_to(artifact)

    def has_stored(self, event: hub.Event) -> None:
        """For an event that the SDK was given in another form than a row."""
        self._move_to(event)

    def edit(self, edits: hub.Edits) -> None:
        if edit_open_run(self._native, edits):
            self._lost_last_tag = True
            self._clear_tags()

    def flush(self) -> Mapping[str, int] | None:
        if self._summary_is_behind:
            self._write_summary()
        return self._backend.confirmed(self._sent, self._segments)

    def close(self, status: hub.Status) -> None:
        if self._summary_is_behind:  # No flush need come between the last event and the end.
            self._write_summary()
        session, backend, running = self._session, self._backend, status == "running"
        session.finish(status)
        backend.wait_for(self._sent)
        self._clear_tags()
        session.media_is_stored()
        session.release()
        if isinstance(backend, OfflineFiles):
            if running:
                take_back_exit(self._native.settings.sync_file)
        elif session.leaves_open != running:
            session.start(backend.has_run, leaves_open=running)
            session.finish(status)
            session.release()

    def _clear_tags(self) -> None:
        """Also once the run is finished: until then, the SDK sends its old tags with any config."""
        if not self._lost_last_tag or self._native.tags:
            return
        if isinstance(self._backend, Server):
            self._backend.clear_tags()
        else:
            self._lost_last_tag = False
            warn_of_last_tag(self._settings)

    def _write_row(self, row: dict[str, Any]) -> None:
        self._native.log(row)

    def _move_to(self, event: hub.Event) -> None:
        self._sent.move_to(event)
        self._recent.move_to(event)
        self._summary_is_behind = True

    def _write_summary(self) -> None:
        self._native.summary[SUMMARY_KEY] = self._sent.text(IN_THE_SUMMARY, self._rows)
        self._summary_is_behind = False
