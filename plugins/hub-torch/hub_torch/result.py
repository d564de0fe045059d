"""What a training returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hub_torch.early_stopping import Best

StopReason = Literal["num_epochs", "max_steps", "early_stopping", "callback", "failed", "no_data"]


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    step: int
    """Optimizer updates, those before a resume included."""
    epoch: float
    stop_reason: StopReason
    metrics: dict[str, float]
    """The latest value of each metric, under hub's names: ``train/loss``, ``eval/accuracy``."""
    history: list[dict[str, float]]
    """One row for each step that ended an epoch or was evaluated, with ``step`` and ``epoch``."""
    best: Best | None
    best_checkpoint: Path | None
    last_checkpoint: Path | None
