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
    captured_text,
    check_storage,
    is_in_memory,
    read_gif,
    read_table,
    read_wav,
    rename,
    require,
    to_json,
)
from hub_visualdl import hparams
from hub_visualdl.record_file import META, RecordFile
from hub_visualdl.row_records import RowRecords
from hub_visualdl.tables import table_text

CONFIGS = ("config", "hub/config")
"""The text of the params, and its tag among another writer's records."""
_RESERVED = dict.fromkeys((*CONFIGS, META, hparams.TAG, "former"), "reserved")

Media = hub.Image | hub.Audio | hub.Video


class Options(msgspec.Struct, kw_only=True):
    log_dir: str | None = None
    dir: str | None = None
    """Another name for ``log_dir``."""
    run_dir: str | None = None
    """The very folder of the run's files. It wins over ``log_dir``."""


class VisualDLTracker:
    """Turns events into records, in the one file that VisualDL shows of a folder."""

    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        return require("visualdl") or check_storage(
            options.run_dir or options.log_dir or options.dir
        )

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        folder = LogFolder.choose(run, options.log_dir or options.dir, options.run_dir)
        return hub.Prepared(
            destination=folder.log_dir,
            settings=folder,
            inline=is_in_memory(folder.log_dir),
            editable=False,
        )

    @hub.hookimpl
    def hub_mirror(self) -> None:
        from hub_visualdl.mirror import install, mirror

        mirror.enabled = True
        install()

    @hub.hookimpl
    def hub_native_run(self, run: hub.RunInfo, settings: LogFolder) -> hub.Native:
        from hub_visualdl.native import open_writer

        return open_writer(run, settings)

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: LogFolder, state: dict[str, Any]) -> str:
        self._id, self._began = run.id, run.created
        self._config_tag = CONFIGS[settings.shared]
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
            self._file.add(tag=self._config_tag, id=step, timestamp=timestamp, text=text)

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        for row in self._buffer.new_rows(batch):
            self._buffer.add_all(self._rows.of(row, _milliseconds(row.time)), row.step)

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        if self._buffer.is_new(text):
            self._add(text, text.key, "text", {"encoded_text_string": text.value})

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        self._add_media(image, "image", {"encoded_image_string": path.read_bytes()})

    @hub.hookimpl
    def hub_log_video(self, video: hub.Video, path: Path) -> None:
        self._add_media(video, "image", {"encoded_image_string": read_gif(path)})

    @hub.hookimpl
    def hub_log_audio(self, audio: hub.Audio, path: Path) -> None:
        wav = read_wav(path)
        content = {
            "sample_rate": wav.sample_rate,
            "num_channels": wav.channels,
            "length_frames": wav.frames,
            "encoded_audio_string": wav.data,
            "content_type": "audio/wav",
        }
        self._add_media(audio, "audio", content)

    @hub.hookimpl
    def hub_log_table(self, table: hub.Table, path: Path) -> None:
        text, images = table_text(read_table(path))
        if self._buffer.is_new(table):
            self._add(table, table.key, "text", {"encoded_text_string": text})
            for number, data in enumerate(images, 1):
                key = f"{table.key}/image {number}"
                self._add(table, key, "image", {"encoded_image_string": data})

    @hub.hookimpl
    def hub_log_system(self, system: hub.System) -> None:
        if self._buffer.is_new(system):
            for key, value in system.values.items():
                self._add_timed(f"system/{key}", system.time, value=value)

    @hub.hookimpl
    def hub_log_histogram(self, histogram: hub.Histogram) -> None:
        if self._buffer.is_new(histogram):
            bins = {"hist": histogram.counts, "bin_edges": histogram.edges}
            self._add(histogram, histogram.key, "histogram", bins)

    @hub.hookimpl
    def hub_log_console(self, console: hub.Console) -> None:
        self._add_captured(console)

    @hub.hookimpl
    def hub_log_git(self, git: hub.Git) -> None:
        self._add_captured(git)

    @hub.hookimpl
    def hub_log_diff(self, diff: hub.Diff, path: Path) -> None:
        self._add_captured(diff, path)

    @hub.hookimpl
    def hub_log_versions(self, versions: hub.Versions) -> None:
        self._add_captured(versions)

    @hub.hookimpl
    def hub_log_traceback(self, traceback: hub.Traceback) -> None:
        self._add_captured(traceback)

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
        self._rows = RowRecords(lambda key, at: self._tag(key, "value", at), self._file.encode)
        for stored in self._file.read():
            place, value, own, timed = stored
            kind = "system" if timed else value.WhichOneof("one_value")
            if own and value.tag == hparams.TAG:
                self._hparams.found(place, value)
            elif own and first:
                self._file.found(stored)
            if value.tag not in self._kinds:
                self._claim(value.tag, kind, value.timestamp)

    def _add(
        self,
        event: hub.Text | hub.Histogram | hub.Table | Media,
        key: str,
        kind: str,
        content: Any,
    ) -> None:
        timestamp = _milliseconds(event.time)
        tag = self._tag(key, kind, timestamp)
        self._file.add(tag=tag, id=event.step, timestamp=timestamp, **{kind: content})

    def _add_media(self, event: Media, kind: str, content: Any) -> None:
        if self._buffer.is_new(event):
            self._add(event, event.key, kind, content)
            if event.caption:
                self._add(
                    event, f"{event.key}/caption", "text", {"encoded_text_string": event.caption}
                )

    def _add_captured(self, event: hub.Event, path: Path | None = None) -> None:
        key, text = captured_text(event, path)
        if self._buffer.is_new(event):
            self._add_timed(key, event.time, text={"encoded_text_string": text})

    def _add_timed(self, key: str, time: float, **content: Any) -> None:
        timestamp, step = _milliseconds(time), self._buffer.timed_step(key, time - self._began)
        tag = self._tag(key, "system", timestamp)
        self._file.add_timed(tag=tag, id=step, timestamp=timestamp, **content)

    def _tag(self, key: str, kind: str, timestamp: int) -> str:
        """VisualDL reads ``%`` as ``/``, and all of a tag's values as the kind of its first."""
        if known := self._tags.get((key, kind)):
            return known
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
