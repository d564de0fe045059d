"""Gathers rows into evaluations.

Each report counts as an iteration, and Tune ends the whole search if one lacks the scheduler's
metric. So an evaluation that is logged in parts must be reported as one.
"""

import re
from collections import deque
from collections.abc import Sequence

import hub

_EVALUATION = re.compile(r"(eval|val|valid|validation)[/_]")
_SET_RUNTIME = re.compile(r"eval/.+_runtime")


class Evaluations:
    def __init__(self, names: Sequence[str]) -> None:
        self.ready: deque[dict[str, float]] = deque()
        self._names = set(names)
        self._open: dict[str, float] = {}
        self._step = 0
        self._epoch: float | None = None
        self._sets: set[str] = set()

    def add(self, row: hub.Metrics) -> None:
        values = {k: v for k, v in row.values.items() if k in self._names or _EVALUATION.match(k)}
        if row.step != self._step or not (values or self._names):
            self.end()
        earlier = self._epoch if row.step == self._step else None  # It is logged once a step.
        self._step = row.step
        self._epoch = row.values.get("train/epoch", row.values.get("epoch", earlier))
        if not values:
            return
        self._open |= values if self._epoch is None else {"epoch": self._epoch, **values}
        # A trainer logs each of several sets as a row, and does not say which is the last. The
        # first evaluation therefore waits for whatever follows it, and shows what the sets are.
        sets = self._sets_so_far()
        whole = not sets or sets == self._sets
        if self._has_names() if self._names else whole:
            self.end()

    def end(self) -> None:
        """Nothing more will come of the evaluation in hand."""
        if self._open and self._has_names():
            self._sets = self._sets_so_far() or self._sets
            self.ready.append({"step": self._step, **self._spelt_both_ways()})
        self._open = {}

    def _has_names(self) -> bool:
        return self._names <= self._spelt_both_ways().keys()

    def _sets_so_far(self) -> set[str]:
        several = "eval/runtime" not in self._open
        return {key for key in self._open if several and _SET_RUNTIME.fullmatch(key)}

    def _spelt_both_ways(self) -> dict[str, float]:
        """Searches written for transformers or PaddleNLP ask for ``eval_loss``."""
        ours = self._open.items()
        return {f"eval_{k[5:]}": v for k, v in ours if k.startswith("eval/")} | self._open
