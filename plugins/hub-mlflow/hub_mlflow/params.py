"""Decides which params a run takes: MLflow's never change, and Azure ML's are few."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hub_mlflow.limits import Limits, fit_key, fit_value

_IMPORTANT = re.compile(
    r"learning_rate|(^|_)lr($|_)|batch_size|accumulat|^optim|beta_?[12s]|adam_|momentum|decay"
    r"|grad_(max_)?norm$|clip_(val|norm|grad)|grad(ient)?_clip|schedule|warmup|epochs$"
    r"|^(max|num|total|train)_(train_|training_)?steps$|precision|^(b|t)f(16|32)$|^fp16$|seed$"
    r"|^(eval|evaluation|save)_(strategy|steps)$|best_model|greater_is_better"
)


@dataclass
class Fitted:
    params: dict[str, str] = field(default_factory=dict)
    """Those to send, by MLflow's key."""
    left_out: list[str] = field(default_factory=list)
    cut: bool = False


def fit_params(values: Mapping[str, Any], stored: Mapping[str, str], limits: Limits) -> Fitted:
    """A changed param goes beside the old one, as ``key.v2``. Those that matter most go first."""
    fitted = Fitted()
    for key in sorted(values, key=_rank):
        value = fit_value(values[key], limits.param_length)
        fitted.cut |= value != str(values[key])
        for version in itertools.count(1):
            name = fit_key(key if version == 1 else f"{key}.v{version}")
            present = stored.get(name, fitted.params.get(name))
            if present is None or present == value:
                break
        if present is not None:
            continue
        if limits.params is not None and len(stored) + len(fitted.params) >= limits.params:
            fitted.left_out.append(key)
        else:
            fitted.params[name] = value
    return fitted


def _rank(key: str) -> tuple[bool, int]:
    parts = key.lower().split("/")
    return not any(_IMPORTANT.search(part) for part in parts), len(parts)
