"""The hooks."""

import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

import hub
from hub.plugins import (
    LogFolder,
    Variable,
    WriteBuffer,
    check_storage,
    is_in_memory,
    rename,
    require,
    to_json,
)

_TEXT = "/text_summary"
"""Ends a text's tag, as it does in torch."""
_KINDS = {"simple_value": "scalar", "image": "image", "histo": "histogram"}
"""By the field of a summary that holds them."""


class Options(msgspec.Struct, kw_only=True):
    log_dir: str | None = None
    dir: Annotated[str | None, Variable("TENSORBOARD_LOGGING_DIR")] = None
    """Another name for ``log_dir``. The variable is here so that both names win over it."""
    run_dir: str | None = None
    """The very folder of the run's files. It wins over ``log_dir``."""


class TensorBoardTracker:
    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        return require("tensorboard") or check_storage(
            options.run_dir or options.log_dir or options.dir
        )

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        folder = LogFolder.choose(run, options.log_dir or options.dir, options.run_dir)
        return hub.Prepared(
            destination=folder.log_dir, settings=folder, inline=is_in_memory(folder.log_dir)
        )

    @hub.hookimpl
    def hub_native_run(self, run: hub.RunInfo, settings: LogFolder) -> hub.Native:
        from hub_tensorboard.native import open_writer

        return open_writer(run, settings)

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: LogFolder, state: dict[str, Any]) -> str:
        from hub_tensorboard.event_files import EventFiles
        from hub_tensorboard.hparams import HParams

        self._buffer = WriteBuffer(settings.log_dir, state)
        self._files = EventFiles(run, settings, self._buffer)
        self._hparams = HParams(self._files, self._buffer.state)
        self._kinds: dict[str, str] = self._buffer.state.setdefault("kinds", {})
        for value in self._files.unchecked():
            self._hparams.found(value)
            if kind := _KINDS.get(value.WhichOneof("value")):
                self._kinds.setdefault(value.tag, kind)
        return f"tensorboard --logdir {shlex.quote(settings.log_dir)}"

    @hub.hookimpl
    def hub_rewind(self, step: int) -> None:
        self._buffer.flush(self._write, now=True)
        self._buffer.forget_after(step)
        self._files.abandon_after(step)
        self._buffer.flush(self._write, now=True)

    @hub.hookimpl
    def hub_log_params(self, params: hub.Params) -> None:
        if self._buffer.is_new(params):
            self._hparams.add(params.values, params.time)
            block = textwrap.indent(to_json(params.values, indent=2), "    ")
            step = self._buffer.step_at(params.time)
            self._files.add_text("config" + _TEXT, block, params.time, step)

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        self._hparams.show(batch[0].time)
        for row in self._buffer.new_rows(batch):
            values = [
                {"tag": self._tag(key, "scalar"), "simple_value": value}
                for key, value in row.values.items()
            ]
            self._files.add(row.step, wall_time=row.time, summary={"value": values})

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        if self._buffer.is_new(text):
            self._files.add_text(text.key + _TEXT, text.value, text.time, text.step)

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        self._add(image, "image", {"encoded_image_string": path.read_bytes()})

    @hub.hookimpl
    def hub_log_histogram(self, histogram: hub.Histogram) -> None:
        histo = {
            "min": histogram.min,
            "max": histogram.max,
            "num": sum(histogram.counts),
            "sum": histogram.sum,
            "sum_squares": histogram.sum_squares,
            "bucket_limit": histogram.edges[1:],
            "bucket": histogram.counts,
        }
        self._add(histogram, "histo", histo)

    @hub.hookimpl
    def hub_flush(self) -> dict[str, int] | None:
        return self._buffer.flush(self._write)

    @hub.hookimpl
    def hub_close(self, time: float) -> None:
        self._hparams.show(time)
        self._buffer.close(self._write)

    def _write(self, data: bytes) -> tuple[str, int]:
        self._hparams.write_changes()
        return self._files.write(data)

    def _add(self, event: hub.Image | hub.Histogram, field: str, content: Any) -> None:
        if self._buffer.is_new(event):
            value = {"tag": self._tag(event.key, _KINDS[field]), field: content}
            self._files.add(event.step, wall_time=event.time, summary={"value": [value]})

    def _tag(self, key: str, kind: str) -> str:
        """TensorBoard shows only the kind of data that a tag had first."""
        if self._kinds.setdefault(key, kind) == kind:
            return key
        return rename(f"{key}\0{kind}", f"{key} ({kind})")
