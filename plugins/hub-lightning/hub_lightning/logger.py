"""``HubLogger``."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from lightning.pytorch.loggers import CSVLogger, Logger
from lightning.pytorch.plugins.environments import SLURMEnvironment

import hub
from hub.plugins import is_url
from hub.training import Lifecycle, checked_arguments, given_arguments
from hub_lightning import in_use, media, private
from hub_lightning.callback import LoggerCallback
from hub_lightning.experiment import Experiment
from hub_lightning.relay import Relay


class HubLogger(Logger):
    """Reports a ``Trainer`` or a ``Fabric`` to hub.

    Takes the arguments of ``hub.init``, and ``log_model`` and ``watch``. ``trial`` holds the
    params of one trial of a search. If a hub run is open, the logger writes there. Otherwise each
    ``fit`` gets a run, which stays open for ``validate`` and ``test`` until the next one starts,
    ``finish()`` is called or the process ends.

    ``name``, ``version`` and the folders are those of Lightning's default logger, not the run's:
    Lightning makes the path of checkpoints from them.
    """

    @checked_arguments
    def __init__(
        self,
        project: str | None = None,
        *,
        name: str | None = None,
        id: str | None = None,
        resume: bool | None = None,
        from_step: int | None = None,
        config: Any = None,
        tags: Iterable[str] | None = None,
        notes: str | None = None,
        group: str | None = None,
        parent: str | hub.Run | None = None,
        report_to: Any = None,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        callbacks: Any = None,
        dir: str | os.PathLike[str] | None = None,
        rank: int | None = None,
        ranks: str | None = None,
        capture: bool | str | Mapping[str, Any] | None = None,
        finish_timeout: float | None = None,
        log_model: Literal["end", "checkpoint"] | bool | None = None,
        watch: Literal["gradients", "parameters", "all"] | bool | None = None,
        trial: Mapping[str, Any] | None = None,
        save_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        self._callback = LoggerCallback(Lifecycle("lightning", **given_arguments(locals())))
        self._save_dir = None if save_dir is None else os.fspath(save_dir)
        self._version: int | str | None = None
        self._warned: set[str] = set()
        in_use.loggers.add(self)

    @property
    def run(self) -> hub.Run | None:
        """The run, once training has begun or something was logged."""
        return self._callback.lifecycle.run

    @property
    def experiment(self) -> Any:
        """Acts as the ``hub.Run``, and has the ``add_`` methods of a ``SummaryWriter``."""
        return Experiment(self._callback)

    @property
    def name(self) -> str:
        return "lightning_logs"

    @property
    def version(self) -> int | str:
        if self._version is not None:
            return self._version
        job = SLURMEnvironment.job_id()
        version: int | str = CSVLogger(self.save_dir, self.name).version if job is None else job
        if self._save_dir is not None:  # Until then, a trainer may bring another folder.
            self._version = version
        return version

    @property
    def save_dir(self) -> str:
        return self._save_dir or os.getcwd()

    @property
    def log_dir(self) -> str:
        return str(CSVLogger(self.save_dir, self.name, self.version).log_dir)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self._callback.log_metrics(metrics, step)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        self._callback.log_params(params)

    def log_image(
        self, key: str, images: list[Any], step: int | None = None, **kwargs: Any
    ) -> None:
        """Log images as ``key/0``, ``key/1`` and so on. ``caption`` is a list too."""
        self.log_metrics({key: media.listed("image", images, kwargs, self._warned)}, step)

    def log_audio(
        self, key: str, audios: list[Any], step: int | None = None, **kwargs: Any
    ) -> None:
        """As ``log_image``, with lists as ``sample_rate`` and ``caption``."""
        self.log_metrics({key: media.listed("audio", audios, kwargs, self._warned)}, step)

    def log_video(
        self, key: str, videos: list[Any], step: int | None = None, **kwargs: Any
    ) -> None:
        """As ``log_image``, with lists as ``fps`` and ``caption``."""
        self.log_metrics({key: media.listed("video", videos, kwargs, self._warned)}, step)

    def log_table(
        self,
        key: str,
        columns: list[str] | None = None,
        data: list[list[Any]] | None = None,
        dataframe: Any = None,
        step: int | None = None,
    ) -> None:
        """Log the rows in ``data``, or a DataFrame. Cells may be images."""
        if dataframe is not None:
            table = hub.Media("table", dataframe)
        else:
            table = hub.Media("table", [] if data is None else data, {"columns": columns})
        self.log_metrics({key: table}, step)

    log_text = log_table

    def log_graph(self, model: Any, input_array: Any = None) -> None:
        """The first that a logger hears of a trainer which was made before it."""
        trainer = private.trainer_of(model)
        if private.is_a(trainer, "Trainer") and self._callback not in trainer.callbacks:
            self.connect(trainer)
            self._callback.on_load_checkpoint(trainer, model, private.loaded_checkpoint(trainer))

    def finalize(self, status: str) -> None:
        """Ends a ``Fabric``'s run. A ``Trainer`` calls this after each stage, so there it waits."""
        if not self._callback.has_trainer:
            self.finish("failed" if status == "failed" else None)

    def finish(self, status: hub.Status | None = None) -> None:
        """End the run now, unless it is the user's own."""
        self._callback.finish(status)

    def expect(self, trainer: Any) -> None:
        """``trainer`` is being made. Its other callbacks may ask for the folder before hub's."""
        self._take_root(trainer)
        self._callback.script.expect_training()

    def connect(self, trainer: Any) -> None:
        """Follow ``trainer`` through the stage that it is setting up."""
        self._settle_folder(trainer)
        self._callback.join(trainer)

    def accompany(self, logger: Any) -> None:
        """After ``hub.enable()``: another logger of the trainer gets Lightning's rows too."""
        Relay().wrap(logger)

    def _take_root(self, trainer: Any) -> None:
        self._save_dir = self._save_dir or trainer.default_root_dir
        private.share_log_dir(trainer, HubLogger)

    def _settle_folder(self, trainer: Any) -> None:
        self._take_root(trainer)
        if trainer.logger is not self:
            self._version = trainer.logger.version  # The progress bar shows all that differ.
            return
        wanted = any(getattr(c, "dirpath", "") is None for c in trainer.checkpoint_callbacks)
        if self.version != "" and wanted and trainer.is_global_zero and not is_url(self.save_dir):
            os.makedirs(self.log_dir, exist_ok=True)  # Or another job takes the same number.
