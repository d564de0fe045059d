"""Sends a run to the projects and folders of the built-ins whose place hub has taken."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from hub.discovery.selection import merge_options
from hub.settings import Settings, env_text, load_settings
from hub.start.plan import RunPlan

_FOLDER_OPTIONS = {"dir", "log_dir", "run_dir"}
_FILE_NAME = re.compile(r"\w[^/\\]*")


@dataclass(frozen=True, kw_only=True)
class Places:
    """Where built-ins put a run if they are not told where. What the user tells hub wins."""

    projects: Mapping[str, str]
    """For each tracker, the project that it takes for hub's."""
    name: str | None = None
    """For a new run that has no other. Unlike a chosen one, it does not make a resume a branch."""
    launch: str
    """The part of a folder's name that is new each time, such as the date."""
    folders: Callable[[str], Mapping[str, Mapping[str, str]]]
    """From a launch, each tracker's options."""


def place(plan: RunPlan, places: Places | None, saved: Mapping[str, str] | None) -> dict[str, str]:
    """Change the plan. Returns what its checkpoints must carry for a resume to go there too."""
    settings = load_settings()
    if saved and plan.resume and plan.id == saved.get("id"):
        layout = {key: saved[key] for key in ("launch", "projects") if key in saved}
    elif places:
        layout, plan.name = {"launch": places.launch}, plan.name or places.name
        if (env_text("HUB_RUN_PROJECT") or plan.project or settings.project) == Settings().project:
            layout["projects"] = "built-in"
    else:
        layout = {}
    if places and "projects" in layout:
        plan.projects = dict(places.projects)
    if places and _FILE_NAME.fullmatch(layout.get("launch", "")):
        given = merge_options(settings, plan.options, {})
        plan.options = dict(plan.options or {})
        for name, options in places.folders(layout["launch"]).items():
            if _FOLDER_OPTIONS.isdisjoint(given.get(name, ())):
                plan.options[name] = {**plan.options.get(name, {}), **options}
    return layout
