"""The source's hooks."""

from collections.abc import Iterator

import hub
from hub.plugins import LogFile, LogFolder, LogTree, as_json, float32, has_logs, names_in, require

_KINDS = (
    *("metrics", "params", "text", "html", "table", "image", "video", "audio", "histogram"),
    *("system", "console", "git", "diff", "versions"),
)


class VisualDLSource:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("visualdl")

    @hub.hookimpl
    def hub_recognises(self, place: str) -> bool:
        return has_logs(place, _is_record_file)

    @hub.hookimpl
    def hub_list_runs(self, place: str) -> Iterator[hub.SourceRun | hub.Damage]:
        from hub_visualdl.folders import runs_in

        return runs_in(LogTree(place, lambda name: _is_record_file(name) or "vdlgraph" in name))

    @hub.hookimpl
    def hub_read_run(self, run: hub.SourceRun) -> Iterator[hub.SourceItem]:
        yield from run.handle.read()

    @hub.hookimpl
    def hub_find_copy(self, run: hub.RunInfo, settings: LogFolder) -> hub.Copy | None:
        from hub_visualdl.run_files import RunFiles

        folder = settings.of(run)
        if not (paths := [folder / name for name in names_in(folder) if _is_record_file(name)]):
            return None
        parts = [(LogFile(path, path.stat().st_size), "") for path in paths]
        handle = RunFiles(parts, hubs=not settings.shared, copy_of=run)
        found = hub.SourceRun(
            key=run.id, store=str(folder), name=run.name, created=run.created, handle=handle
        )
        return hub.Copy(run=found, kinds=_KINDS, number=float32, params=as_json)


def _is_record_file(name: str) -> bool:
    return "vdlrecords" in name
