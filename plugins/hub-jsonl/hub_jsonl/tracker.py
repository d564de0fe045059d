"""The hooks."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

import hub
from hub.plugins import absolute
from hub_jsonl.lines import epoch_of, to_lines
from hub_jsonl.loss_file import LossFile


class Options(msgspec.Struct, kw_only=True):
    dir: str | None = None
    filename: str = "training_logs.jsonl"
    all_metrics: bool = False


class Settings(msgspec.Struct, kw_only=True, omit_defaults=True):
    path: str
    """Absolute, or else within the run's folder, which may move before it is synced."""
    all_metrics: bool = False


class JsonlTracker:
    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        name = options.filename
        if name in ("", ".", "..") or "\0" in name or os.path.basename(name) != name:
            raise hub.OptionError(
                f"The filename for jsonl is {name!r}, which is no file's name."
                " Give a name such as 'losses.jsonl', and its folder as the option dir."
            )
        folder = options.dir or run.start.output_dir
        if folder and ("://" in folder or "\0" in folder):
            raise hub.OptionError(
                f"jsonl cannot write in {folder!r}. Give a local or mounted folder as its dir."
            )
        path = os.path.join(absolute(folder), name) if folder else name
        return hub.Prepared(
            destination=path if folder else f"{name} in the run's folder",
            settings=Settings(path=path, all_metrics=options.all_metrics),
            wait_at_train_end=True,
        )

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> str:
        path = Path(run.dir, settings.path)
        self._file = LossFile(path, state.get("checked", 0))
        self._all_metrics, self._state = settings.all_metrics, state
        return f"tail -f {shlex.quote(str(path))}"

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        step, epoch = self._state.get("step"), self._state.get("epoch")
        lines: list[bytes] = []
        for row in batch:
            step, epoch = row.step, epoch_of(row, epoch if row.step == step else None)
            lines += to_lines(row, epoch, all_metrics=self._all_metrics)
        if lines:
            self._file.append(lines)
        self._state.update(checked=self._file.checked, step=step, epoch=epoch)
