"""How far a training has come."""

from dataclasses import asdict, dataclass, field
from typing import Any

from hub_torch.options import Options


@dataclass
class Progress:
    step: int = 0
    epochs_done: int = 0
    step_in_epoch: int = 0
    steps_per_epoch: int | None = None
    """For a loader without a length, that of the last epoch."""
    evaluated_at: int | None = None
    saved_at: int | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)

    @property
    def epoch(self) -> float:
        if not self.steps_per_epoch:
            return float(self.epochs_done)
        return self.epochs_done + min(1.0, self.step_in_epoch / self.steps_per_epoch)

    def end_epoch(self) -> None:
        self.epochs_done += 1
        self.steps_per_epoch, self.step_in_epoch = self.step_in_epoch, 0

    def last_step(self, options: Options) -> int | None:
        """Where training will end unless it is stopped, if that is known."""
        if options.num_epochs is None or self.steps_per_epoch is None:
            return options.max_steps
        to_come = (options.num_epochs - self.epochs_done) * self.steps_per_epoch
        last = self.step - self.step_in_epoch + to_come
        return min(last, options.max_steps or last)

    def remember(self, metrics: dict[str, float]) -> None:
        if not self.history or self.history[-1]["step"] != self.step:
            self.history.append({"step": self.step})
        self.history[-1] |= {"epoch": self.epoch, **metrics}

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
