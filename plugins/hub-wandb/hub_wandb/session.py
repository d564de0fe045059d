"""One stretch of a W&B run, from ``wandb.init`` to ``finish``."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

import hub
from hub.plugins import Process, mask, warn, writing
from hub_wandb import account, private, sagemaker
from hub_wandb.config import plain
from hub_wandb.environment import environment_for, set_environment
from hub_wandb.failures import translated
from hub_wandb.offline import FLUSH_SECONDS
from hub_wandb.run_file import files_of
from hub_wandb.service import Service, wait_for_exit
from hub_wandb.settings import Settings
from hub_wandb.trainer import trainer_settings

EXIT_CODES = {"running": 0, "finished": 0, "failed": 1, "killed": 255}
INIT_SECONDS = (10.0, 10.0, 30.0, 90.0)
"""For each try. hub does the retrying; the SDK's own 90 s would hide why nothing arrives."""


class Session:
    """Opens and ends the SDK's run in a courier. It is ``live`` unless that is a sync's."""

    def __init__(
        self, run: hub.RunInfo, settings: Settings, state: dict[str, Any], *, live: bool
    ) -> None:
        self._run, self._settings, self.state, self._live = run, settings, state, live
        self._environment = dict(os.environ)
        self._tries = 0
        self._service: Service | None = None
        self.native: Any = None
        self.leaves_open = False
        """Whether ``finish`` leaves the run's state alone. The SDK must know that at the start."""

    def start(self, has_run: Callable[[], bool], *, leaves_open: bool) -> Any:
        """``has_run`` says whether W&B has the run. Returns the SDK's run."""
        import wandb

        environment = environment_for(self._settings, live=self._live)
        config = (_sagemaker_config() if self._live else {}) | self._given_config()
        self._make_way()
        self._tries += 1
        argv, sys.argv = sys.argv, self._run.start.command[1:] or [""]  # No setting holds these.
        try:
            set_environment(environment)
            self._service = Service()
            chosen = self._sdk_settings(leaves_open) | self._starting_point(has_run)
            with translated():
                self.native = wandb.init(config=config, settings=private.sdk_settings(chosen))
        except BaseException:
            self.release()
            raise
        finally:
            sys.argv = argv
        self.leaves_open = leaves_open
        self._note_opening(self._service.process)
        return self.native

    def take_over_media(self) -> None:
        """An earlier courier's rows may have reached the server without their files."""
        # The cursor is part of a folder that may have come from anywhere, so it only picks
        # among this run's own folders.
        unfinished = self.state.get("files", [])
        own = [path.parent / "files" for path in files_of(self._settings)] if unfinished else []
        earlier = [folder for folder in own if str(folder) in unfinished]
        for folder in earlier:
            real = folder.parent.resolve()
            for path in (folder / "media").rglob("*"):
                if path.is_file() and path.resolve() == real / path.relative_to(folder.parent):
                    self.native.save(path, base_path=folder, policy="now", glob=False)
        self.state["files"] = [*map(str, earlier), self.native.dir]

    def media_is_stored(self) -> None:
        self.state.pop("files", None)

    def finish(self, status: hub.Status) -> None:
        """The SDK ignores a second call."""
        with translated():
            self.native.finish(exit_code=EXIT_CODES[status])

    def release(self) -> None:
        """The SDK reads variables and credentials once, and the next run may have others."""
        if service := self._service:
            self._service = None
            service.stop()
        set_environment(self._environment)

    def _given_config(self) -> dict[str, Any]:
        """For the first opening only, since the script may change it."""
        given = {} if self.state.get("opened") else self._settings.config
        return {key: plain(value) for key, value in given.items()}

    def _make_way(self) -> None:
        self._refuse_unasked_rewind()
        _make_writable(account.data_folder(self._settings.dir))
        if earlier := self.state.get("service_process"):
            wait_for_exit(msgspec.convert(earlier, Process))

    def _note_opening(self, service: Process | None) -> None:
        self.state.update(opened=True, service_process=msgspec.to_builtins(service))
        if self._settings.resume_from:
            self.state["rewound"] = self._rewind()

    def _starting_point(self, has_run: Callable[[], bool]) -> dict[str, Any]:
        """Forking, rewinding and asking whether the run may exist are for a first opening only."""
        settings, opened = self._settings, self.state.get("opened")
        if self._must_rewind():
            return {"resume_from": settings.resume_from}
        if settings.fork_from and not (opened or has_run()):
            return {"fork_from": settings.fork_from}
        known = settings.offline or opened or (settings.resume == "never" and self._run.resumed)
        return {"resume": "allow" if known else settings.resume}

    def _rewind(self) -> list[Any]:
        """Each attempt that asks for it rewinds once, as each ``wandb.init`` would."""
        return [self._settings.resume_from, self._run.start.time]

    def _must_rewind(self) -> bool:
        return bool(self._settings.resume_from) and self.state.get("rewound") != self._rewind()

    def _refuse_unasked_rewind(self) -> None:
        """A rewind deletes rows, and a folder from elsewhere could aim one at any of our runs."""
        point = self._settings.resume_from
        if self._must_rewind() and not self._live and account.variable("RESUME_FROM") != point:
            raise hub.StopError(
                f"the run would rewind the W&B run {self._settings.id}, which deletes its later"
                f" rows. To allow that, set WANDB_RESUME_FROM to {point}"
            )

    def _sdk_settings(self, leaves_open: bool) -> dict[str, Any]:
        settings = self._settings
        if settings.offline:
            tuning = private.offline_settings(flush_seconds=FLUSH_SECONDS)
        else:
            timeout = INIT_SECONDS[min(self._tries, len(INIT_SECONDS)) - 1]
            defaults = private.online_settings() | {"init_timeout": timeout}
            tuning = {name: value for name, value in defaults.items() if not account.setting(name)}
        return {
            **self._description(),
            "silent": True,
            "stop_fn": _ignore_stop,
            **tuning,
            **(settings.sdk if self._live else {}),
            "console": "off",
            **private.ending_settings(leaves_open=leaves_open),
            **trainer_settings(self._run, live=self._live),
        }

    def _description(self) -> dict[str, Any]:
        settings = self._settings
        return {
            "root_dir": settings.dir,
            "api_key": settings.api_key,  # Given here, it is not written to the netrc file.
            "run_name": settings.name,
            "run_group": settings.group,
            "run_job_type": settings.job_type,
            "run_notes": settings.notes,
            "run_tags": settings.tags or None,
            "sweep_id": settings.sweep_id,
        }


def _sagemaker_config() -> dict[str, Any]:
    """What the SDK would add to the config by itself, but with its secrets masked."""
    from wandb.integration.sagemaker import parse_sm_config

    return mask(parse_sm_config()) if sagemaker.in_job() else {}


def _make_writable(folder: Path) -> None:
    """The SDK would fall back on the temporary folder, where nobody looks."""
    with writing(folder, "dir"):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def _ignore_stop() -> None:
    """By default the SDK interrupts its process, which here is only the courier."""
    warn("The run was asked to stop in W&B. No tracker can stop a training, so it goes on.")
