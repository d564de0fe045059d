"""From a batch to its loss, whichever way the model gives it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

import hub
from hub_torch.batches import Fields, call, fields_of, first_length, to_device
from hub_torch.placement import Placement


class Outcome(NamedTuple):
    output: Any
    loss: torch.Tensor | None
    """The mean over the batch."""
    target: Any
    loss_leads: bool = False
    """Whether the loss is the output itself, or the first of a tuple or list."""


@dataclass(frozen=True)
class Objective:
    placement: Placement
    loss_fn: Callable[[Any, Any], torch.Tensor] | None
    label_key: str
    count_samples: Callable[[Any], float] | None

    def forward(self, model: torch.nn.Module, batch: Any) -> Outcome:
        fields = to_device(fields_of(batch), self.placement.device)
        inputs, target = self._split(fields)
        with self.placement.autocast():
            output = call(model, inputs)
            if self.loss_fn:
                return Outcome(output, _scalar(self.loss_fn(output, target)), target)
        first = output[0] if _may_lead_with_loss(output) else output
        named = field(output, "loss")
        leads = named is None and self._could_be_loss(first)
        loss = first if leads else named
        if self.placement.replicated and getattr(loss, "ndim", 0) == 1:
            rows = first_length(fields, in_lists=True) or 1
            loss = _mean_of_replicas(loss, rows, len(self.placement.devices))
        return Outcome(output, None if loss is None else _scalar(loss), target, leads)

    def loss(self, model: torch.nn.Module, batch: Any) -> torch.Tensor:
        output, loss, *_ = self.forward(model, batch)
        if loss is None:
            raise hub.UsageError(
                f"The model returned {_describe(output)}, which holds no loss. Return a scalar"
                " tensor, or a mapping or object with `loss`; or pass loss_fn for logits."
            )
        return loss

    def _split(self, fields: Fields) -> tuple[Fields, Any]:
        """The model's inputs, and the target. Without ``loss_fn`` the model gets the target too."""
        if isinstance(fields, dict):
            if not self.loss_fn:
                return fields, fields.get(self.label_key)
            if self.label_key not in fields:
                raise hub.UsageError(
                    f"loss_fn needs a target, and the batch has no {self.label_key!r}."
                    f" Set label_key to one of {list(fields)}."
                )
            return fields, fields.pop(self.label_key)
        if len(fields) == 1 and (target := field(fields[0], self.label_key)) is not None:
            return fields, target  # A dataclass, say, which cannot be passed without it.
        if not self.loss_fn:
            return fields, fields[-1] if len(fields) > 1 else None
        if len(fields) < 2:
            raise hub.UsageError("loss_fn needs a target. Make each batch (inputs, target).")
        return fields[:-1], fields[-1]

    def _could_be_loss(self, value: Any) -> bool:
        if not isinstance(value, torch.Tensor):
            return False
        if self.placement.replicated and value.ndim == 1:
            return len(value) <= len(self.placement.devices)
        return not value.ndim


def field(output: Any, name: str) -> Any:
    return output.get(name) if isinstance(output, (dict, Mapping)) else getattr(output, name, None)


def _may_lead_with_loss(output: Any) -> bool:
    if isinstance(output, list):  # Unless it holds a number for each example.
        return any(getattr(item, "ndim", None) != 0 for item in output[1:])
    return isinstance(output, tuple) and bool(output)


def _mean_of_replicas(losses: torch.Tensor, rows: int, devices: int) -> torch.Tensor:
    """DataParallel splits as ``chunk`` does, so the last replica may have had fewer rows."""
    shares = [len(chunk) / rows for chunk in torch.arange(rows).chunk(devices)]
    if len(shares) != len(losses):  # Split along another dimension.
        return losses.mean()
    return (losses * losses.new_tensor(shares)).sum()


def _scalar(loss: Any) -> torch.Tensor:
    if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
        raise hub.UsageError(
            f"The loss is {_describe(loss)}. It must be a tensor of one number: the batch's mean."
        )
    return loss.reshape(()) if loss.ndim else loss


def _describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    if isinstance(value, Mapping):
        return f"a mapping of {list(value)}"
    return f"a {type(value).__name__}"
