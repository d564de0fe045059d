"""``Trainer``: it checks the arguments and puts the parts together."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer

import hub
from hub.plugins import absolute, check_storage, file_name, is_url, say, to_path, warn, write_whole
from hub.training import Lifecycle, Setup, checked_arguments, given_arguments, metric_name
from hub_torch import latency
from hub_torch.average import make_average
from hub_torch.checkpoint_file import Checkpoint
from hub_torch.checkpoints import Checkpoints, find_latest, locate
from hub_torch.display import Display
from hub_torch.early_stopping import Mode, usual_mode
from hub_torch.evaluation import ComputeMetrics, Evaluator
from hub_torch.feed import Feed
from hub_torch.inference import Predictor
from hub_torch.loaders import check_loader
from hub_torch.loop import Loop
from hub_torch.objective import Objective
from hub_torch.options import Interval, Options, Precision
from hub_torch.placement import Device, Placement
from hub_torch.progress import Progress
from hub_torch.result import TrainingResult
from hub_torch.schedule import Schedule
from hub_torch.update import Updater

StrPath = str | os.PathLike[str]


class Trainer:
    """Trains, evaluates and times an ``nn.Module``, and reports to hub.

    The model is called with each batch: a mapping, or an object with ``to_dict()``, as keywords,
    and a tuple by position. It returns the batch's mean loss, or a mapping or object with ``loss``.
    A step is one optimizer update.

    If a hub run is open, the Trainer logs there. Otherwise each training gets a run, which stays
    open for ``evaluate()`` until the next one starts, ``finish()`` is called or the process ends.

    Args:
        model: It may be wrapped in ``DataParallel``, DDP or ``torch.compile``.
        config: Logged as the run's params.
        log_dir: A folder or URL for checkpoints, latency reports and trackers' files.
            Default: ``trainer_output``.
        num_epochs: ``None`` sets no limit.
        max_steps: Stop after this many steps.
        loss_fn: ``loss_fn(output, target)``, for a model that returns logits. The target is the
            last of a tuple or the ``label_key`` of a mapping, and the model does not get it.
        compute_metrics: ``compute_metrics(predictions, targets)`` over a whole evaluation.
        label_key: The target's key in a mapping.
        count_samples: From a batch to the number of terms in its loss, such as its tokens.
            Default: the length of its first tensor.
        grad_max_norm: Clip the gradient to this norm, once for each step.
        gradient_accumulation_steps: Batches for each step, on each rank.
        learning_rate_scheduler: A scheduler, or a function from the optimizer to one.
        scheduler_interval: Default: ``"metric"`` for ``ReduceLROnPlateau``, else ``"step"``.
        exponential_moving_average: The decay of a copy of the weights that is used to evaluate.
        metric_key: The evaluation metric that picks the best checkpoint and stops training.
        metric_mode: ``"min"`` or ``"max"``. Well-known metrics need none.
        early_stopping_threshold: Stop after this many evaluations without a better score.
        max_eval_examples: Sample predictions to log as text at each evaluation.
        verbose_step_count: Steps between reports of the loss.
        eval_and_save_step_count: Steps between evaluations and checkpoints, or ``"epoch"``.
        save_checkpoint: Whether to write checkpoints.
        max_to_keep: The newest checkpoints to keep, besides the best. ``None`` keeps all.
        resume_from: A checkpoint or a ``log_dir``; or ``"latest"``, for this ``log_dir``'s if any.
        device: A list of GPUs means ``DataParallel``. Default: the model's GPU, any, or the CPU.
        precision: ``"fp32"``, or mixed ``"bf16"`` or ``"fp16"``.
        shard_loaders: Under torchrun, divide plain DataLoaders' batches among the ranks.
        progress_bar: Default: a bar on a terminal, else plain lines. ``False`` is silent.
        trial: In a hyperparameter search, this trial's params.
        report_to: As in ``hub.init``.
        callbacks: Names, or objects with trainer hooks.
        log_model: Upload the final model, with ``"end"``, or each ``"checkpoint"`` too.
        watch: Log histograms of ``"gradients"``, ``"parameters"`` or ``"all"``.
        project: This and the remaining arguments are those of ``hub.init``.
    """

    @checked_arguments
    def __init__(
        self,
        model: torch.nn.Module,
        *,
        config: object = None,
        log_dir: StrPath | None = None,
        num_epochs: int | None = 20,
        max_steps: int | None = None,
        loss_fn: Callable[[Any, Any], torch.Tensor] | None = None,
        compute_metrics: ComputeMetrics | None = None,
        label_key: str = "labels",
        count_samples: Callable[[Any], float] | None = None,
        grad_max_norm: float | None = None,
        gradient_accumulation_steps: int = 1,
        learning_rate_scheduler: Any = None,
        scheduler_interval: Interval | None = None,
        exponential_moving_average: float | None = None,
        metric_key: str = "loss",
        metric_mode: Mode | None = None,
        early_stopping_threshold: int | None = 10,
        max_eval_examples: int = 5,
        verbose_step_count: int = 100,
        eval_and_save_step_count: int | Literal["epoch"] = "epoch",
        save_checkpoint: bool = True,
        max_to_keep: int | None = 10,
        resume_from: StrPath | None = None,
        device: Device | Sequence[Device] | None = None,
        precision: Precision = "fp32",
        shard_loaders: bool = True,
        progress_bar: bool | None = None,
        trial: Mapping[str, Any] | None = None,
        report_to: Any = "all",
        callbacks: Any = None,
        project: str | None = None,
        name: str | None = None,
        id: str | None = None,
        resume: bool | None = None,
        from_step: int | None = None,
        tags: Iterable[str] | None = None,
        notes: str | None = None,
        group: str | None = None,
        parent: str | hub.Run | None = None,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        dir: str | os.PathLike[str] | None = None,
        rank: int | None = None,
        ranks: str | None = None,
        capture: bool | str | Mapping[str, Any] | None = None,
        finish_timeout: float | None = None,
        log_model: Literal["end", "checkpoint"] | bool | None = None,
        watch: Literal["gradients", "parameters", "all"] | bool | None = None,
    ) -> None:
        run_arguments = given_arguments(locals())
        _expect("model", model, torch.nn.Module, "a torch.nn.Module")
        _expect("metric_key", metric_key, str, "a metric's name")
        _expect_path("log_dir", log_dir, "a path")
        _expect_path("resume_from", resume_from, "a path, or 'latest'")
        _expect("loss_fn", loss_fn, Callable | None, "a function")
        _expect("compute_metrics", compute_metrics, Callable | None, "a function")
        _expect("count_samples", count_samples, Callable | None, "a function")
        self._options = Options(
            num_epochs=num_epochs,
            max_steps=max_steps,
            gradient_accumulation_steps=gradient_accumulation_steps,
            grad_max_norm=grad_max_norm,
            scheduler_interval=scheduler_interval,
            exponential_moving_average=exponential_moving_average,
            metric_key=metric_name(metric_key, "eval"),
            metric_mode=metric_mode or usual_mode(metric_key),
            early_stopping_threshold=early_stopping_threshold,
            max_eval_examples=max_eval_examples,
            verbose_step_count=verbose_step_count,
            eval_and_save_step_count=eval_and_save_step_count,
            save_checkpoint=save_checkpoint,
            max_to_keep=max_to_keep,
            precision=precision,
            shard_loaders=shard_loaders,
        )
        if report_to == "all":  # The default must not win over the trackers of a trial's parent.
            del run_arguments["report_to"]
        self._lifecycle = Lifecycle("torch", **run_arguments)
        self._lifecycle.check()
        self._placement = Placement(model, device, precision)
        if isinstance(loss_fn, torch.nn.Module):
            loss_fn.to(self._placement.device)  # It may hold class weights.
        self._objective = Objective(self._placement, loss_fn, label_key, count_samples)
        self._compute_metrics = compute_metrics
        self._scheduler = learning_rate_scheduler
        self._progress_bar = False if self._placement.ranks.rank else progress_bar
        self._log_dir_given = log_dir is not None
        self.log_dir = _to_path(log_dir or "trainer_output")
        # As text, and as given: a URL's path object leaves its host and account out.
        self._location = str(log_dir if log_dir and is_url(log_dir) else self.log_dir)

        self._average: Any = None
        self._progress = Progress()
        self._resume: Checkpoint | None = None
        if resume_from == "latest":
            resume_from = self._placement.ranks.on_first(lambda: find_latest(self.log_dir))
        if resume_from is not None:
            self._resume = self._load(resume_from)
            self._progress.load_state_dict(self._resume.state["progress"])

    @property
    def model(self) -> torch.nn.Module:
        """The live model, without wrappers."""
        return self._placement.module

    @property
    def evaluation_model(self) -> torch.nn.Module:
        """What evaluates and predicts: the moving average if there is one, else ``model``."""
        return self.model if self._average is None else self._average.module

    @property
    def device(self) -> torch.device:
        return self._placement.device

    @property
    def run(self) -> hub.Run | None:
        return self._lifecycle.run

    def train(self, loader: Iterable[Any], optimizer: Optimizer) -> TrainingResult:
        """Train without evaluating, and so without a best score or early stopping."""
        return self._train(loader, None, optimizer)

    def train_and_evaluate(
        self, train_loader: Iterable[Any], valid_loader: Iterable[Any], optimizer: Optimizer
    ) -> TrainingResult:
        """Train, evaluating as ``eval_and_save_step_count`` says and at the end."""
        if isinstance(valid_loader, Iterator):
            raise hub.UsageError(
                "valid_loader can be read only once, but each evaluation reads it."
                " Pass a DataLoader, a list, or another iterable that restarts."
            )
        return self._train(train_loader, self._evaluator(valid_loader, "eval"), optimizer)

    def evaluate(self, loader: Iterable[Any], *, section: str = "eval") -> dict[str, float]:
        """Log and return ``eval/loss`` and the metrics; with ``section="test"``, ``test/loss``."""
        evaluator = self._evaluator(loader, section)
        self._attach()
        metrics, notes = evaluator.evaluate(self.evaluation_model)
        self._lifecycle.log(notes | metrics, self._progress.step, self._progress.epoch)
        self._lifecycle.evaluated()
        return metrics

    def predict(
        self,
        raw_feature: Any,
        raw_to_tensor_fn: Callable[[Any], Any],
        arguments: Any = None,
        interactive: bool = False,
    ) -> Any:
        """Predict for one raw example, which ``raw_to_tensor_fn`` makes into a batch of one.

        Returns ``model.predict(output, arguments)``, else ``model.make_predictions(output)``,
        else the output. With ``interactive``, it prompts for examples of the form of
        ``raw_feature`` until the input ends, and returns the list of their predictions.
        """
        predictor = Predictor(self.evaluation_model, self._placement, raw_to_tensor_fn)
        return (predictor.converse if interactive else predictor.predict)(raw_feature, arguments)

    def evaluate_inference_latency(
        self,
        raw_examples: Iterable[Any],
        raw_to_tensor_fn: Callable[[Any], Any],
        token_key: str | int | None = None,
        max_latency: float = 1000,
        *,
        warmup: int = 3,
    ) -> latency.LatencyReport:
        """Time examples one by one, up to the first that takes over ``max_latency`` ms.

        ``token_key`` names the field of the batch, or else of the raw example, whose tokens are
        counted. The report is also logged, and saved as ``<model>-<device>.json`` in ``log_dir``.
        """
        predictor = Predictor(self.evaluation_model, self._placement, raw_to_tensor_fn)
        run = self._attach()
        report = latency.measure(predictor, raw_examples, token_key, max_latency, warmup)
        self._lifecycle.log(latency.as_metrics(report), self._progress.step)
        if self._placement.ranks.rank == 0:
            name = f"{file_name(report['model'])}-{self.device.type}.json"
            with tempfile.TemporaryDirectory() as scratch:  # An artifact must be a local file.
                for folder in (self.log_dir, Path(scratch)):
                    with write_whole(folder / name) as file:
                        file.write(f"{json.dumps(report, indent=2)}\n".encode())
                run.log_artifact(Path(scratch, name), kind="latency")
        return report

    def load_checkpoint(self, path: StrPath) -> None:
        """Take a checkpoint's weights and their moving average, and nothing else of it."""
        self._load(path)
        self._resume = None

    def finish(self, status: hub.Status | None = None) -> None:
        """End the run now, unless it is the user's own."""
        self._lifecycle.finish(status)

    def _train(
        self, loader: Iterable[Any], evaluator: Evaluator | None, optimizer: Optimizer
    ) -> TrainingResult:
        check_loader(loader, "The training loader")
        _expect("optimizer", optimizer, Optimizer, "a torch.optim.Optimizer")
        _check_optimizes(optimizer, self.model)
        options, placement, resume = self._options, self._placement, self._resume
        schedule = Schedule(self._scheduler, optimizer, options)
        if schedule.interval == "metric" and evaluator is None:
            raise hub.UsageError("This scheduler steps on a metric. Use train_and_evaluate().")
        self._average = None  # Or there would be two copies at once.
        updater = Updater(self._objective, optimizer, schedule, options)
        loop = Loop(
            options=options,
            placement=placement,
            lifecycle=self._lifecycle,
            feed=Feed(loader, self._objective, options),
            updater=updater,
            evaluator=evaluator,
            checkpoints=Checkpoints(self.log_dir, options.max_to_keep, placement.ranks),
            display=Display(self._progress_bar),
        )
        if resume:
            loop.resume(resume)
            if placement.ranks.rank == 0:
                say(f"Resuming at step {loop.progress.step}, from {resume.path}")
        self._resume = resume = None  # Its tensors would stay in memory for the whole training.
        self._average, self._progress = updater.average, loop.progress
        settings = {"class": type(optimizer).__name__, **optimizer.defaults}
        return loop.run(self._setup({"optimizer": settings}))

    def _evaluator(self, loader: Iterable[Any], section: str) -> Evaluator:
        check_loader(loader, "The loader to evaluate on")
        return Evaluator(loader, self._objective, self._compute_metrics, self._options, section)

    def _attach(self) -> hub.Run:
        """The run for results outside training: the last one, or that of ``resume_from``."""
        saved = self._resume.state["run"] if self._resume else None
        return self._lifecycle.attach(self._setup, saved=saved)

    def _load(self, path: StrPath) -> Checkpoint:
        given = _to_path(path)
        checkpoint = Checkpoint(self._placement.ranks.on_first(lambda: locate(given)))
        checkpoint.restore({"model": self.model})
        self._average = None
        if "ema" in checkpoint.state:
            self._average = make_average(self.model, self._options.exponential_moving_average)
            checkpoint.restore({"ema": self._average})
            if self._average is None and self._placement.ranks.rank == 0:
                warn(
                    f"The scores of {checkpoint.path} are those of its moving average, which is"
                    " not loaded. Pass exponential_moving_average to use it."
                )
        return checkpoint

    def _setup(self, *more_config: object) -> Setup:
        ranks = self._placement.ranks
        sizes = (each.numel() for each in self.model.parameters() if not is_lazy(each))
        model = {"class": type(self.model).__name__, "parameter_count": sum(sizes)}
        trainer = vars(self._options) | {"device": str(self.device), "world_size": ranks.size}

        def gather(number: int) -> list[int]:
            return [int(each) for (each,) in ranks.gather_numbers(number)]

        return Setup(
            config=[{"model": model, "trainer": trainer}, *more_config],
            model=self.model,
            output_dir=self._location,
            chosen_dir=self._location if self._log_dir_given else None,
            log_dir=self._location if self._log_dir_given else None,
            rank=ranks.rank if ranks.size > 1 else None,
            gather=gather if ranks.size > 1 else None,
        )


def _expect(name: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise hub.UsageError(f"{name} is a {type(value).__name__}. Pass {wanted}.")


def _expect_path(name: str, value: Any, wanted: str) -> None:
    if not is_url(value):  # The path object of a URL is not `os.PathLike`.
        _expect(name, value, str | os.PathLike | None, wanted)


def _to_path(location: StrPath) -> Path:
    """Under Ray Tune, a relative path stays within the trial's folder."""
    if not is_url(location):
        return Path(location).expanduser().absolute()
    if missing := check_storage(str(location)):
        raise hub.UsageError(f"Cannot use {location}: {missing}")
    return to_path(absolute(location) if isinstance(location, str | Path) else location)


def _check_optimizes(optimizer: Optimizer, model: torch.nn.Module) -> None:
    """An optimizer left over from an earlier model would train nothing, in silence."""
    own = set(model.parameters())
    if not any(each in own for group in optimizer.param_groups for each in group["params"]):
        raise hub.UsageError(
            "The optimizer holds none of this model's parameters. Make it from model.parameters()."
        )
