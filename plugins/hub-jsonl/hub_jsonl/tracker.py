"""The hooks."""

import os
import shlex
from collections.abc import Sequence
from typing import Any

import msgspec

import hub
from hub.plugins import WriteBuffer, absolute, check_storage, is_in_memory, is_url, to_path
from hub_jsonl.lines import epoch_of, to_lines
from hub_jsonl.loss_file import LossFile


class Options(msgspec.Struct, kw_only=True):
    dir: str | None = None
    filename: str = "training_logs.jsonl"
    all_metrics: bool = False


class Settings(msgspec.Struct, kw_only=True, omit_defaults=True):
    path: str
    """Absolute or a URL, or else within the run's folder, which may move before it is synced."""
    all_metrics: bool = False

    def place(self, run: hub.RunInfo) -> str:
        return self.path if is_url(self.path) else os.path.join(run.dir, self.path)


class JsonlTracker:
    """Appends a line for each loss, or for each metric, to one file."""

    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        return check_storage(options.dir)

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        name = options.filename
        if name in ("", ".", "..") or "\0" in name or os.path.basename(name) != name:
            raise hub.OptionError(
                f"The filename for jsonl is {name!r}, which is no file's name."
                " Give a name such as 'losses.jsonl', and its folder as the option dir."
            )
        folder = options.dir or run.start.output_dir
        if folder and "\0" in folder:
            raise hub.OptionError(f"jsonl cannot write in {folder!r}. Give a folder as its dir.")
        path = _join(absolute(folder), name) if folder else name
        return hub.Prepared(
            destination=path if folder else f"{name} in the run's folder",
            settings=Settings(path=path, all_metrics=options.all_metrics),
            inline=is_in_memory(path),
            wait_at_train_end=True,
            editable=False,
        )

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> str:
        place = settings.place(run)
        self._buffer = WriteBuffer(place, state)
        self._file = LossFile(to_path(place), run.id, state.get("checked", 0))
        self._all_metrics = settings.all_metrics
        return place if is_url(place) else f"tail -f {shlex.quote(place)}"

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        state = self._buffer.state
        step, epoch = state["step"], state.get("epoch")
        for row in self._buffer.new_rows(batch):
            step, epoch = row.step, epoch_of(row, epoch if row.step == step else None)
            for line in to_lines(row, epoch, all_metrics=self._all_metrics):
                self._buffer.add(line, step)
        state["epoch"] = epoch

    @hub.hookimpl
    def hub_flush(self) -> dict[str, int] | None:
        return self._buffer.flush(self._file.append)

    @hub.hookimpl
    def hub_close(self) -> None:
        self._buffer.close(self._file.append)


def _join(folder: str, name: str) -> str:
    return f"{folder.removesuffix('/')}/{name}" if is_url(folder) else os.path.join(folder, name)
