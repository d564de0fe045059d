"""The step that a script's ``wandb.log`` call stands for."""

from collections.abc import Mapping
from typing import Any

import hub

Stepped = (
    hub.Metrics
    | hub.Text
    | hub.Image
    | hub.Histogram
    | hub.Table
    | hub.Audio
    | hub.Video
    | hub.Html
)

_TRAINERS_KEYS = ("train/global_step", "trainer/global_step")


def has_own_axis(run: hub.RunInfo) -> bool:
    """Whether the trainer's built-in would have made its global step every chart's axis."""
    return run.start.framework in ("transformers", "paddlenlp", "lightning")


def next_step(native: Any) -> int:
    """W&B's step of the open row. Of a run that goes on, the SDK says 0 until its first row."""
    settings = native.settings
    if step := int(native.step):
        return step
    if point := settings.fork_from or settings.resume_from:
        return int(point.value) + 1
    return int(native.summary.get("_step", -1)) + 1 if native.resumed else 0


def ends_row(step: int | None, commit: bool | None) -> bool:
    return step is None if commit is None else bool(commit)


def whole_number(value: Any) -> int | None:
    """``None`` unless the value is one number that could be a step."""
    try:
        number = value.item() if hasattr(value, "item") else value
        is_step = isinstance(number, int | float) and number == int(number) and abs(number) < 2**63
    except (ValueError, OverflowError, RuntimeError):
        return None
    return int(number) if is_step else None


class Steps:
    """Counts as the SDK does. Beside a trainer, its rows are those of the trainer's built-in."""

    def __init__(self, next: int = 0) -> None:
        self.next = next
        """The step of the open row."""
        self.on_trainers_axis = False

    def place(
        self, data: Mapping[str, Any], step: int | None, commit: bool | None, trainers: int | None
    ) -> int:
        """The step of a call. ``trainers`` is the last that hub itself was given."""
        if trainers is not None and trainers > self.next:
            self.next = trainers
        at = self.next if step is None else int(step)
        if at >= self.next:
            self.next = at + ends_row(step, commit)
        if not self.on_trainers_axis:
            return at
        for key in _TRAINERS_KEYS:
            if (given := whole_number(data.get(key))) is not None:
                return given
        return trainers or 0 if step is None else at
