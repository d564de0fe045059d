"""Gives a W&B run the name and tags of ``hub rename`` and ``hub tag``. Its other tags stay."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

import hub
from hub.plugins import warn
from hub_wandb import names, private
from hub_wandb.environment import environment_for, set_environment
from hub_wandb.failures import translated
from hub_wandb.offline import take_back_exit
from hub_wandb.private import Record
from hub_wandb.run_file import RunFile, files_of
from hub_wandb.service import Service
from hub_wandb.session import Session
from hub_wandb.settings import Settings


def edited(settings: Settings, edits: hub.Edits) -> Settings:
    """The settings were saved before the edits, and have the script's own name and tags."""
    return replace(settings, name=edits.name or settings.name, tags=_tags(settings.tags, edits))


def edit_open_run(native: Any, edits: hub.Edits) -> bool:
    """Returns whether the last tag went. The SDK takes an empty list for no change."""
    with translated():
        if edits.name not in (None, native.name):
            native.name = edits.name
        if (tags := _tags(native.tags, edits)) != list(native.tags):
            native.tags = tags
            return not tags
    return False


def warn_of_last_tag(settings: Settings) -> None:
    warn(
        f"W&B's offline files cannot take away a run's last tag. Remove it from {settings.id} in"
        " W&B, or give the run another."
    )


def edit_closed_run(run: hub.RunInfo, settings: Settings) -> None:
    if settings.offline:
        _add_opening(run, settings)
    else:
        _edit_on_server(settings, run.edits)


def _edit_on_server(settings: Settings, edits: hub.Edits) -> None:
    """Through the API, since resuming the run would change its state and its runtime."""
    with _api(settings) as api, translated():
        found = private.tags_of(api, settings.entity, settings.project, settings.id)
        if found is None:
            raise hub.StopError(
                f"W&B has no run {settings.id} in {settings.project}. If it was deleted,"
                " --skip-held gives up"
            )
        key, tags = found
        private.set_labels(api, key, edits.name, _tags(tags, edits))


def _add_opening(run: hub.RunInfo, settings: Settings) -> None:
    """One more folder, with no rows, which ends as the last did. Earlier ones may be uploaded."""
    if not (files := files_of(settings)):
        raise hub.StopError(
            f"{settings.dir} has no offline files of the run {settings.id}. If they were deleted,"
            " --skip-held gives up"
        )
    tags: list[str] = []
    name = exit_code = None
    for record in (Record(data) for file in files for data in RunFile(file).new_records()):
        if record.run:
            name, tags, exit_code = record.name or name, record.tags or tags, None
        elif record.is_exit:
            exit_code = record.exit_code
    settings = edited(replace(settings, name=name, tags=tags, resume_from=None), run.edits)
    if tags and not settings.tags:
        warn_of_last_tag(settings)
    session = Session(run, settings, {"opened": True}, live=False)
    native = session.start(lambda: True, leaves_open=exit_code is None)
    file = native.settings.sync_file
    try:
        with translated():
            native.finish(exit_code=exit_code)
    finally:
        session.release()
    if exit_code is None:
        take_back_exit(file)


@contextlib.contextmanager
def _api(settings: Settings) -> Iterator[Any]:
    import wandb

    with contextlib.ExitStack() as stack:
        stack.callback(set_environment, dict(os.environ))
        set_environment(environment_for(settings, live=False))
        stack.callback(Service().stop)
        with translated():
            api = wandb.Api(api_key=settings.api_key, timeout=20)
        yield api


def _tags(tags: Iterable[str], edits: hub.Edits) -> list[str]:
    removed = set(map(names.tag, edits.removed))
    return [t for t in dict.fromkeys([*tags, *map(names.tag, edits.added)]) if t not in removed]
