"""The best score so far, and how long training has gone without a better one."""

import math
import re
from typing import Any, Literal, NamedTuple

import hub

Mode = Literal["min", "max"]

_MODES: dict[Mode, set[str]] = {
    "min": {"loss", "error", "perplexity", "ppl", "nll", "mse", "rmse", "mae", "wer", "cer"},
    "max": {"accuracy", "acc", "f1", "em", "precision", "recall", "auc", "bleu", "rouge", "r2"},
}


class Best(NamedTuple):
    score: float
    epoch: float
    step: int


def usual_mode(metric_key: str) -> Mode:
    """The direction of a well-known metric. A wrong guess would keep the worst model."""
    words = set(re.split(r"[\W_]+", metric_key.lower()))
    modes = [mode for mode, names in _MODES.items() if words & names]
    if len(modes) != 1 or words & {"neg", "negative"}:
        raise hub.UsageError(
            f"Is a lower or a higher {metric_key!r} better? Pass metric_mode='min' or 'max'."
        )
    return modes[0]


class EarlyStopping:
    """Keeps the best evaluation, and counts those since then against ``threshold``."""

    def __init__(self, metric_key: str, mode: Mode, threshold: int | None) -> None:
        self.best: Best | None = None
        self._criterion = [metric_key, mode]
        self._sign = 1 if mode == "max" else -1
        self._threshold = threshold
        self._misses = 0

    @property
    def best_step(self) -> int | None:
        return self.best.step if self.best else None

    @property
    def exhausted(self) -> bool:
        return self._threshold is not None and self._misses >= self._threshold

    def offer(self, candidate: Best) -> bool:
        """Keep the candidate if it is strictly the best, and say so. NaN never is."""
        to_beat = self._sign * self.best.score if self.best else -math.inf
        if not self._sign * candidate.score > to_beat:
            return False
        self.best, self._misses = candidate, 0
        return True

    def spend_patience(self, step: int) -> None:
        """Count the evaluation at ``step`` as a miss, unless it is the best."""
        self._misses += self.best_step != step

    def state_dict(self) -> dict[str, Any]:
        best = list(self.best) if self.best else None
        return {"criterion": self._criterion, "best": best, "misses": self._misses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["criterion"] == self._criterion:  # Scores of another metric do not compare.
            self.best = Best(*state["best"]) if state["best"] else None
            self._misses = state["misses"]
