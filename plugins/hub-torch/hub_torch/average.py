"""The moving average of a model's weights."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.overrides import TorchFunctionMode


def make_average(module: nn.Module, decay: float | None) -> AveragedModel | None:
    """A copy whose parameters follow the moving average. Its buffers follow the live ones."""
    if decay is None:
        return None
    average = AveragedModel(nn.Identity(), multi_avg_fn=get_ema_multi_avg_fn(decay))
    average.module = _frozen_copy(module)
    return average


def update_average(average: AveragedModel, module: nn.Module) -> None:
    if not average.n_averaged and any(map(is_lazy, average.state_dict(keep_vars=True).values())):
        average.module = _frozen_copy(module)  # Lazy layers have their shapes only now.
    average.update_parameters(module)


def _frozen_copy(module: nn.Module) -> nn.Module:
    with _Detaching():
        try:
            replica = copy.deepcopy(module)
        except TypeError:
            replica = copy.deepcopy(module, _uncopyable(module))
    for parameter in replica.parameters():
        parameter.requires_grad = False
    return replica


def _uncopyable(module: nn.Module) -> dict[int, Any]:
    """Attributes such as a lock or an open file, as a memo that has the copy share them."""
    shared = {}
    torchs_own = vars(nn.Module())
    for layer in module.modules():
        for name in vars(layer).keys() - torchs_own:
            value = vars(layer)[name]
            try:
                copy.deepcopy(value, {id(each): each for each in module.modules()})
            except TypeError:
                shared[id(value)] = value
    return shared


class _Detaching(TorchFunctionMode):
    """Lets ``deepcopy`` take computed tensors, as ``weight_norm`` and pruning leave on a layer."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return function(*args, **kwargs or {})
