"""One training: epochs of updates, and what is due between them."""

from pathlib import Path

import torch

import hub
from hub import Request
from hub.plugins import warn
from hub.training import Lifecycle, Setup
from hub_torch.checkpoint_file import Checkpoint, Stateful
from hub_torch.checkpoints import Checkpoints
from hub_torch.display import Display
from hub_torch.early_stopping import Best, EarlyStopping
from hub_torch.evaluation import Evaluator
from hub_torch.feed import Feed, Window
from hub_torch.meter import Meter
from hub_torch.options import Options
from hub_torch.placement import Placement
from hub_torch.progress import Progress
from hub_torch.result import StopReason, TrainingResult
from hub_torch.update import Updater


class Loop:
    """Every decision rests on values that all ranks share, so all take the same path."""

    def __init__(
        self,
        *,
        options: Options,
        placement: Placement,
        lifecycle: Lifecycle,
        feed: Feed,
        updater: Updater,
        evaluator: Evaluator | None,
        checkpoints: Checkpoints,
        display: Display,
    ) -> None:
        self._options = options
        self._placement = placement
        self._lifecycle = lifecycle
        self._feed = feed
        self._updater = updater
        self._evaluator = evaluator
        self._checkpoints = checkpoints
        self._display = display
        self._meter = Meter(placement.ranks)
        self._stopping = EarlyStopping(
            options.metric_key,
            options.metric_mode,
            options.early_stopping_threshold if evaluator else None,
        )
        self.progress = Progress()
        self._identity: dict[str, str] | None = None
        self._stopped: StopReason | None = None
        self._possible = (Request.EVALUATE if evaluator else Request.NONE) | (
            Request.SAVE if options.save_checkpoint else Request.NONE
        )
        self._refused = Request.NONE

    def resume(self, checkpoint: Checkpoint) -> None:
        checkpoint.restore(self._parts())
        self._checkpoints.resume(checkpoint)
        self._identity = checkpoint.state["run"]

    def run(self, setup: Setup) -> TrainingResult:
        progress, lifecycle = self.progress, self._lifecycle
        try:
            requests = lifecycle.begin(
                setup, step=progress.step, epoch=progress.epoch, saved=self._identity
            )
            if self._options.save_checkpoint:
                self._checkpoints.prepare(
                    lifecycle.identity().get("id", ""), self._stopping.best_step
                )
            self._serve(requests)
            while not self._stop_reason():
                self._epoch()
            self._report()
            self._serve(self._possible)
            lifecycle.end(self._save_weights)
        except BaseException as error:
            lifecycle.fail(error)
            raise
        finally:
            self._display.close()
        return self._result()

    def _epoch(self) -> None:
        progress, options = self.progress, self._options
        length = self._feed.steps_per_epoch()
        progress.steps_per_epoch = length or progress.steps_per_epoch
        self._feed.open(progress.epochs_done)
        self._display.begin_epoch(
            progress.epochs_done + 1, options.num_epochs, progress.step, progress.last_step(options)
        )
        self._meter.start_clock()
        requests, scheduled = Request.NONE, False
        for window in self._feed.windows():
            if progress.step == options.max_steps:  # The loader is longer than it says.
                self._serve(requests, scheduled=scheduled)
                return
            requests |= self._step(window)
            scheduled |= self._is_scheduled()
            if progress.step_in_epoch == length and Request.STOP not in requests:
                continue  # A checkpoint from after the epoch's end spares a resume the replay.
            if requests or scheduled:
                self._serve(requests, scheduled=scheduled)
                requests, scheduled = Request.NONE, False
            if self._stop_reason():
                return
        if not progress.step_in_epoch:
            self._run_dry()
            return
        requests |= self._end_epoch()
        self._serve(requests, scheduled=scheduled or options.eval_and_save_step_count == "epoch")

    def _step(self, window: Window) -> Request:
        progress = self.progress
        step = progress.step + 1
        loss = self._updater.update(window, lambda: self._lifecycle.gradients_ready(step))
        self._meter.add(loss, window.samples)
        progress.step = step
        progress.step_in_epoch += 1
        self._display.advance()
        # Before the hook, so that nan_guard sees the loss before a checkpoint is written.
        saves = self._is_scheduled() or step == self._options.max_steps
        if saves or step % self._options.verbose_step_count == 0:
            self._report()
        return self._lifecycle.step_end(step, progress.epoch)

    def _is_scheduled(self) -> bool:
        every = self._options.eval_and_save_step_count
        return every != "epoch" and self.progress.step % every == 0

    def _end_epoch(self) -> Request:
        progress = self.progress
        progress.end_epoch()
        self._report()
        metrics = self._meter.end_epoch()
        self._log(metrics)
        progress.remember(metrics)
        self._updater.schedule.after("epoch")
        return self._lifecycle.epoch_end(progress.step, progress.epoch)

    def _run_dry(self) -> None:
        if not self.progress.step:
            raise hub.UsageError(
                "The training loader gave no samples. Check its dataset and drop_last."
            )
        self._stopped = "no_data"
        self._warn(
            f"The training loader gave nothing in epoch {self.progress.epochs_done + 1}, so"
            " training ends. A generator can be read only once: pass an iterable that restarts."
        )

    def _stop_reason(self) -> StopReason | None:
        progress, options = self.progress, self._options
        if self._stopped:
            return self._stopped
        if options.num_epochs is not None and progress.epochs_done >= options.num_epochs:
            return "num_epochs"
        if options.max_steps is not None and progress.step >= options.max_steps:
            return "max_steps"
        return "early_stopping" if self._stopping.exhausted else None

    def _serve(self, requests: Request, *, scheduled: bool = False) -> None:
        """Evaluate, then save: each at most once at a step, though each may ask for the other."""
        progress = self.progress
        if scheduled:
            requests |= self._possible
        if requests & self._possible:
            self._report()
        if self._is_due(Request.EVALUATE, requests, progress.evaluated_at):
            requests |= self._evaluate()
        if scheduled and self._evaluator and progress.evaluated_at == progress.step:
            # Extra evaluations do not count here, or a callback would change the schedule.
            self._stopping.spend_patience(progress.step)
            self._updater.schedule.after("metric", progress.metrics[self._options.metric_key])
            self._announce_early_stop()
        if self._is_due(Request.SAVE, requests, progress.saved_at):
            requests |= self._save()
        if self._is_due(Request.EVALUATE, requests, progress.evaluated_at):
            requests |= self._evaluate()
        if Request.FAIL in requests:
            self._stopped = "failed"
        elif Request.STOP in requests and not self._stop_reason():
            self._stopped = "callback"
        if not self._meter.pending:
            self._meter.start_clock()

    def _is_due(self, action: Request, requests: Request, done_at: int | None) -> bool:
        # The weights of a failed training must not push good checkpoints out.
        if action not in requests or Request.FAIL in requests or self._stopped == "failed":
            return False
        if action not in self._possible | self._refused:
            self._refused |= action
            self._warn(
                "A callback asked to save, but save_checkpoint is False."
                if action == Request.SAVE
                else "A callback asked to evaluate, which needs train_and_evaluate()."
            )
        return action in self._possible and done_at != self.progress.step

    def _evaluate(self) -> Request:
        assert self._evaluator
        progress, key = self.progress, self._options.metric_key
        metrics, notes = self._evaluator.evaluate(self._evaluated_module())
        self._lifecycle.log(notes, progress.step, progress.epoch)
        self._log(metrics)
        self._display.show(progress.step, metrics)
        if key not in metrics:
            self._serve(self._possible & Request.SAVE)  # A typo should not cost the training.
            raise hub.UsageError(
                f"metric_key is {key!r}, but the evaluation gave {', '.join(metrics)}. Name one of"
                " those. With resume_from='latest', training goes on from its last checkpoint."
            )
        progress.evaluated_at = progress.step
        progress.remember(metrics)
        candidate = Best(metrics[key], progress.epoch, progress.step)
        if not self._stopping.offer(candidate):
            return self._lifecycle.evaluated()
        self._log({f"best/{name}": value for name, value in candidate._asdict().items()})
        return self._lifecycle.evaluated() | (self._possible & Request.SAVE)

    def _save(self) -> Request:
        step = self.progress.saved_at = self.progress.step
        parts = {name: part for name, part in self._parts().items() if part is not None}
        state = {name: part.state_dict() for name, part in parts.items()} | {
            "classes": {
                n: type(parts[n]).__name__ for n in ("optimizer", "scheduler") if n in parts
            },
            "run": self._lifecycle.identity(),
        }
        path = self._checkpoints.save(step, state, self._stopping.best_step)
        return self._lifecycle.checkpoint_saved(str(path))

    def _parts(self) -> dict[str, Stateful | None]:
        return {
            "model": self._placement.module,
            "ema": self._updater.average,
            "optimizer": self._updater.optimizer,
            "scheduler": self._updater.schedule.scheduler,
            "scaler": self._updater.scaler,
            "progress": self.progress,
            "meter": self._meter,
            "early_stopping": self._stopping,
            "feed": self._feed,
        }

    def _evaluated_module(self) -> torch.nn.Module:
        average = self._updater.average
        return self._placement.module if average is None else average.module

    def _save_weights(self, folder: Path) -> None:
        torch.save(self._evaluated_module().state_dict(), folder / "model.pt")

    def _report(self) -> None:
        """Log the updates that are not logged yet."""
        if self._meter.pending:
            metrics = self._meter.read() | self._updater.metrics()
            self._log(metrics)
            self._display.show_loss(self.progress.step, metrics["train/loss"])

    def _log(self, metrics: dict[str, float]) -> None:
        self.progress.metrics |= metrics
        self._lifecycle.log(metrics, self.progress.step, self.progress.epoch)

    def _announce_early_stop(self) -> None:
        if self._stop_reason() == "early_stopping":
            self._display.say(
                f"Stopping early: {self._options.metric_key} has not improved in"
                f" {self._options.early_stopping_threshold} evaluations."
            )

    def _warn(self, message: str) -> None:
        if self._placement.ranks.rank == 0:
            warn(message)

    def _result(self) -> TrainingResult:
        progress = self.progress
        return TrainingResult(
            step=progress.step,
            epoch=progress.epoch,
            stop_reason=self._stop_reason() or "num_epochs",
            metrics=progress.metrics,
            history=progress.history,
            best=self._stopping.best,
            best_checkpoint=self._checkpoints.find(self._stopping.best_step),
            last_checkpoint=self._checkpoints.find(progress.saved_at),
        )
