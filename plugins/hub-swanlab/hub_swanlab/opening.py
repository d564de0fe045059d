"""Opens the SDK's run for a hub run: in a courier, or in the trainer for a script."""

import os
from pathlib import Path
from typing import Any

import hub
from hub.plugins import is_sync, with_variables, writing
from hub.training import own_calls
from hub_swanlab import private
from hub_swanlab.configuration import configured
from hub_swanlab.settings import SIGN_IN, Settings, recorded_parts, run_id
from hub_swanlab.uploads import translated

_PROBES = ("hardware", "runtime", "requirements", "conda", "git", "swanlab", "monitor")
_TAGS, _LABEL_LENGTH, _NOTES_LENGTH = 30, 512, 1024


def in_courier(run: hub.RunInfo, settings: Settings) -> Any:
    """The SDK's probes would describe the courier, and its fallback would pass for a delivery."""
    quiet = {"probe": dict.fromkeys(_PROBES, False), "terminal": {"proxy_type": "none"}}
    return _open(run, settings, on_online_error="raise", **quiet)


def in_trainer(run: hub.RunInfo, settings: Settings) -> Any:
    """As a built-in would, but hub has the console from its beginning."""
    choice = run.start.capture.get("console", True)
    if isinstance(choice, bool):
        sends_console = choice and "console" in recorded_parts()
    else:
        sends_console = not {"all", "swanlab"}.isdisjoint(choice)
    return _open(run, settings, **({"terminal": {"proxy_type": "none"}} if sends_console else {}))


def _open(run: hub.RunInfo, settings: Settings, **sdk_settings: Any) -> Any:
    sdk, log_dir = configured(), settings.log_dir
    if settings.mode == "online":
        # A key is for the server that it is configured with, whichever the run's folder names.
        key = settings.api_key or (sdk["api_host"] == settings.host and sdk.get("api_key"))
        if not key:
            raise hub.StopError(f"there are no credentials for {settings.host}. {SIGN_IN}")
        sdk_settings |= {"api_key": key, "api_host": settings.host, "web_host": sdk.get("web_host")}
        if is_sync():  # The folder is only the SDK's workspace, and the saved one is elsewhere.
            log_dir = sdk.get("log_dir", "swanlog")
    with writing(Path(log_dir), "log_dir"):
        os.makedirs(log_dir, exist_ok=True)
    # Each opening replaces the server's config, so it must be whole.
    params = dict(hub.read_run(run.dir).params)
    # The first makes the SDK fail, and the second names a folder that serves only once.
    with own_calls, with_variables({"SWANLAB_PROJECT": None, "SWANLAB_RUN_DIR": None}):
        import swanlab

        chosen = swanlab.Settings(interactive=False, core={"skip_store": False}, **sdk_settings)
        with private.start_errors() as causes:
            try:
                native = swanlab.init(
                    id=settings.id,
                    resume="must" if settings.must_exist else "allow",
                    mode=settings.mode,
                    log_dir=log_dir,
                    project=settings.project,
                    workspace=settings.workspace,
                    settings=chosen,
                    **_description(run, settings),
                )
            except (OSError, RuntimeError, swanlab.exceptions.AuthenticationError) as error:
                problem = translated(causes[-1] if causes else error)
                is_final = isinstance(problem, hub.RejectError)
                raise hub.StopError(str(problem)) if is_final else problem from error
        private.update_config(native, params)
    private.opened_by_hub.add(native)
    private.leave_process_alone(native)
    return native


def _description(run: hub.RunInfo, settings: Settings) -> dict[str, Any]:
    # hub's id is no reason to rename a run that SwanLab knows by another.
    is_unnamed = run.name == run.id and settings.id != run_id(run.id)
    labels = {
        "name": run.edits.name or settings.name or (None if is_unnamed else run.name),
        "group": run.group or settings.group or run.parent,
        "job_type": settings.job_type,
    }
    kept = (tag for tag in (*run.tags, *settings.tags) if tag not in run.edits.removed)
    tags = dict.fromkeys(tag[:_LABEL_LENGTH] for tag in kept)
    return {key: text[:_LABEL_LENGTH] for key, text in labels.items() if text} | {
        "description": (run.notes or settings.notes or "")[:_NOTES_LENGTH] or None,
        "tags": [*tags][:_TAGS],
    }
