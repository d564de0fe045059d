"""Predictions for raw examples: one, or as many as a person types."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from hub_torch.batches import Fields, call, fields_of, to_device
from hub_torch.placement import Placement, evaluating


@dataclass(frozen=True)
class Predictor:
    module: torch.nn.Module
    placement: Placement
    raw_to_tensor_fn: Callable[[Any], Any]

    def preprocess(self, raw: Any) -> Fields:
        """A batch of one, on the device. All of it is input: there is no target."""
        fields: Fields = to_device(fields_of(self.raw_to_tensor_fn(raw)), self.placement.device)
        return fields

    def forward(self, fields: Fields) -> Any:
        with self.placement.autocast():
            return call(self.module, fields)

    def predict(self, raw: Any, arguments: Any) -> Any:
        with evaluating(self.module):
            output = self.forward(self.preprocess(raw))
            if hasattr(self.module, "predict"):
                return self.module.predict(output, arguments)
            if hasattr(self.module, "make_predictions"):
                return self.module.make_predictions(output)
            return output

    def converse(self, template: Any, arguments: Any) -> list[Any]:
        """Ask for examples and print their predictions, until the input ends."""
        predictions: list[Any] = []
        while True:
            try:
                raw = _ask(template)
            except EOFError:
                print()
                return predictions
            if raw:
                predictions.append(self.predict(raw, arguments))
                print(predictions[-1])


def _ask(template: Any) -> Any:
    """A line; or for a mapping, a line for each text in it, where an empty one keeps the text."""
    if not isinstance(template, Mapping) or not template:
        return input("> ")
    asked = [key for key, value in template.items() if value is None or isinstance(value, str)]
    typed = {key: input(f"{key}> ") for key in asked or template}
    answers = {key: line for key, line in typed.items() if line}
    return {**template, **answers} if answers else None
