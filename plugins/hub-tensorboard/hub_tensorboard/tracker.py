"""The hooks."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

import hub
from hub.plugins import (
    Variable,
    WriteBuffer,
    captured_text,
    check_storage,
    escape_markdown,
    is_in_memory,
    read_gif,
    read_table,
    read_wav,
    rename,
    require,
    to_json,
)
from hub_tensorboard import summaries
from hub_tensorboard.file_names import Settings
from hub_tensorboard.translation import CONFIG, SHARED_CONFIG, TEXT_SUFFIX

_KINDS = {"simple_value": "scalar", "image": "image", "histo": "histogram", "audio": "audio"}
"""By the field of a summary that holds them."""


class Options(msgspec.Struct, kw_only=True):
    log_dir: str | None = None
    dir: Annotated[str | None, Variable("TENSORBOARD_LOGGING_DIR")] = None
    """Another name for ``log_dir``. The variable is here so that both names win over it."""
    run_dir: str | None = None
    """The very folder of the run's files. It wins over ``log_dir``."""


class TensorBoardTracker:
    """Turns events into summaries, in event files of the run's own."""

    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        return require("tensorboard") or check_storage(
            options.run_dir or options.log_dir or options.dir
        )

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        folder = Settings.choose(run, options.log_dir or options.dir, options.run_dir)
        if folder.shared:
            from hub_tensorboard.mirror import mirror

            folder.yields = mirror.is_filling(folder.log_dir)
        return hub.Prepared(
            destination=folder.log_dir,
            settings=folder,
            inline=is_in_memory(folder.log_dir),
            editable=False,
        )

    @hub.hookimpl
    def hub_mirror(self) -> None:
        from hub_tensorboard.mirror import install, mirror

        mirror.enabled = True
        install()

    @hub.hookimpl
    def hub_native_run(self, run: hub.RunInfo, settings: Settings) -> hub.Native:
        from hub_tensorboard.native import open_writer

        return open_writer(run, settings)

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> str:
        from hub_tensorboard.event_files import EventFiles
        from hub_tensorboard.hparams import HParams
        from hub_tensorboard.row_records import RowRecords

        self._began = run.created
        self._config_tag = SHARED_CONFIG if settings.shared else CONFIG
        self._buffer = WriteBuffer(settings.log_dir, state)
        self._files = EventFiles(run, settings, self._buffer)
        self._hparams = HParams(self._files, self._buffer.state)
        self._kinds: dict[str, str] = self._buffer.state.setdefault("kinds", {})
        self._rows = RowRecords(lambda key: self._tag(key, "scalar"))
        for value in self._files.unchecked():
            self._hparams.found(value)
            if value.metadata.summary_description == summaries.TIMED:
                self._kinds.setdefault(value.tag, "system")
            elif kind := _KINDS.get(value.WhichOneof("value")):
                self._kinds.setdefault(value.tag, kind)
        command = f"tensorboard --logdir {shlex.quote(settings.log_dir)}"
        return f"{command} --reload_multifile=true" if settings.shared else command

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
            block = summaries.verbatim(to_json(params.values, indent=2))
            step = self._buffer.step_at(params.time)
            self._files.add_text(self._config_tag, block, params.time, step)

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        self._hparams.show(batch[0].time)
        for row in self._buffer.new_rows(batch):
            self._buffer.add(self._rows.of(row), row.step)

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        if self._buffer.is_new(text):
            self._files.add_text(text.key + TEXT_SUFFIX, text.value, text.time, text.step)

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        self._add(image, "image", summaries.image(path.read_bytes()), image.caption)

    @hub.hookimpl
    def hub_log_audio(self, audio: hub.Audio, path: Path) -> None:
        self._add(audio, "audio", summaries.audio(read_wav(path)), audio.caption)

    @hub.hookimpl
    def hub_log_video(self, video: hub.Video, path: Path) -> None:
        self._add(video, "image", summaries.image(read_gif(path)), video.caption)

    @hub.hookimpl
    def hub_log_histogram(self, histogram: hub.Histogram) -> None:
        self._add(histogram, "histogram", summaries.histogram(histogram))

    @hub.hookimpl
    def hub_log_table(self, table: hub.Table, path: Path) -> None:
        markdown, images = summaries.table(read_table(path))
        if self._buffer.is_new(table):
            key = self._part(table)
            self._files.add_value(
                key + TEXT_SUFFIX, summaries.text(markdown), table.time, table.step
            )
            if images:
                tag = self._tag(f"{key}/images", "cells")
                self._files.add_value(tag, summaries.images(images), table.time, table.step)

    @hub.hookimpl
    def hub_log_system(self, system: hub.System) -> None:
        if self._buffer.is_new(system):
            for key, value in system.values.items():
                self._add_timed(f"system/{key}", {"simple_value": value}, system.time)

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
        return self._buffer.flush(self._write)

    @hub.hookimpl
    def hub_close(self, time: float) -> None:
        self._hparams.show(time)
        self._buffer.close(self._write)

    def _write(self, data: bytes) -> tuple[str, int]:
        self._hparams.write_changes()
        return self._files.write(data)

    def _add(
        self,
        event: hub.Image | hub.Audio | hub.Video | hub.Histogram,
        kind: str,
        value: summaries.Value,
        caption: str | None = None,
    ) -> None:
        if self._buffer.is_new(event):
            self._files.add_value(tag := self._tag(event.key, kind), value, event.time, event.step)
            if caption:  # TensorBoard has a description for a tag, but none for a step.
                text = escape_markdown(caption)
                self._files.add_text(f"{tag}/caption{TEXT_SUFFIX}", text, event.time, event.step)

    def _add_captured(self, event: hub.Event, path: Path | None = None) -> None:
        key, text = captured_text(event, path)
        if self._buffer.is_new(event):
            self._add_timed(key, summaries.text(summaries.verbatim(text)), event.time)

    def _add_timed(self, key: str, value: summaries.Value, time: float) -> None:
        step = self._buffer.timed_step(key, time - self._began)
        self._files.add_timed(self._tag(key, "system"), value, time, step)

    def _part(self, table: hub.Table) -> str:
        """The page shows one text for a tag and step, so a step's further rows get further tags."""
        parts = self._buffer.state.setdefault("parts", {})
        step, count = parts.get(table.key, (None, 0))
        count = count + 1 if table.append and step == table.step else 1
        parts[table.key] = table.step, count
        return table.key if count == 1 else f"{table.key}/part {count}"

    def _tag(self, key: str, kind: str) -> str:
        """TensorBoard shows only the kind of data that a tag had first."""
        if self._kinds.setdefault(key, kind) == kind:
            return key
        return rename(f"{key}\0{kind}", f"{key} ({kind})")
