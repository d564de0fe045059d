"""The hooks."""

import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

import hub
from hub.plugins import absolute, env_text, require, run_folder, to_json
from hub_tensorboard.event_file import EventFile


class Options(msgspec.Struct, kw_only=True):
    log_dir: str | None = None
    dir: str | None = None
    """Another name for ``log_dir``."""

    def chosen(self) -> str | None:
        return self.log_dir or self.dir or env_text("TENSORBOARD_LOGGING_DIR")


class Settings(msgspec.Struct):
    log_dir: str


class TensorBoardTracker:
    @hub.hookimpl
    def hub_check(self, options: Options) -> hub.Unavailable | None:
        if "://" in (options.chosen() or ""):
            return hub.Unavailable("its log_dir is a URL", "Give a local or mounted folder.")
        return require("tensorboard")

    @hub.hookimpl
    def hub_prepare(self, run: hub.RunInfo, options: Options) -> hub.Prepared:
        log_dir = absolute(options.chosen() or run.start.log_dir or "runs")
        return hub.Prepared(destination=log_dir, settings=Settings(log_dir))

    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo, settings: Settings, state: dict[str, Any]) -> str:
        self._file = EventFile(run_folder(Path(settings.log_dir), run))
        self._state = state
        if self._file.is_first:
            self._start_at(0)  # One of TensorBoard's loaders ignores a run's first start event.
        self._file.flush()
        return f"tensorboard --logdir {shlex.quote(settings.log_dir)}"

    @hub.hookimpl
    def hub_rewind(self, step: int) -> None:
        self._start_at(step + 1)

    @hub.hookimpl
    def hub_log_params(self, params: hub.Params) -> None:
        # The HParams page reads one record only, so it waits until the first metrics come.
        if not self._state.get("has_hparams"):
            self._state.setdefault("hparams", {}).update(
                (key, value if _is_hparam(value) else to_json(value).strip('"'))
                for key, value in params.values.items()
            )
        block = textwrap.indent(to_json(params.values, indent=2), "    ")
        self._text("config", block, params.time, self._state.get("step", 0))

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        self._write_hparams(batch[0].time)
        for row in batch:
            values = [{"tag": key, "simple_value": value} for key, value in row.values.items()]
            self._file.add(wall_time=row.time, step=row.step, summary={"value": values})
        self._state["step"] = batch[-1].step

    @hub.hookimpl
    def hub_log_text(self, text: hub.Text) -> None:
        self._text(text.key, text.value, text.time, text.step)

    @hub.hookimpl
    def hub_log_image(self, image: hub.Image, path: Path) -> None:
        value = {"tag": image.key, "image": {"encoded_image_string": path.read_bytes()}}
        self._file.add(wall_time=image.time, step=image.step, summary={"value": [value]})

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
        summary = {"value": [{"tag": histogram.key, "histo": histo}]}
        self._file.add(wall_time=histogram.time, step=histogram.step, summary=summary)

    @hub.hookimpl
    def hub_flush(self) -> None:
        self._file.flush()

    @hub.hookimpl
    def hub_close(self, time: float) -> None:
        self._write_hparams(time)
        self._file.flush()

    def _start_at(self, step: int) -> None:
        """Readers drop what they have from this step on."""
        self._file.add(step=step, session_log={"status": "START"})

    def _text(self, key: str, text: str, time: float, step: int) -> None:
        value = {
            "tag": f"{key}/text_summary",  # As torch names it. A tag can hold one kind of data.
            "metadata": {"plugin_data": {"plugin_name": "text"}},
            "tensor": {"dtype": "DT_STRING", "string_val": [text.encode()]},
        }
        self._file.add(wall_time=time, step=step, summary={"value": [value]})

    def _write_hparams(self, time: float) -> None:
        if hparams := self._state.pop("hparams", None):
            from tensorboard.plugins.hparams.summary_v2 import hparams_pb

            self._file.add(wall_time=time, summary=hparams_pb(hparams, start_time_secs=time))
            self._state["has_hparams"] = True


def _is_hparam(value: object) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and value - value == 0)
