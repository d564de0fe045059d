"""The source's hooks."""

from collections.abc import Iterator

import hub
from hub.plugins import LogFile, LogTree, as_json, float32, has_logs, require
from hub_tensorboard.file_names import FileNames, Settings

_KINDS = (
    *("metrics", "params", "text", "html", "table", "image", "video", "audio", "histogram"),
    *("system", "git", "diff", "versions"),
)


class TensorBoardSource:
    @hub.hookimpl
    def hub_check(self) -> hub.Unavailable | None:
        return require("tensorboard")

    @hub.hookimpl
    def hub_recognises(self, place: str) -> bool:
        return has_logs(place, _is_event_file)

    @hub.hookimpl
    def hub_list_runs(self, place: str) -> Iterator[hub.SourceRun | hub.Damage]:
        from hub_tensorboard.folders import PROJECTOR, Folders

        return Folders(LogTree(place, lambda x: _is_event_file(x) or x == PROJECTOR)).runs()

    @hub.hookimpl
    def hub_read_run(self, run: hub.SourceRun) -> Iterator[hub.SourceItem]:
        yield from run.handle.read()

    @hub.hookimpl
    def hub_find_copy(self, run: hub.RunInfo, settings: Settings) -> hub.Copy | None:
        from hub_tensorboard.folders import identify
        from hub_tensorboard.run_files import Part, RunFiles

        folder = settings.of(run)
        names = FileNames(run.id, folder, settings)
        if not ((own := names.own()) or names.others()):
            return None
        files = [LogFile(folder / name, (folder / name).stat().st_size) for name in own]
        for file in files:
            identify(file)
        handle = RunFiles([Part(file) for file in files], copy_of=run)
        found = hub.SourceRun(
            key=run.id, store=str(folder), name=run.name, created=run.created, handle=handle
        )
        return hub.Copy(run=found, kinds=_KINDS, number=float32, params=as_json)


def _is_event_file(name: str) -> bool:
    return "tfevents" in name
