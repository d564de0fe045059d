"""How long one example takes to serve. All times are in milliseconds."""

import math
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from statistics import fmean
from time import perf_counter
from typing import Any, TypedDict

import torch

import hub
from hub_torch.batches import Fields
from hub_torch.inference import Predictor
from hub_torch.placement import evaluating

_STAGES = ("preprocess", "model", "end_to_end")
_PERCENTILES = (50, 90, 95, 99)
_STEP = 100


class LatencyReport(TypedDict):
    model: str
    device: str
    max_latency_ms: float
    stopped_early: bool
    """Whether an example took longer than the limit. It is the last one measured."""
    average_ms: dict[str, float]
    """For ``preprocess``, ``model`` and ``end_to_end``."""
    percentiles_ms: dict[str, dict[str, float]]
    """For each of those, ``p50``, ``p90``, ``p95`` and ``p99``."""
    max_tokens_within_ms: dict[str, int]
    """For ``"100"``, ``"200"`` and so on, the most tokens of an example served that fast."""
    examples: list[dict[str, Any]]
    """``tokens``, ``preprocess_ms``, ``model_ms`` and ``end_to_end_ms`` of each."""


def measure(
    predictor: Predictor,
    raw_examples: Iterable[Any],
    token_key: str | int | None,
    max_latency: float,
    warmup: int,
) -> LatencyReport:
    if not isinstance(max_latency, int | float) or not 0 < max_latency < math.inf:
        raise hub.UsageError(f"max_latency is {max_latency!r}. Use milliseconds, above 0.")
    if not isinstance(warmup, int) or warmup < 0:
        raise hub.UsageError(f"warmup is {warmup!r}. Use a whole number from 0 up.")
    rest = iter(raw_examples)
    if not (first := list(islice(rest, 1))):
        raise hub.UsageError("raw_examples is empty. Give at least one example to time.")
    examples = []
    with evaluating(predictor.module):
        for raw in first * warmup:
            _time(predictor, raw, token_key)
        for raw in chain(first, rest):
            examples.append(_time(predictor, raw, token_key))
            if examples[-1]["end_to_end_ms"] > max_latency:
                break
    times = {stage: [example[f"{stage}_ms"] for example in examples] for stage in _STAGES}
    return LatencyReport(
        model=type(predictor.module).__name__,
        device=str(predictor.placement.device),
        max_latency_ms=max_latency,
        stopped_early=times["end_to_end"][-1] > max_latency,
        average_ms={stage: fmean(each) for stage, each in times.items()},
        percentiles_ms={stage: _percentiles(each) for stage, each in times.items()},
        max_tokens_within_ms={} if token_key is None else _most_tokens(examples, max_latency),
        examples=examples,
    )


def as_metrics(report: LatencyReport) -> dict[str, float]:
    metrics = {f"latency/{stage}_ms": time for stage, time in report["average_ms"].items()}
    for stage, percentiles in report["percentiles_ms"].items():
        metrics |= {f"latency/{stage}_{name}_ms": time for name, time in percentiles.items()}
    for limit, tokens in report["max_tokens_within_ms"].items():
        metrics[f"latency/max_tokens_within_{limit}_ms"] = tokens
    return metrics


def _time(predictor: Predictor, raw: Any, token_key: str | int | None) -> dict[str, Any]:
    def now() -> float:
        predictor.placement.synchronize()  # A GPU's calls return before its work is done.
        return perf_counter() * 1000

    began = now()
    fields = predictor.preprocess(raw)
    preprocessed = now()
    predictor.forward(fields)
    ended = now()
    return {
        "tokens": None if token_key is None else _count_tokens(fields, raw, token_key),
        "preprocess_ms": preprocessed - began,
        "model_ms": ended - preprocessed,
        "end_to_end_ms": ended - began,
    }


def _count_tokens(fields: Fields, raw: Any, key: str | int) -> int:
    in_batch: dict[Any, Any] = fields if isinstance(fields, dict) else dict(enumerate(fields))
    known = {**(raw if isinstance(raw, Mapping) else {}), **in_batch}
    if key not in known:
        raise hub.UsageError(
            f"token_key is {key!r}, which is in neither the batch nor the raw example."
            f" Use one of {list(known)}, or None."
        )
    value = known[key]
    if isinstance(value, str):
        return len(value.split())
    if hasattr(value, "shape"):  # A number, (tokens,), or (1, tokens, ...).
        return int(value.shape[min(1, value.ndim - 1)] if value.ndim else value)
    return value if isinstance(value, int) else len(value)


def _percentiles(times: list[float]) -> dict[str, float]:
    values = torch.tensor(times, dtype=torch.float64, device="cpu")
    return {f"p{rank}": float(values.quantile(rank / 100)) for rank in _PERCENTILES}


def _most_tokens(examples: list[dict[str, Any]], max_latency: float) -> dict[str, int]:
    slowest = max(example["end_to_end_ms"] for example in examples)
    # A huge limit means none, and is not worth a row for every step up to it.
    steps = math.ceil(min(max_latency, max(slowest, 10_000)) / _STEP)
    return {
        str(limit): max((e["tokens"] for e in examples if e["end_to_end_ms"] <= limit), default=0)
        for limit in range(_STEP, steps * _STEP + 1, _STEP)
    }
