"""The W&B run that hub fills, opened in the trainer because the script has looked for it."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

import hub
from hub.plugins import Process
from hub_wandb import captured, names, private
from hub_wandb.failures import translated
from hub_wandb.follower import Follower
from hub_wandb.mirror import followers
from hub_wandb.offline import FLUSH_SECONDS
from hub_wandb.open_runs import global_run, natives
from hub_wandb.owned import OwnedRun
from hub_wandb.script_rows import ScriptRows
from hub_wandb.session import Session
from hub_wandb.settings import Settings
from hub_wandb.steps import Steps, has_own_axis


class TrainerSession(Session):
    """Opens the run as the built-in would have, with the script's environment and service."""

    def start(self, has_run: Callable[[], bool], *, leaves_open: bool) -> Any:
        import wandb

        settings = self._settings
        self._make_way()
        # hub has taken these in, and they would clash with resuming what the courier has opened.
        shared = wandb.setup().settings
        shared.resume = shared.fork_from = shared.resume_from = None
        point = self._starting_point(has_run)
        if settings.offline and not (self.state.get("opened") or self._run.resumed):
            point.pop("resume", None)  # The SDK would warn of it.
        chosen = {
            **self._description(),
            **settings.sdk,
            **point,
            **(private.offline_settings(flush_seconds=FLUSH_SECONDS) if settings.offline else {}),
            "run_id": settings.id,
            "project": settings.project,
            "entity": settings.entity,
            "base_url": settings.base_url,
            "mode": "offline" if settings.offline else "online",
            "reinit": "create_new" if global_run() or private.active_runs() else "default",
        }
        if captured.gets_console(self._run, settings):
            chosen["console"] = "off"
        with translated():
            self.native = wandb.init(
                config=self._given_config(), settings=private.sdk_settings(chosen)
            )
        if self.native.id != settings.id:  # A sweep's agent and W&B Launch overrule it.
            self.native.finish()
            raise hub.StopError(f"the SDK opened {self.native.id} in the place of {settings.id}")
        pid = private.own_service()
        self._note_opening(Process.here(pid) if pid else None)
        return self.native

    def release(self) -> None:
        """The service stays for the script's other runs, and writes no more of this one."""
        self.state.pop("service_process", None)


class NativeRun(OwnedRun):
    """Shared by the script and by hub's delivery, which goes on in a thread of the trainer."""

    def __init__(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> None:
        super().__init__(run, settings, state, TrainerSession)

    def start(self) -> None:
        self._link = self.open()
        natives.add(native := self._native)
        self._follower = follower = followers[native] = Follower(native, self._run)
        steps = Steps()
        steps.on_trainers_axis = has_own_axis(self._run)
        self._script = ScriptRows(
            native, steps, lambda: follower.mirrored.trainer_step, self._count_row
        )
        # The script may read them at once, as it could with the built-in.
        self._record = hub.read_run(self._run.dir)
        self._early_params = dict(self._record.params)
        self._config.update(native, self._early_params)
        private.amend_summary(native, self._with_latest)

    def keep_state_in(self, state: dict[str, Any]) -> str:
        """The run was opened with a copy of the state. Returns the link."""
        state.update(self._session.state)
        self._session.state = state
        return self._link

    def log_params(self, params: hub.Params) -> None:
        """Sent again, the early ones would undo what the script has changed since."""
        early = self._early_params
        new = {k: v for k, v in params.values.items() if k not in early or early.pop(k) != v}
        super().log_params(replace(params, values=new))

    def log_row(self, event: hub.Event, row: dict[str, Any]) -> None:
        with translated():
            row = private.encoded_row(self._native, row)
        with self._script.lock:
            self._script.make_way(row[names.STEP], event.time)
            super().log_row(event, row)

    def close(self, status: hub.Status) -> None:
        """It is ``"running"`` only if the script has finished the run, which then ends too."""
        if self._summary_is_behind and not private.is_finished(self._native):
            self._write_summary()
        self.end(status)
        self._backend.wait_for(self._sent)
        self._clear_tags()
        self._session.media_is_stored()
        self._session.release()

    def end(self, status: hub.Status) -> None:
        if private.is_finished(self._native):
            return
        self._script.end_row()
        if self._follower.exit_code is None:
            self._session.finish(status)
        else:
            self._native.finish(self._follower.exit_code)

    def _write_row(self, row: dict[str, Any]) -> None:
        self._script.write(row)

    def _with_latest(self, summary: dict[str, Any]) -> dict[str, Any]:
        """What the trainer has only just logged is still on its way to the SDK."""
        for key, value in self._record.summary.items():
            if not (self._follower.has_set(key) or isinstance(summary.get(key), dict)):
                summary[names.metric(key)] = value
        return summary

    def _count_row(self) -> None:
        self._rows += 1
