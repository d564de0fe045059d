"""The hooks."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

import hub
from hub.plugins import (
    LogFolder,
    WriteBuffer,
    check_storage,
    is_in_memory,
    rename,
    require,
    to_json,
)
from hub_visualdl import hparams
from hub_visualdl.record_file import META, RecordFile

CONFIG = "config"
_RESERVED = dict.fromkeys((CONFIG, META, hparams.TAG, "former"), "reserved")


class Options(msgspec.Struct, kw_only=True):
    log_dir: str | None = None
    dir: str | None = None
    """Another name for ``log_dir``."""
    run_dir: str | None = None
    """The very folder of the run's files. It wins over ``log_dir``."""


class VisualDLTracker:
    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        return require("visualdl") or check_storage(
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
        from hub_visualdl.native import open_writer

        return open_writer(run, settings)

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: LogFolder, state: dict[str, Any]) -> str:
        self._id = run.id
        self._buffer = WriteBuffer(settings.log_dir, state)
        self._file = RecordFile(run, settings, self._buffer)
        self._load(first=True)
        return f"visualdl --logdir {shlex.quote(settings.log_dir)}"

    @hub.hookimpl
    def hub_rewind(self, step: int) -> None:
        self._flush(now=True)
        self._file.drop(lambda value: value.id > step and value.tag not in _RESERVED)
        self._buffer.forget_after(step)
        self._load(first=False)

    @hub.hookimpl
    def hub_log_params(self, params: hub.Params) -> None:
        if self._buffer.is_new(params):
            timestamp, step = _milliseconds(params.time), self._buffer.step_at(params.time)
            self._hparams.add_params(params.values, timestamp)
            text = {"encoded_text_string": to_json(params.values, indent=2)}
            self._file.add(tag=CONFIG, id=step, timestamp=timestamp, text=text)

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        for row in self._buffer.new_rows(batch):
            for key, value in row.values.items():
                self._add(row, key, "value", value)

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        if self._buffer.is_new(text):
            self._add(text, text.key, "text", {"encoded_text_string": text.value})

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        if self._buffer.is_new(image):
            self._add(image, image.key, "image", {"encoded_image_string": path.read_bytes()})

    @hub.hookimpl
    def hub_log_histogram(self, histogram: hub.Histogram) -> None:
        if self._buffer.is_new(histogram):
            bins = {"hist": histogram.counts, "bin_edges": histogram.edges}
            self._add(histogram, histogram.key, "histogram", bins)

    @hub.hookimpl
    def hub_flush(self) -> dict[str, int] | None:
        return self._flush(now=False)

    @hub.hookimpl
    def hub_close(self) -> None:
        self._hparams.write()
        self._buffer.close(self._file.write)

    def _flush(self, *, now: bool) -> dict[str, int] | None:
        self._hparams.write()
        return self._buffer.flush(self._file.write, now=now)

    def _load(self, *, first: bool) -> None:
        """Go on from what the file holds."""
        self._hparams = hparams.HParams(self._file, self._id)
        self._kinds = dict(_RESERVED)
        self._tags: dict[tuple[str, str], str] = {}
        for place, value, own in self._file.read():
            kind = value.WhichOneof("one_value")
            if own and value.tag == hparams.TAG:
                self._hparams.found(place, value)
            elif own and first:
                self._file.found(place, value)
            if value.tag not in self._kinds:
                self._claim(value.tag, kind, value.timestamp)

    def _add(
        self,
        event: hub.Metrics | hub.Text | hub.Image | hub.Histogram,
        key: str,
        kind: str,
        content: Any,
    ) -> None:
        timestamp = _milliseconds(event.time)
        tag = self._tags.get((key, kind)) or self._choose_tag(key, kind, timestamp)
        self._file.add(tag=tag, id=event.step, timestamp=timestamp, **{kind: content})

    def _choose_tag(self, key: str, kind: str, timestamp: int) -> str:
        """VisualDL reads ``%`` as ``/``, and all of a tag's values as the kind of its first."""
        cleaned = key.replace("%", "pct")
        tag = rename(key, cleaned)
        if self._kinds.get(tag, kind) != kind:
            tag = rename(f"{key}\0{kind}", f"{cleaned} ({'scalar' if kind == 'value' else kind})")
        self._claim(tag, kind, timestamp)
        self._tags[key, kind] = tag
        return tag

    def _claim(self, tag: str, kind: str, timestamp: int) -> None:
        self._kinds[tag] = kind
        if kind == "value":
            self._hparams.add_metric(tag, timestamp)


def _milliseconds(time: float) -> int:
    return round(time * 1000)
