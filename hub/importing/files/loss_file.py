"""The loss file, as ``docs/plugins/jsonl.md`` describes it."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from hub.events import Metrics
from hub.hookspecs.source import Damage, LeftOut, Restart, SourceItem
from hub.importing.files.rows import without_repeated_epochs
from hub.importing.files.text import json_lines
from hub.metric_names import EPOCH

NAME = "training_logs.jsonl"
_LOSS = "train/loss"


class _Data(msgspec.Struct):
    step: int
    value: float
    timestamp: datetime | None = None
    epoch: float | None = None


class _Line(msgspec.Struct):
    name: str
    data: _Data


def loss_key(name: str) -> str:
    """The key that a line of the loss file with this ``name`` is read as."""
    head, _, eval_set = name.partition("/")
    if head == "validation_loss":
        return f"eval/{eval_set}_loss" if eval_set else "eval/loss"
    return _LOSS if name == "training_loss" else name


def read_points(path: Path) -> Iterator[SourceItem]:
    """A row for each line of the loss file, just as it stands."""
    for line in _lines(path):
        yield _to_row(line) if isinstance(line, _Line) else line


def read_loss_file(path: Path) -> Iterator[SourceItem]:
    """The lines of one ``log`` call as one row, with its epoch. A step that goes back resumes."""
    last, resumes = None, None
    for item in without_repeated_epochs(_rows(path)):
        if type(item) is Metrics and _LOSS in item.values:
            if last is not None and item.step < last:
                resumes = _is_one_run(path) if resumes is None else resumes
                if resumes:
                    yield Restart(item.step - 1, item.time)
            last = item.step
        yield item


def _is_one_run(path: Path) -> bool:
    """A resumed run passes the step that it had reached. Runs that write in turns jump over it."""
    last = reached = None
    for row in read_points(path):
        if type(row) is Metrics and _LOSS in row.values:
            if reached is not None and row.step >= reached:
                if row.step > reached:
                    return False
                reached = None
            elif last is not None and row.step < last:
                reached = last
            last = row.step
    return True


def _rows(path: Path) -> Iterator[SourceItem]:
    held: Metrics | None = None
    epoch: float | None = None
    for line in _lines(path):
        if not isinstance(line, _Line):
            yield line
            continue
        row = _to_row(line)
        is_same_call = held is not None and (held.step, held.time) == (row.step, row.time)
        if held and is_same_call and held.values.keys().isdisjoint(row.values):
            held.values |= row.values
            continue
        if held:
            yield _with_epoch(held, epoch)
        held, epoch = row, line.data.epoch
    if held:
        yield _with_epoch(held, epoch)


def _with_epoch(row: Metrics, epoch: float | None) -> Metrics:
    if epoch is not None and "epoch" not in row.values:
        row.values.setdefault(EPOCH, epoch)
    return row


def _lines(path: Path) -> Iterator[_Line | Damage | LeftOut]:
    for each in json_lines(path):
        try:
            yield (
                each if isinstance(each, Damage) else msgspec.convert(each[1], _Line, strict=False)
            )
        except msgspec.ValidationError:
            yield LeftOut("lines of another shape")


def _to_row(line: _Line) -> Metrics:
    data = line.data
    time = data.timestamp.timestamp() if data.timestamp and data.timestamp.year > 1970 else 0
    return Metrics(time=time, step=data.step, values={loss_key(line.name): data.value})
