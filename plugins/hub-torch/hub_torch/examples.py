"""A few predictions of an evaluation, as text."""

import contextlib
import io
import random
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from hub_torch.structure import (
    field_counts,
    is_plain_sequence,
    length_of_array,
    map_parts,
    parts_of,
)

_WIDTH = 500


class _Example(NamedTuple):
    number: int
    row: int
    rows: int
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

    def offer(self, batch: Any, rows: int, predictions: Any, target: Any) -> None:
        if not self._most or (predictions is None and self._print is None):
            return
        for row in range(rows):
            slot = self._seen if self._seen < self._most else self._random.randint(0, self._seen)
            if slot < self._most:
                self._kept[slot : slot + 1] = [
                    _Example(self._seen, row, rows, batch, predictions, target)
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
        parts = {"prediction": example.predictions, "target": example.target}
        return "\n".join(
            f"{name}: {_brief(_row(value, example.row, example.rows))[:_WIDTH]}"
            for name, value in parts.items()
            if value is not None
        )


def _row(value: Any, row: int, rows: int) -> Any:
    """One example's part of a batch's value, as far as that can be told."""
    if getattr(value, "ndim", 0):
        return value[row] if length_of_array(value) == rows else value
    if rows not in (field_counts(value) or ()):
        if isinstance(value, Mapping) and len(value) == rows:
            return dict([list(value.items())[row]])  # Keyed by example.
        if is_plain_sequence(value) and len(value) == rows:
            return value[row]
    return map_parts(lambda part: _row(part, row, rows), value)


def _brief(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        numbers = ", ".join(
            f"{number:.4g}" if isinstance(number, float) else str(number)
            for number in value.flatten()[:20].tolist()
        )
        if value.numel() > 20:
            return f"[{numbers}, ...] of shape {tuple(value.shape)}"
        return f"[{numbers}]" if value.ndim else numbers
    if isinstance(value, tuple | list):
        text = ", ".join(map(_brief, value))
        return f"[{text}]" if isinstance(value, list) else text
    if (parts := parts_of(value)) is not None:
        return ", ".join(f"{key}={_brief(part)}" for key, part in parts.items())
    return str(value)
