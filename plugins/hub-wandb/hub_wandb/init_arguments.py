"""The options that hold further arguments of ``wandb.init``, checked without importing the SDK."""

import json
from typing import Any

import hub
from hub.plugins import mask

_SETTINGS = {
    *("allow_media_symlink", "allow_offline_artifacts", "code_dir", "console", "disable_code"),
    *("console_multipart", "disable_git", "disable_job_creation", "docker", "git_commit"),
    *("git_remote", "git_remote_url", "git_root", "ignore_globs", "init_timeout", "quiet"),
    *("save_code", "show_errors", "show_info", "show_warnings", "silent", "symlink"),
    *("x_disable_machine_info", "x_disable_meta", "x_disable_stats", "x_save_requirements"),
    *("x_stats_disk_paths", "x_stats_gpu_device_ids", "x_stats_sampling_interval"),
}
"""Those that say neither where a run goes nor how it starts and ends, which hub must decide."""


def config(given: dict[str, Any] | None) -> dict[str, Any]:
    return dict(mask(_plain("config", given)))


def sdk_settings(given: dict[str, Any] | None, *, save_code: bool | None) -> dict[str, Any]:
    settings = _plain("settings", given)
    if others := sorted(settings.keys() - _SETTINGS):
        raise hub.OptionError(
            f"hub cannot open a W&B run with the settings {', '.join(others)}. Set their WANDB_"
            " variables, or call wandb.init first: hub logs into that run."
        )
    return settings if save_code is None else settings | {"save_code": save_code}


def _plain(option: str, given: dict[str, Any] | None) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(given or {})))
    except (TypeError, ValueError) as error:
        raise hub.OptionError(
            f"W&B's option {option} must hold only JSON's types: {error}. For other values, call"
            " wandb.init first: hub logs into that run."
        ) from None
