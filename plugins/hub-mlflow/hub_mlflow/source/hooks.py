"""The hooks."""

from collections.abc import Iterator
from typing import Any

import msgspec

import hub
from hub_mlflow.settings import Settings, absolute_uri, is_named_in_environment, local_path
from hub_mlflow.source import places
from hub_mlflow.source.copies import Changes
from hub_mlflow.source.reading import Reading
from hub_mlflow.source.store import StoredRun


class Options(msgspec.Struct, kw_only=True):
    artifact_root: str | None = None
    """A folder or URI below which runs' files are read, even if only the store names it."""


class MlflowSource:
    """Reads a database, an ``mlruns`` folder, a server, or a platform that acts as one."""

    @hub.hookimpl
    def hub_recognises(self, place: str) -> bool:
        return places.recognises(place)

    @hub.hookimpl
    def hub_list_runs(
        self, place: str, options: Options, wanted: hub.Wanted
    ) -> Iterator[hub.SourceRun | hub.Damage | hub.LeftOut]:
        root = options.artifact_root and absolute_uri(options.artifact_root)
        for store in places.open_place(place):
            for each in store.runs(wanted):
                if isinstance(each, StoredRun):
                    yield Reading(store, each, root).source_run()
                else:
                    yield each

    @hub.hookimpl
    def hub_read_run(self, run: hub.SourceRun) -> Iterator[hub.SourceItem]:
        reading: Reading = run.handle
        return reading.items()

    @hub.hookimpl
    def hub_find_copy(
        self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]
    ) -> hub.Copy | None:
        if not (run_id := settings.run_id or state.get("run_id")):
            return None
        store = places.open_store(settings, trusted=is_named_in_environment(settings.tracking_uri))
        if (stored := store.find(run_id)) is None:
            return None
        # hub has had the user approve the servers in the settings, but no folder on this machine.
        root = settings.artifact_location
        reading = Reading(store, stored, root if root and local_path(root) is None else None)
        return Changes(reading, run, settings).copy()
