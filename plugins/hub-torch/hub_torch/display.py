"""What a person sees of a training: a bar on a terminal, and plain lines in a log."""

import sys
from typing import Any

from tqdm.auto import tqdm

from hub.plugins import say


class Display:
    """With ``bar=None``, the stream decides. ``False`` shows nothing."""

    def __init__(self, bar: bool | None) -> None:
        self._silent = bar is False
        self._wants_bar = _is_watched() if bar is None else bar
        self._bar: Any = None

    def begin_epoch(self, epoch: int, epochs: int | None, step: int, last_step: int | None) -> None:
        if not self._wants_bar:
            return
        if self._bar is None:
            # With `initial`, steps before a resume do not count as done in no time. Without
            # smoothing the rate is the overall one, so the ETA allows for evaluations.
            self._bar = tqdm(
                initial=step, total=last_step, unit="step", smoothing=0, dynamic_ncols=True
            )
        self._bar.total = last_step
        self._bar.set_description(f"epoch {epoch}/{epochs}" if epochs else f"epoch {epoch}")

    def advance(self) -> None:
        if self._bar is not None:
            self._bar.update()

    def show_loss(self, step: int, loss: float) -> None:
        if self._bar is None:
            self.show(step, {"train/loss": loss})
        else:
            self._bar.set_postfix(loss=f"{loss:.4g}", refresh=False)

    def show(self, step: int, metrics: dict[str, float]) -> None:
        self.say(f"Step {step}: " + ", ".join(f"{k} {v:.4g}" for k, v in metrics.items()))

    def say(self, message: str) -> None:
        if not self._silent:
            with tqdm.external_write_mode(sys.stderr):
                say(message)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
