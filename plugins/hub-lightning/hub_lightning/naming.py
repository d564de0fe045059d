"""Lightning's keys under the names that the same metrics have in other frameworks."""

from collections.abc import Mapping
from typing import Any

from hub.training import metric_name

_LOADER = "/dataloader_idx_"


class Names:
    """``train_loss`` is ``train/loss``, as ``loss`` is. Two keys of a stage never share a name."""

    def __init__(self) -> None:
        self._keys: dict[tuple[str, str], str] = {}

    def __call__(self, metrics: Mapping[str, Any], section: str) -> dict[str, Any]:
        return {self._name(str(key), section): value for key, value in metrics.items()}

    def _name(self, key: str, section: str) -> str:
        stem, loader, index = key.partition(_LOADER)
        if stem.startswith("train_") and stem != "train_":
            name = f"train/{stem.removeprefix('train_')}{loader}{index}"
        else:
            name = f"{metric_name(stem, section)}{loader}{index}"
        while self._keys.setdefault((section, name), key) != key:  # The first to come keeps it.
            longer = f"{section}/{key}"
            name = longer if len(longer) > len(name) else f"{name}_"
        return name


def is_metric(value: object) -> bool:
    """Tables and media keep their keys, as they do where an SDK is given them."""
    return hasattr(value, "__float__") or isinstance(value, str | Mapping)
