"""Histograms of a model's parameters and gradients."""

from typing import get_args

from hub.hookspecs.tracker import Watch
from hub.training.choices import choice
from hub.training.reporter import Reporter

WATCH_STEPS = 100


class Watcher:
    """Logs histograms of a trainer's model every ``WATCH_STEPS`` updates.

    ``None`` leaves it to each tracker's own variables, and ``False`` is off.
    """

    def __init__(self, watch: Watch | bool | None) -> None:
        self._watch = choice("watch", watch, get_args(Watch), "gradients")
        self.reset()

    def reset(self) -> None:
        self._watched_at: int | None = None

    def watch(self, reporter: Reporter, step: int) -> None:
        if self._watched_at is not None and step - self._watched_at < WATCH_STEPS:
            return
        self._watched_at = step
        state, selection = reporter.state, reporter.claim.opened.session.selection
        wishes = {chosen.prepared.watch for chosen in selection.chosen}
        modes = (wishes if self._watch is None else {self._watch}) - {None, False}
        if not modes or state.rank or state.model is None:
            return
        for name, parameter in state.model.named_parameters():
            if 0 in parameter.shape:  # Its shard is on another rank.
                continue
            if modes & {"parameters", "all"}:
                state.run.log_histogram(f"parameters/{name}", parameter, step)
            if modes & {"gradients", "all"} and parameter.grad is not None:
                state.run.log_histogram(f"gradients/{name}", parameter.grad, step)
