"""Which values of a row get a line, under what name, and in what shape."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from datetime import datetime

import hub
from hub.plugins import rename, spell

LINE_START = b'{"data": {"epoch": '
LINE_END = b'"}'

# `eval_news_loss` is how transformers names a set's loss, `val_loss/dataloader_idx_0` Lightning.
_SET_LOSS = re.compile(r"eval/(?:loss/(.+)|(.+)[_/]loss)", re.DOTALL)
_LOSS_NAME = re.compile(r"training_loss|validation_loss(/.+)?", re.DOTALL)


def epoch_of(row: hub.Metrics, earlier: float | None) -> float | None:
    """``earlier`` is what another row of the same step had: trainers log it only once a step."""
    epoch = row.values.get("train/epoch", row.values.get("epoch", earlier))
    return round(epoch, 2) if epoch is not None and math.isfinite(epoch) else None


def to_lines(row: hub.Metrics, epoch: float | None, *, all_metrics: bool) -> Iterator[bytes]:
    data = {
        "epoch": epoch,
        "step": row.step,
        "timestamp": datetime.fromtimestamp(row.time).isoformat(timespec="microseconds"),
    }
    for key, value in row.values.items():
        name = _loss_name(key, row.values)
        if name is None and all_metrics:
            # A metric that the user called `training_loss` must not pass for `train/loss`.
            name = rename(key, f"_{key}") if _LOSS_NAME.fullmatch(key) else key
        if name is not None:
            line = {"data": data | {"value": spell(value)}, "name": name}
            yield f"{json.dumps(line, sort_keys=True)}\n".encode()


def _loss_name(key: str, row: Mapping[str, float]) -> str | None:
    if key == "train/loss":
        return "training_loss"
    if key in ("train/train_loss", "train/train_loss_step", "train/loss_step"):
        # These are Lightning's. Beside a run time, the first is the closing mean of a `Trainer`.
        return None if "train/loss" in row or "train/train_runtime" in row else "training_loss"
    if key in ("eval/loss", "eval/loss_epoch"):
        return "validation_loss"
    match = _SET_LOSS.fullmatch(key)
    return f"validation_loss/{match[1] or match[2]}" if match else None
