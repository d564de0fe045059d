"""Histograms of a model's parameters and gradients."""

import sys
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar, get_args

from hub.capture import bins
from hub.capture.values import to_key
from hub.hookspecs.tracker import Watch
from hub.training import shards
from hub.training.choices import choice
from hub.training.reporter import Reporter
from hub.training.watch_group import WatchGroup

T = TypeVar("T")

WATCH_STEPS = 100


class Watcher:
    """Logs histograms of a trainer's model every ``WATCH_STEPS`` updates.

    ``None`` leaves it to each tracker's own variables, and ``False`` is off.
    """

    def __init__(self, watch: Watch | bool | None) -> None:
        self._watch = choice("watch", watch, get_args(Watch), "gradients")
        self._training: _Training | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_training": None}

    def begin(self, reporter: Reporter) -> None:
        if self._watch is False:
            return
        chosen = reporter.claim.opened.session.selection.chosen
        modes = {self._watch} if self._watch else {each.prepared.watch for each in chosen}
        kinds = [kind for kind in ("parameters", "gradients") if modes & {kind, "all"}]
        self._training = _Training(reporter, kinds)

    def watch(self, reporter: Reporter, step: int) -> None:
        if (training := self._training) and not training.has_engine:
            training.reporter = reporter
            training.gradients_ready(step, reporter.state.model)


class _Training:
    """One rank's part in watching one training."""

    def __init__(self, reporter: Reporter, kinds: list[str]) -> None:
        self.reporter = reporter
        self.has_engine = False
        """Whether DeepSpeed trains the model. It updates before a trainer's own hook may fire."""
        self._kinds = kinds
        self._group = WatchGroup(kinds)
        self._sharded: bool | None = None
        self._updates = 0
        self._watched_at: int | None = None
        if "deepspeed" in sys.modules and (kinds or self._group.rank):
            _following_deepspeed().add(self)

    def after_backward(self, engine: Any) -> None:
        state = self.reporter.state
        ours = any(state.model is each for each in (None, engine, engine.module))
        if ours and self.reporter.claim.training:
            self.has_engine = True
            if engine.is_gradient_accumulation_boundary():
                self.gradients_ready(state.step + 1, engine.module, engine)

    def gradients_ready(self, step: int, model: Any, engine: Any = None) -> None:
        if model is None or not (self._kinds or self._group.rank):
            return
        if self._sharded is None:
            self._sharded = shards.is_sharded(model, engine)
        self._updates += 1
        # Ranks that act together go by their updates: their steps may be what each has logged.
        now = self._updates if self._sharded else step
        if self._watched_at is not None and now - self._watched_at < WATCH_STEPS:
            return
        self._watched_at = now
        if self._sharded:
            kinds = self._group.agree()
        else:
            kinds = [] if self.reporter.state.rank else self._kinds
        if kinds:
            self._log([part for kind in kinds for part in shards.parts(model, engine, kind)], step)

    def _log(self, parts: list[shards.Part], step: int) -> None:
        """The ranks of a sharded model exchange their extents, and then their counts."""
        group = self._group
        if self._sharded and group.rank:
            parts = [part for part in parts if not part.whole]
        measured = self._gather(parts, lambda key, numbers: bins.measure(numbers))
        extents = {key: bins.Extent.of_all(each) for key, each in measured.items()}
        extents = group.share(extents) if self._sharded else extents
        parts = [part for part in parts if part.key in extents]
        counted = self._gather(parts, lambda key, numbers: bins.count(numbers, extents[key]))

        session = self.reporter.claim.opened.session
        alone = set() if group.together else {part.key for part in parts if not part.whole}
        if session.recorder is None:
            return
        for key, counts in counted.items():
            with session.dropping("histogram", key):
                name = to_key(f"{key} (shard 0)" if key in alone else key)
                total = [sum(column) for column in zip(*counts, strict=True)]
                event = bins.to_event(extents[key], total, key=name, step=step, time=time.time())
                session.recorder.record(event)

    def _gather(
        self, parts: Iterable[shards.Part], reduce: Callable[[str, Any], T]
    ) -> dict[str, list[T]]:
        """For each key, all ranks' results. One that failed on any rank is left out."""
        own: dict[str, T | None] = {}
        for key, fetch, _ in parts:
            own[key] = None
            # A rank that raised would leave the others waiting.
            with self.reporter.claim.opened.session.dropping("histogram", key):
                numbers = fetch()
                if numbers is None or 0 in numbers.shape:
                    del own[key]
                else:
                    own[key] = reduce(key, numbers)
        results = defaultdict[str, list[Any]](list)
        for theirs in self._group.gather(own) if self._sharded else [own]:
            for key, result in theirs.items():
                results[key].append(result)
        return {key: each for key, each in results.items() if None not in each}


@cache
def _following_deepspeed() -> weakref.WeakSet[_Training]:
    """Its gradients exist only between ``backward`` and ``step``, and it has no hook there."""
    import wrapt

    trainings: weakref.WeakSet[_Training] = weakref.WeakSet()

    def backward(wrapped: Callable[..., Any], engine: Any, args: Any, kwargs: Any) -> Any:
        result = wrapped(*args, **kwargs)
        for training in list(trainings):
            training.after_backward(engine)
        return result

    wrapt.wrap_function_wrapper("deepspeed", "DeepSpeedEngine.backward", backward)
    return trainings
