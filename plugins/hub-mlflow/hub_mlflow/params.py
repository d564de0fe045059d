"""Decides which params a run takes: MLflow's never change, and Azure ML's are few."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from hub_mlflow.limits import Limits, fit_key, fit_value

_IMPORTANT = re.compile(
    r"learning_rate|(^|_)lr($|_)|batch_size|accum|^optim|_optim(izer)?$|beta_?[12s]|adam_|momentum"
    r"|decay|grad_(max_)?norm$|clip_(val|norm|grad)|grad(ient)?_clip|schedule|warmup"
    r"|epochs$|^(max|num|n)_epoch$|^(max|num|total|train)_(train_|training_)?(steps|iters)$"
    r"|precision|^(b|t)f(16|32)$|^fp16(_opt_level)?$|^(use_)?amp$|^(torch_)?dtype$|(^|_)seed$"
    r"|^(eval|evaluation|save)_(strategy|steps)$|best_model|greater_is_better"
    r"|name_or_path$|^lora_(r|rank|alpha|dropout)$|^r$"
)
_LABEL_TABLES = {"id2label", "label2id"}


@dataclass
class Fitted:
    params: dict[str, str] = field(default_factory=dict)
    """Those to send, by MLflow's key."""
    left_out: list[str] = field(default_factory=list)
    cut: bool = False


def fit_params(values: Mapping[str, Any], stored: Mapping[str, str], limits: Limits) -> Fitted:
    """A changed param goes beside the old one, as ``key.v2``. Those that matter most go first."""
    fitted = Fitted()
    known = {**stored}
    for key in sorted(values, key=lambda key: _rank(key, values[key])):
        value = fit_value(values[key], limits.param_length)
        fitted.cut |= value != str(values[key])
        if (name := key_for(key, value, known)) in known:
            continue
        if limits.params is not None and len(stored) + len(fitted.params) >= limits.params:
            fitted.left_out.append(key)
        else:
            fitted.params[name] = known[name] = value
    return fitted


def key_for(key: str, value: str, stored: Mapping[str, str]) -> str:
    """The first of its versions that is free, or has this value."""
    return next(name for name in versions_of(key) if stored.get(name, value) == value)


def versions_of(key: str) -> Iterator[str]:
    """``key``, ``key.v2`` and so on, without end."""
    return (fit_key(f"{key}.v{n}" if n > 1 else key) for n in itertools.count(1))


def _rank(key: str, value: object) -> tuple[int, bool, int]:
    """Lowest first. Within a tier, what is set comes before what is not, then the shallower."""
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", key).lower()
    *groups, name = re.split(r"[/.]", snake_case)
    if _LABEL_TABLES.intersection(groups):  # There may be thousands, under any name.
        tier = 3
    elif _IMPORTANT.search(name):
        tier = 0
    else:
        tier = 1 if any(map(_IMPORTANT.search, groups)) else 2
    return tier, value is None, len(groups)
