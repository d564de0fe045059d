"""What can be learnt of a loader, which may be any iterable of batches."""

from collections.abc import Iterable
from typing import Any

import torch

import hub


def check_loader(loader: object, name: str) -> None:
    if not isinstance(loader, Iterable) or isinstance(loader, str | torch.Tensor):
        raise hub.UsageError(
            f"{name} is a {type(loader).__name__}. Pass a DataLoader, or any iterable of batches."
        )


def length_of(loader: Any) -> int | None:
    try:
        return len(loader)
    except (TypeError, NotImplementedError):  # A DataLoader has `__len__` even over a stream.
        return None


def generators_of(loader: Any) -> list[torch.Generator]:
    found = (getattr(part, "generator", None) for part in _parts(loader))
    return [generator for generator in found if isinstance(generator, torch.Generator)]


def set_epoch(loader: Any, epoch: int) -> None:
    """Without this, a DistributedSampler shuffles every epoch alike."""
    for part in _parts(loader):
        if hasattr(part, "set_epoch"):
            part.set_epoch(epoch)


def _parts(loader: Any) -> list[Any]:
    parts = [loader, *(getattr(loader, n, None) for n in ("dataset", "sampler", "batch_sampler"))]
    parts.append(getattr(parts[-1], "sampler", None))
    return list({id(part): part for part in parts}.values())
