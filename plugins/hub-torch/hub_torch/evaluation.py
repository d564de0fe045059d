"""One pass over a loader without gradients, reduced across ranks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import torch

import hub
from hub.training import metric_name
from hub_torch.batches import BatchCounter
from hub_torch.examples import Examples
from hub_torch.joining import Piece, join
from hub_torch.loaders import generators_of
from hub_torch.objective import Objective
from hub_torch.options import Options
from hub_torch.placement import evaluating
from hub_torch.predictions import predictions_of, to_host
from hub_torch.random_state import RandomState
from hub_torch.sharding import shard

ComputeMetrics = Callable[[Any, Any], Mapping[str, Any]]


class Evaluation(NamedTuple):
    metrics: dict[str, float]
    notes: dict[str, Any]
    """Logged, but no result: the speed, sample predictions, and metrics that are not numbers."""


@dataclass
class _Share:
    """What one rank has seen."""

    samples: float = 0
    loss: Any = 0
    samples_with_loss: float = 0
    predictions: list[Piece] = field(default_factory=list)
    targets: list[Piece] = field(default_factory=list)


class Evaluator:
    """Evaluates a module on one loader, and names the results within ``section``."""

    def __init__(
        self,
        loader: Iterable[Any],
        objective: Objective,
        compute_metrics: ComputeMetrics | None,
        options: Options,
        section: str = "eval",
    ) -> None:
        self._objective = objective
        self._placement = placement = objective.placement
        self._shard = shard(loader, placement.ranks, deal=options.shard_loaders)
        self._counter = BatchCounter(loader, objective.count_samples)
        self._random = RandomState(placement.devices, generators_of(loader))
        self._compute_metrics = compute_metrics
        self._most_examples = 0 if placement.ranks.rank else options.max_eval_examples
        self._section = section

    def evaluate(self, module: torch.nn.Module) -> Evaluation:
        """Collective. Training draws the same random numbers, however often this is called."""
        ranks, began = self._placement.ranks, perf_counter()
        examples = Examples(module, self._most_examples)
        with self._random.preserved(), evaluating(module):
            ranks.share_buffers(module)
            shares = ranks.collect(self._pass(module, examples))
            # One rank computes, so that all decide on the same numbers whether to stop.
            metrics, notes = ranks.on_first(lambda: self._reduce(module, shares))
            seconds = perf_counter() - began
            notes |= {
                f"{self._section}/runtime": seconds,
                f"{self._section}/samples_per_second": sum(s.samples for s in shares) / seconds,
                f"{self._section}/examples": examples.text() or None,
            }
        return Evaluation(metrics, notes)

    def _pass(self, module: torch.nn.Module, examples: Examples) -> _Share:
        model, share = self._placement.for_evaluation(module), _Share()
        for batch in self._shard.batches:
            samples, rows = self._counter.samples(batch), self._counter.rows(batch)
            outcome = self._objective.forward(model, batch)
            share.samples += samples
            if outcome.loss is not None and samples:
                share.loss += outcome.loss.to(_widest(outcome.loss.device)) * samples
                share.samples_with_loss += samples
            predictions = predictions_of(module, outcome)
            examples.offer(batch, rows or 0, predictions, outcome.target)
            sizes = {samples} if rows is None else {samples, rows}
            if self._compute_metrics or hasattr(module, "make_metrics"):
                share.predictions.append(Piece(to_host(predictions), sizes))
            if self._compute_metrics:
                share.targets.append(Piece(to_host(outcome.target), sizes))
        share.loss = float(share.loss)
        return share

    def _reduce(self, module: torch.nn.Module, shares: list[_Share]) -> Evaluation:
        if not any(share.samples for share in shares):
            raise hub.UsageError(
                "The loader to evaluate on gave no samples. Check its dataset and drop_last."
            )
        found: dict[str, Any] = {}
        if samples := sum(share.samples_with_loss for share in shares):
            found["loss"] = sum(share.loss for share in shares) / samples
        if any(share.predictions for share in shares):
            found |= self._measure(module, shares)
        if not found:
            raise hub.UsageError(
                "The evaluation has no result, as the model returned no loss. Return one, pass"
                " loss_fn or compute_metrics, or give the model a make_metrics method."
            )
        evaluation = Evaluation({}, {})
        for key, value in found.items():
            name = metric_name(key, self._section)
            if self._section != "eval" and not name.startswith(f"{self._section}/"):
                name = f"{self._section}/{name}"  # Or it would overwrite the validation's.
            if (number := _number(value)) is None:
                evaluation.notes[name] = value
            else:
                evaluation.metrics[name] = number
        return evaluation

    def _measure(self, module: torch.nn.Module, shares: list[_Share]) -> dict[str, Any]:
        by_sample = self._shard.by_sample
        predictions = join(
            [share.predictions for share in shares], "predictions", by_sample=by_sample
        )
        if predictions is None:
            raise hub.UsageError(
                "Metrics need predictions, and the model returned only a loss. Return a mapping"
                " with `loss` and `logits`, or return the logits and pass loss_fn."
            )
        found: dict[str, Any] = {}
        if hasattr(module, "make_metrics"):
            found.update(_flatten(module.make_metrics(predictions), "make_metrics"))
        if self._compute_metrics:
            pieces = [share.targets for share in shares]
            targets = join(pieces, "targets", by_sample=by_sample, layout=self._counter.layout)
            found.update(_flatten(self._compute_metrics(predictions, targets), "compute_metrics"))
        return found


def _flatten(metrics: Any, source: str) -> Iterator[tuple[str, Any]]:
    """Nested names are joined with ``_``: one with a slash would leave its section."""
    if not isinstance(metrics, Mapping):
        raise hub.UsageError(
            f"{source} returned a {type(metrics).__name__}. Return a dict: {{'accuracy': 0.9}}."
        )
    for key, value in metrics.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}_{inner}", item) for inner, item in _flatten(value, source))
        else:
            yield str(key), value


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, str) else float(value)
    except (TypeError, ValueError, RuntimeError):
        return None


def _widest(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64
