"""The hooks. They import the rest when they need it, since every source is asked about a place."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

import hub
from hub.plugins import LogTree, has_logs, is_running, is_url, require
from hub_wandb import names
from hub_wandb.config import plain
from hub_wandb.positions import ROW_KEY
from hub_wandb.settings import Settings
from hub_wandb.source import server

_KINDS = (
    *("metrics", "params", "text", "histogram", "artifact"),
    *("image", "table", "audio", "video", "html"),
)
_NAMES = {"metrics": names.metric, "histogram": names.metric, "artifact": names.artifact}


class Options(msgspec.Struct, kw_only=True):
    api_key: str | None = None


class WandbSource:
    """Reads ``.wandb`` files with their folders, and projects on a server."""

    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("wandb")

    @hub.hookimpl
    def hub_recognises(self, place: str) -> bool:
        return server.is_project(place) if is_url(place) else has_logs(place, _is_run_file)

    @hub.hookimpl
    def hub_list_runs(
        self, place: str, options: Options, wanted: hub.Wanted
    ) -> Iterator[hub.SourceRun | hub.Damage]:
        from hub_wandb.source import local_run, openings, server_runs

        if place.startswith(("wandb://", "http://", "https://")):
            yield from server_runs.list_runs(server.settings_for(place, options.api_key), wanted)
            return
        if is_url(place):
            raise hub.SourceError(f"W&B's files are read only from a disk. Download {place} first.")
        tree = LogTree(place, _is_run_file)
        yield from tree.damage
        for run in openings.runs_in(file.path for each in tree.folders.values() for file in each):
            if isinstance(run, hub.Damage):
                yield run
            else:
                yield openings.describe(run, partial(local_run.read_openings, run, None))

    @hub.hookimpl
    def hub_read_run(self, run: hub.SourceRun) -> Iterator[hub.SourceItem]:
        yield from run.handle()

    @hub.hookimpl
    def hub_find_copy(self, run: hub.RunInfo, settings: dict[str, Any]) -> hub.Copy | None:
        from hub_wandb.source import server_runs

        typed = msgspec.convert(settings, Settings)  # Saved ones may have more keys.
        column = names.STEP if typed.borrowed else ROW_KEY
        found = (_offline_copy if typed.offline else server_runs.find_copy)(typed, column)
        if found is None:
            return None
        # In the script's own run, hub's row may join one of the script's, and take its time.
        return hub.Copy(
            run=found,
            kinds=_KINDS,
            key=lambda kind, key: names.restored(_NAMES.get(kind, names.media)(key)),
            params=lambda params: {
                names.restored(names.param(key)): plain(value) for key, value in params.items()
            },
            time_error=None if typed.borrowed else 0.001,
            statuses=None if typed.borrowed or is_running(run) else {},
            shared=typed.borrowed,
        )


def _offline_copy(settings: Settings, hubs_column: str) -> hub.SourceRun | None:
    from hub_wandb.run_file import files_of
    from hub_wandb.source import local_run, openings

    found = sorted(map(openings.Opening, files_of(settings)), key=lambda o: o.description.start)
    read = partial(local_run.read_openings, found, hubs_column)
    return openings.describe(found, read) if found else None


def _is_run_file(name: str) -> bool:
    return name.endswith(".wandb") and name != ".wandb"
