"""Between a trainer's other loggers and hub's, so that hub stores each row once."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

from hub.training import own_calls, read_config
from hub_lightning import private

_REMEMBERED = 1_000


class Relay:
    """Wraps ``log_metrics`` and ``log_hyperparams`` of the other loggers.

    Lightning gives its rows to every logger, so the mirror must not journal them from the SDKs too.
    What the script gives to one logger goes on to ``target``, or with none is left to the mirror.
    """

    def __init__(self, target: Any = None) -> None:
        self._target = target
        self._busy = False
        self._step = 0
        self._heard: dict[str, Counter[int]] = {}

    def wrap(self, logger: Any, *, silent: bool = False) -> None:
        """A ``silent`` logger stores nothing itself: hub delivers to its backend."""
        logger.log_metrics = partial(self._call, logger, "log_metrics", silent)
        logger.log_hyperparams = partial(self._call, logger, "log_hyperparams", silent)

    def log_metrics(
        self, source: Any, metrics: Mapping[str, Any], step: int | None = None, *_: Any, **__: Any
    ) -> None:
        # Each logger has its own objects for one image, so only numbers and texts are compared.
        row = tuple((key, v if isinstance(v, Real | str) else None) for key, v in metrics.items())
        if self._is_new(source, repr((row, step))):
            self._target.log_metrics(metrics, step)

    def log_hyperparams(self, source: Any, params: Any = None, *_: Any, **__: Any) -> None:
        if params is not None and self._is_new(source, repr(params := read_config(params))):
            self._target.log_params(params)

    def _call(self, logger: Any, name: str, silent: bool, /, *args: Any, **kwargs: Any) -> Any:
        own: Callable[..., Any] = getattr(type(logger), name)
        of_script = private.origin_of_row() == "script"
        if self._busy or (of_script and self._target is None):
            return own(logger, *args, **kwargs)
        self._busy = True  # A logger may call itself, as for `hp_metric`, or one that it holds.
        try:
            with own_calls:
                result = None if silent else own(logger, *args, **kwargs)
        finally:
            self._busy = False
        if of_script:
            getattr(self, name)(logger, *args, **kwargs)
        return result

    def _is_new(self, source: Any, call: str) -> bool:
        """A script may give the same to each logger in turn, or twice to one."""
        step = self._target.lifecycle.step
        if step != self._step or len(self._heard) > _REMEMBERED:
            self._step, self._heard = step, {}
        counts = self._heard.setdefault(call, Counter())
        most = max(counts.values(), default=0)
        counts[id(source)] += 1
        return counts[id(source)] > most
