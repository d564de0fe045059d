"""The SDK describes the process that it runs in, and that is the courier."""

import os
import platform
from pathlib import Path
from typing import Any

import psutil

import hub


def trainer_settings(run: hub.RunInfo, *, live: bool) -> dict[str, Any]:
    """Settings that point the SDK at the trainer, or stop it from describing the courier."""
    start = run.start
    executable, program = (*start.command, None, None)[:2]
    settings: dict[str, Any] = {
        "host": os.getenv("WANDB_HOST") or start.host,
        "label_disable": True,
    }
    settings |= {"x_executable": executable, "program": program}
    if not live:
        off = ("x_disable_stats", "x_disable_meta", "x_disable_machine_info", "disable_git")
        return (
            settings | dict.fromkeys(off, True) | {"x_save_requirements": False, "save_code": False}
        )
    script = Path(start.cwd, program or "")
    if os.path.isfile(script):
        settings["program_abspath"] = str(script)
        if script.is_relative_to(start.cwd) and ".." not in script.parts:
            settings["program_relpath"] = str(script.relative_to(start.cwd))
    if hub.read_run(Path(run.dir)).status != "running":
        return settings | {"x_disable_stats": True}  # The process is busy with something else.
    return settings | {"x_stats_pid": start.pid}


def trainer_is_here(run: hub.RunInfo) -> bool:
    try:
        process = psutil.Process(run.start.pid)
        # A later process may have been given the same pid.
        alive = process.status() != psutil.STATUS_ZOMBIE
        alive = alive and process.create_time() < run.start.time + 1
    except (psutil.Error, ValueError, OverflowError):
        return False
    return bool(alive) and run.start.host == platform.node()
