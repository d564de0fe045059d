"""A few predictions of an evaluation, as text."""

import contextlib
import io
import random
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from hub_torch.batches import fields_of, size_of

_WIDTH = 500


class _Example(NamedTuple):
    number: int
    row: int
    batch: Any
    predictions: Any
    target: Any


class Examples:
    """A uniform sample from a stream of batches."""

    def __init__(self, module: torch.nn.Module, most: int) -> None:
        self._print = getattr(module, "print_examples", None)
        self._most = most
        self._kept: list[_Example] = []
        self._seen = 0
        # With a fixed seed, each evaluation shows the same examples, so they can be compared.
        self._random = random.Random(0)

    def offer(self, batch: Any, predictions: Any, target: Any) -> None:
        if not self._most or (predictions is None and self._print is None):
            return
        for row in range(size_of(fields_of(batch)) or 0):
            slot = self._seen if self._seen < self._most else self._random.randint(0, self._seen)
            if slot < self._most:
                self._kept[slot : slot + 1] = [
                    _Example(self._seen, row, batch, predictions, target)
                ]
            self._seen += 1

    def text(self) -> str:
        kept = sorted(self._kept, key=lambda example: example.number)
        return "\n\n".join(f"Example {each.number}\n{self._render(each)}" for each in kept)

    def _render(self, example: _Example) -> str:
        if self._print:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                returned = self._print(example.row, example.batch, example.predictions)
            return (printed.getvalue() + ("" if returned is None else str(returned))).rstrip()
        rows = size_of(fields_of(example.batch))
        parts = {"prediction": example.predictions, "target": example.target}
        return "\n".join(
            f"{name}: {_brief(_row(value, example.row, rows))[:_WIDTH]}"
            for name, value in parts.items()
            if value is not None
        )


def _row(value: Any, row: int, rows: int | None) -> Any:
    """One example's part of a batch's value, as far as that can be told."""

    def has_rows(item: Any) -> bool:
        return bool(isinstance(item, list) or getattr(item, "ndim", 0)) and len(item) == rows

    if isinstance(value, Mapping):
        if len(value) == rows and not all(isinstance(v, torch.Tensor) for v in value.values()):
            return dict([list(value.items())[row]])  # Keyed by example.
        return {key: _row(item, row, rows) for key, item in value.items()}
    if isinstance(value, tuple):
        if len(value) == rows and not any(map(has_rows, value)):
            return value[row]
        return tuple(_row(item, row, rows) for item in value)
    return value[row] if has_rows(value) else value


def _brief(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        numbers = ", ".join(
            f"{number:.4g}" if isinstance(number, float) else str(number)
            for number in value.flatten()[:20].tolist()
        )
        if value.numel() > 20:
            return f"[{numbers}, ...] of shape {tuple(value.shape)}"
        return f"[{numbers}]" if value.ndim else numbers
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_brief(item)}" for key, item in value.items())
    return ", ".join(map(_brief, value)) if isinstance(value, tuple) else str(value)
