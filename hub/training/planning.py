"""The run that a training asks for: a new one, the checkpoint's, or a branch from that."""

import os
from collections.abc import Mapping
from typing import Any

from hub.capture.values import to_key
from hub.errors import JournalError
from hub.events import Status
from hub.journal.folder import RunFolder
from hub.settings import env_text, load_settings
from hub.start import registry
from hub.start.plan import RunPlan, unclaimed_run_id
from hub.training.setup import Setup, located

Saved = Mapping[str, str] | None
"""A run's identity, from a checkpoint or from a trainer that has trained in it."""


def plan_run(
    framework: str,
    setup: Setup,
    arguments: Mapping[str, Any],
    defaults: Mapping[str, Any],
    saved: Saved,
    step: int | None,
) -> RunPlan:
    """The user's ``arguments`` win over ``HUB_RUN_ID``, and that over the checkpoint's run."""
    given = {key: value for key, value in arguments.items() if value is not None}
    given.pop("config", None)
    fields = {"project": setup.project, "name": setup.name, **defaults}
    anew = given.get("resume") is False
    if saved and "id" in saved:
        if not anew and _goes_on(setup, given, saved):
            fields |= {k: saved[k] for k in ("id", "project", "name", "group") if k in saved}
            given["resume"] = True
        elif given.get("id") != saved["id"]:
            fields["project"] = fields["project"] or saved.get("project")
            fields["parent"] = fields.get("parent") or saved["id"]
    plan = RunPlan(**fields | given)
    plan.resume = plan.resume or bool(step and plan.id and not anew)
    if plan.resume is True and plan.id is None:  # A job's first launch has no checkpoint yet.
        plan.resume = False
    if plan.from_step is None and (plan.resume or (plan.id is None and unclaimed_run_id())):
        plan.from_step = step
    options = plan.options or {}
    # Options of another shape are left for `start` to refuse.
    if isinstance(options, Mapping) and all(isinstance(o, Mapping) for o in options.values()):
        plan.options = dict(options) | {
            name: {**values, **options.get(name, {})} for name, values in setup.options.items()
        }
    folders = {"output_dir": setup.output_dir, "log_dir": setup.log_dir}
    plan.trainer = {key: located(path) for key, path in folders.items() if path}
    plan.trainer["framework"] = framework
    return plan


def bad_end(id: str, root: Any) -> Status | None:
    """The status of a run that is known to have failed or been killed."""
    status = _status(id, root)
    return status if status in ("failed", "killed") else None


def _status(id: str, root: Any) -> Status | None:
    """A run's status, or ``None`` if it has no journal under ``root``."""
    for each in registry.open_runs():
        if each.run.id == id:  # A trainer may have crashed in this process, and told nobody.
            return each.session.default_status
    folder = RunFolder.of(load_settings().root(root), id)
    try:
        return folder.outcome().status if folder.exists() else None
    except (JournalError, OSError):
        return None


def _goes_on(setup: Setup, given: Mapping[str, Any], saved: Mapping[str, str]) -> bool:
    """Whether a training from a checkpoint is the checkpoint's own, and not a variant of it."""
    if wanted := given.get("id", unclaimed_run_id()):
        return bool(wanted == saved["id"])
    if given.get("resume"):
        return True
    for key, own in (("name", setup.name), ("project", setup.project)):
        own = env_text(f"HUB_RUN_{key.upper()}") or given.get(key, own)
        if own and key in saved and to_key(own) != saved[key]:
            return False
    folder = setup.folder() if setup.chosen_dir else None
    if folder is None or saved.get("folder", folder) == folder:
        return True
    if status := _status(saved["id"], given.get("dir")):
        return status in ("failed", "killed")  # A job that is queued again may get a new folder.
    # On another machine, the same folder may lie under another path.
    return os.path.basename(folder) == os.path.basename(saved["folder"])
