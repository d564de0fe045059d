"""The SDK describes the process that it runs in, and that is the courier."""

import os
from pathlib import Path
from typing import Any

import hub
from hub.plugins import Process, is_running
from hub_wandb import private


def trainer_settings(run: hub.RunInfo, *, live: bool) -> dict[str, Any]:
    """Settings that point the SDK at the trainer, or stop it from describing the courier.

    Only a ``live`` courier lets the SDK read the script: a synced journal can name any file.
    """
    start = run.start
    executable, program = (*start.command, None, None)[:2]
    # Once the run is over, the process is gone or busy with something else.
    watched = live and is_running(run) and Process.that_wrote(start).is_alive()
    settings: dict[str, Any] = {
        # An imported run's is only the importer's, and without one the SDK would give this one.
        "host": "" if start.source else os.getenv("WANDB_HOST") or start.host,
        "label_disable": True,
        "program": program or ("" if start.source else None),
        **private.process_settings(executable, describe=live, watch=start.pid if watched else None),
    }
    if not live:
        return settings | {"disable_git": True, "save_code": False, "symlink": False}
    script = Path(start.cwd, program or "")
    if os.path.isfile(script):
        settings["program_abspath"] = str(script)
        if script.is_relative_to(start.cwd) and ".." not in script.parts:
            settings["program_relpath"] = str(script.relative_to(start.cwd))
    return settings
