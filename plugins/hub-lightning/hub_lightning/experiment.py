"""``logger.experiment``: the hub run, with the methods that scripts know from ``SummaryWriter``."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

import hub
from hub.plugins import warn
from hub_lightning.callback import LoggerCallback


class Experiment:
    """Opens the run on first use: Lightning asks for this before it loads a checkpoint."""

    def __init__(self, callback: LoggerCallback) -> None:
        self._callback = callback

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._callback.open(), name)

    def add_scalar(
        self, tag: str, scalar_value: Any, global_step: int | None = None, *_: Any, **__: Any
    ) -> None:
        self._log_value(tag, scalar_value, global_step)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        *_: Any,
        **__: Any,
    ) -> None:
        self._log_value(main_tag, tag_scalar_dict, global_step)

    def add_text(
        self, tag: str, text_string: str, global_step: int | None = None, *_: Any, **__: Any
    ) -> None:
        self._log_value(tag, str(text_string), global_step)

    def add_histogram(
        self, tag: str, values: Any, global_step: int | None = None, *_: Any, **__: Any
    ) -> None:
        self._log("histogram", tag, values, global_step)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        axes = dataformats.upper()
        order = [axes.index(axis) for axis in "NHWC" if axis in axes]
        pixels = torch.as_tensor(img_tensor).permute(order)
        if "N" not in axes:
            self._log("image", tag, pixels, global_step)
        for index, image in enumerate(pixels if "N" in axes else ()):
            self._log("image", f"{tag}/{index}", image, global_step)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: int | None = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        from matplotlib import pyplot

        self._log_value(tag, figure, global_step)
        for each in (figure if isinstance(figure, list) else [figure]) if close else ():
            pyplot.close(each)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: int | None = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        self._log("audio", tag, snd_tensor, global_step, sample_rate=sample_rate)

    def add_video(
        self,
        tag: str,
        vid_tensor: Any,
        global_step: int | None = None,
        fps: float = 4,
        walltime: float | None = None,
    ) -> None:
        self._log("video", tag, vid_tensor, global_step, fps=fps)

    def add_hparams(
        self, hparam_dict: Any, metric_dict: Mapping[str, Any], *_: Any, **__: Any
    ) -> None:
        self._callback.log_params(hparam_dict)
        for key, value in metric_dict.items():
            self.add_scalar(key, value)

    def _log_value(self, key: str, value: Any, step: int | None) -> None:
        self._callback.log_as_given({key: value}, step)

    def _log(self, kind: Any, key: str, value: Any, step: int | None, **arguments: Any) -> None:
        self._log_value(key, hub.Media(kind, value, arguments), step)


class TolerantExperiment(Experiment):
    """``if self.logger: self.logger.experiment.add_graph(...)`` must not raise for hub's sake."""

    def __init__(self, callback: LoggerCallback, missed: set[str]) -> None:
        super().__init__(callback)
        self._missed = missed

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
        if name not in self._missed:
            self._missed.add(name)
            warn(f"hub has no place for what logger.experiment.{name} is given.")
        return _nothing

    @property
    def config(self) -> "_Entries":
        """As in W&B's run."""
        return _Entries(self._callback.log_params)

    @property
    def summary(self) -> "_Entries":
        return _Entries(self.log)

    def log(
        self,
        values: Mapping[str, Any],
        step: int | None = None,
        commit: bool | None = None,
        *,
        prefix: str | None = None,
    ) -> None:
        """Takes the arguments of both hub's run and W&B's."""
        self._callback.log_as_given({prefix: values} if prefix else values, step)


class _Entries:
    def __init__(self, store: Callable[[Any], None]) -> None:
        self._store = store

    def update(self, values: Any, **_: Any) -> None:
        self._store(values)

    def __setitem__(self, key: str, value: Any) -> None:
        self._store({key: value})


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass
