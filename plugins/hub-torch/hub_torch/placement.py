"""Where the model runs: its devices, its precision, and torch's parallel wrappers."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import hub
from hub_torch import private
from hub_torch.options import Precision
from hub_torch.ranks import Ranks, local_rank

Device: TypeAlias = str | int | torch.device

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Placement:
    """Puts a model on its devices, and gives the wrapper to train or evaluate it through."""

    def __init__(
        self, model: nn.Module, device: Device | Sequence[Device] | None, precision: Precision
    ) -> None:
        layers = list(_layers(model))
        self.module = layers[-1]
        """The user's own module: its weights' names have no prefix from a wrapper."""
        self._parallel = _find(nn.DataParallel, layers)
        self._distributed = _find(DistributedDataParallel, layers)
        self._dtype = _DTYPES.get(precision)

        present = next((parameter.device for parameter in model.parameters()), torch.device("cpu"))
        stays = device is None and (present.type != "cpu" or self._distributed is not None)
        self.devices = [present] if stays else _resolve(device)
        self.device = self.devices[0]
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        if not stays:  # A model that the user has placed may span several devices.
            model.to(self.device)
        self.ranks = Ranks(self.device)

        if self._parallel is None and len(self.devices) > 1:
            model = self._parallel = nn.DataParallel(model, self.devices)
        if self._parallel is not None and self._parallel.device_ids:
            self.devices = [torch.device(self.device.type, i) for i in self._parallel.device_ids]
        if self._parallel is not None and self.ranks.size > 1:
            raise hub.UsageError(
                "DataParallel cannot run under torchrun. Pass the bare model and no device:"
                " each rank then takes its own."
            )
        self._model = model

    def for_training(self) -> tuple[nn.Module, DistributedDataParallel | None]:
        """What to call, and the DDP within it. DDP is made late: it notes what is frozen."""
        if not self.module.training:  # Otherwise, layers that the user has put in eval() stay so.
            self._model.train()
        if self.ranks.size == 1 or self._distributed is not None:
            return self._model, self._distributed
        distributed = DistributedDataParallel(self._model)
        return distributed, distributed

    def for_evaluation(self, module: nn.Module) -> nn.Module:
        """Never DDP, whose forward is collective: ranks may have unequal shares to evaluate."""
        return module if self._parallel is None else private.around(self._parallel, module)

    @property
    def replicated(self) -> bool:
        """Whether DataParallel splits each batch, and so returns a loss for each replica."""
        return self._parallel is not None

    def autocast(self) -> Any:
        if self._dtype is None:
            return contextlib.nullcontext()
        return torch.autocast(self.device.type, self._dtype)

    def synchronize(self) -> None:
        for device in self.devices:
            if device.type != "cpu":
                torch.accelerator.synchronize(device)


@contextlib.contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Eval mode without gradients. Afterwards each layer has the mode that it had."""
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, training in modes:  # Parents come first, and `train` may be overridden.
            if layer.training != training:
                layer.train(training)


def _layers(model: nn.Module) -> Iterator[nn.Module]:
    """The model, then what each wrapper holds."""
    yield model
    if (compiled := private.uncompiled(model)) is not None:
        yield from _layers(compiled)
    elif isinstance(model, nn.DataParallel | DistributedDataParallel):
        yield from _layers(model.module)


def _find(kind: type, layers: list[nn.Module]) -> Any:
    return next((layer for layer in layers if isinstance(layer, kind)), None)


def _resolve(device: Device | Sequence[Device] | None) -> list[torch.device]:
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    names = list(device) if isinstance(device, list | tuple) else [device]
    devices = [_available(name) for name in names]
    if not devices or (len(devices) > 1 and any(each.type == "cpu" for each in devices)):
        raise hub.UsageError(f"device is {device!r}. Give one device, or a list of GPUs.")
    return devices


def _available(name: Any) -> torch.device:
    try:
        device = torch.device("cuda", name) if isinstance(name, int) else torch.device(name)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", local_rank())
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:  # Varies by backend.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise hub.UsageError(
            f"Cannot use the device {name!r}: {cause}. Leave device out to use what is there."
        ) from None
    return device
