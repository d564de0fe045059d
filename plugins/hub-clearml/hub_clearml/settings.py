"""From options, ClearML's configuration and the script's own task to where the data goes."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Struct

import hub
from hub.plugins import Variable, claim_run_id, env_text
from hub_clearml import config

native_ids: set[str] = set()
"""The tasks that hub has opened in this process. They are not the script's own."""


class Options(Struct, kw_only=True):
    project: Annotated[str | None, Variable("CLEARML_PROJECT")] = None
    name: Annotated[str | None, Variable("CLEARML_TASK")] = None
    task_id: str | None = None
    """A task to log into. Its name, tags and status stay its owner's."""
    log_model: Annotated[bool | str | None, Variable("CLEARML_LOG_MODEL")] = None
    like: Literal["transformers"] | None = None
    """The built-in whose layout and defaults to take."""


class Settings(Struct, kw_only=True, omit_defaults=True):
    """Where a run goes. They are saved in its folder, so they hold no credentials."""

    store: str
    """The API server, or the folder of the offline sessions."""
    offline: bool = False
    project: str = ""
    name: str | None = None
    task_id: str | None = None
    like: str | None = None
    entry: dict[str, str] = {}
    """Where the script lies in its repository, which ClearML needs to run a clone of the task."""


def prepare(run: hub.RunInfo, options: Options) -> hub.Prepared:
    folder = config.offline_folder()
    settings = Settings(store=folder or config.api_server(), offline=bool(folder))
    settings.like = options.like
    is_live = run.start.pid in (0, os.getpid())  # Not a sync. Routing asks before there is a run.
    found = _open_task(run) if is_live else None
    settings.task_id = options.task_id or found
    if not settings.task_id:
        parts = (part.strip() for part in (options.project or run.project).split("/"))
        settings.project = long_enough("/".join(filter(None, parts)), "project")
        settings.name, settings.entry = options.name, _entry() if is_live else {}
    where = f"task {settings.task_id}" if settings.task_id else f"project {settings.project}"
    uploads = options.like is not None if options.log_model is None else options.log_model
    # Built-ins apply what was edited in the UI to an agent's task, and their SDK captures figures.
    in_open_task = bool(settings.task_id and not options.task_id)
    return hub.Prepared(
        destination=f"{settings.store} {where}",
        settings=settings,
        store=settings.store,
        shared=in_open_task,
        log_model="checkpoint" if str(uploads).lower() in ("1", "on", "true", "yes") else None,
        captures=[] if settings.task_id else _captures(),
        keeps_built_in=in_open_task or "matplotlib.pyplot" in sys.modules,
    )


def long_enough(name: str, what: str) -> str:
    """The server refuses a name of less than three characters."""
    return name if len(name.strip()) >= 3 else f"{what} {name}".strip()


def _open_task(run: hub.RunInfo) -> str | None:
    """The script's or an agent's. The SDK names its main task in a variable, as ``PID:ID``."""
    id = (env_text("CLEARML_PROC_MASTER_ID") or "").partition(":")[2]
    agents = claim_run_id("CLEARML_TASK_ID", run)  # Used up in any case.
    return id if id and id not in native_ids and not run.start.mirrored else agents


def _captures() -> list[str]:
    """What ``Task.init`` would have recorded."""
    parts = ["system", "git", "versions"]
    if config.is_on(config.setting(None, "sdk.development.store_uncommitted_code_diff", True)):
        parts.append("diff")
    if config.is_on(config.setting(None, "sdk.development.worker.log_stdout", True)):
        parts += ["console", "traceback"]
    return parts


def _entry() -> dict[str, str]:
    script, cwd = Path(*sys.argv[:1]).resolve(), Path.cwd()
    root = next((each for each in script.parents if (each / ".git").exists()), None)
    if root is None or not script.is_file():
        return {}
    start = cwd if cwd.is_relative_to(root) else root
    return {
        "working_dir": start.relative_to(root).as_posix(),
        "entry_point": Path(os.path.relpath(script, start)).as_posix(),
    }
