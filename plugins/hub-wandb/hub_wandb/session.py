"""One stretch of a W&B run, from ``wandb.init`` to ``finish``. Only ever in a courier."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import hub
from hub.plugins import warn, writing
from hub_wandb import account
from hub_wandb.failures import translated
from hub_wandb.receipts import FLUSH_SECONDS
from hub_wandb.service import Service, outwait
from hub_wandb.settings import SIGN_IN, Settings
from hub_wandb.trainer import trainer_is_here, trainer_settings

EXIT_CODES = {"running": 0, "finished": 0, "failed": 1, "killed": 255}
INIT_SECONDS = (10.0, 10.0, 30.0, 90.0)
"""For each try. hub does the retrying; the SDK's own 90 s would hide why nothing arrives."""

_DECIDED = ("MODE", "DIR", "RESUME", "NAME", "NOTES", "TAGS", "RUN_GROUP", "JOB_TYPE", "SWEEP_ID")
"""Variables that the settings have taken in. A sync's own must not leak into the run."""


class Session:
    def __init__(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> None:
        self._run, self._settings, self._state = run, settings, state
        self._environment = dict(os.environ)
        self._tries = 0
        self.is_live = settings.live and trainer_is_here(run)
        self._service: Service | None = None
        self.native: Any = None
        self.leaves_open = False
        """Whether ``finish`` leaves the run's state alone. The SDK must know that at the start."""

    def start(self, *, leaves_open: bool) -> Any:
        import wandb

        settings = self._settings
        _make_writable(account.data_folder(settings.dir))
        outwait(self._state.get("service"))
        # Whether the run may exist is a question for its first opening only.
        first = not (settings.offline or self._state.get("opened"))
        strict = first and not (settings.resume == "never" and self._run.resumed)
        self._tries += 1
        argv, sys.argv = sys.argv, self._run.start.command[1:] or [""]  # No setting holds these.
        try:
            self._set_environment()
            with translated():
                self.native = wandb.init(
                    resume=settings.resume if strict else "allow",
                    settings=wandb.Settings(**self._sdk_settings(leaves_open)),
                )
        except BaseException:
            self.release()
            raise
        finally:
            sys.argv = argv
        self._service, self.leaves_open = Service(), leaves_open
        self._state.update(opened=True, service=self._service.identity)
        self._take_over_media()
        return self.native

    def finish(self, status: hub.Status) -> None:
        """The SDK ignores a second call."""
        with translated():
            self.native.finish(exit_code=EXIT_CODES[status])
        self._state.pop("files", None)

    def release(self) -> None:
        """The SDK reads variables and credentials once, and the next run may have others."""
        import wandb

        if self._service:
            self._service.dismiss()
        # Both are how it reports a service that had died.
        with contextlib.suppress(SystemExit, ConnectionError):
            wandb.teardown()
        os.environ.clear()
        os.environ.update(self._environment)

    def _set_environment(self) -> None:
        settings = self._settings
        if not settings.offline and not settings.api_key:
            # A run's folder can name any server. This environment's key is for its own only.
            same_server = settings.base_url in (None, account.base_url())
            if not (same_server and account.has_credentials()):
                if not account.in_netrc(settings.base_url):
                    server = settings.base_url or "W&B"
                    raise hub.StopError(f"there are no credentials for {server}. {SIGN_IN}")
                _unset("API_KEY", "IDENTITY_TOKEN_FILE")
        # The trainer's service, if it has one, would die with the trainer.
        _unset("SERVICE", *_DECIDED)
        # Variables, because under W&B Launch and SageMaker the SDK overrules arguments.
        given = {"RUN_ID": settings.id, "PROJECT": settings.project, "ENTITY": settings.entity}
        given |= {"BASE_URL": settings.base_url}
        os.environ.update({f"WANDB_{name}": value for name, value in given.items() if value})

    def _sdk_settings(self, leaves_open: bool) -> dict[str, Any]:
        settings = self._settings
        timeout = INIT_SECONDS[min(self._tries, len(INIT_SECONDS)) - 1]
        chosen: dict[str, Any] = {
            "mode": "offline" if settings.offline else "online",
            "root_dir": settings.dir,
            "api_key": settings.api_key,  # Given here, it is not written to the netrc file.
            "run_name": settings.name,
            "run_group": settings.group,
            "run_job_type": settings.job_type,
            "run_notes": settings.notes,
            "run_tags": settings.tags or None,
            "sweep_id": settings.sweep_id,
            "init_timeout": None
            if settings.offline or account.setting("init_timeout")
            else timeout,
            "console": "off",
            "silent": True,
            "stop_fn": _ignore_stop,
            "x_update_finish_state": not leaves_open,
            "x_transaction_log_flush_interval": FLUSH_SECONDS if settings.offline else None,
            **trainer_settings(self._run, live=self.is_live),
        }
        return {name: value for name, value in chosen.items() if value is not None}

    def _take_over_media(self) -> None:
        """A killed courier's rows may have reached the server without the files they point to."""
        if self._settings.offline:
            return
        earlier = self._state.get("files", [])
        for folder in earlier:
            # The cursor is part of a folder that may have come from anywhere.
            if Path(folder).resolve().is_relative_to(account.data_folder(self._settings.dir)):
                for path in Path(folder, "media").rglob("*"):
                    if path.is_file():
                        self.native.save(path, base_path=folder, policy="now", glob=False)
        self._state["files"] = [*earlier, self.native.dir]


def _make_writable(folder: Path) -> None:
    """The SDK would fall back on the temporary folder, where nobody looks."""
    with writing(folder, "dir"):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def _unset(*names: str) -> None:
    for name in names:
        os.environ.pop(f"WANDB_{name}", None)


def _ignore_stop() -> None:
    """By default the SDK interrupts its process, which here is only the courier."""
    warn("The run was asked to stop in W&B. No tracker can stop a training, so it goes on.")
