"""This rank's part of a model's parameters and gradients, where a model is sharded."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from hub.capture.arrays import is_distributed_tensor


class Part(NamedTuple):
    """A parameter or its gradient. Over all ranks, each of its numbers is in one part."""

    key: str
    fetch: Callable[[], Any]
    """Gives the numbers, or ``None``. They may be a copy, so they are fetched when needed."""
    whole: bool
    """Whether every rank has all the numbers, so that only the first one's count."""


def is_sharded(model: Any, engine: Any) -> bool:
    if engine is not None:
        return True
    return _is_module(model) and (
        any(map(is_distributed_tensor, model.parameters())) or bool(_fsdp1_wrappers(model))
    )


def parts(model: Any, engine: Any, kind: str) -> Iterator[Part]:
    """``kind`` is ``parameters`` or ``gradients``, and ``engine`` is DeepSpeed's, if any."""
    wrappers = _fsdp1_wrappers(model)
    for name, parameter in model.named_parameters():
        key = f"{kind}/{name.replace('_fsdp_wrapped_module.', '')}"
        if engine is not None:
            yield Part(key, *_of_deepspeed(parameter, engine, kind))
            continue
        tensor = parameter if kind == "parameters" else parameter.grad
        if tensor is None or 0 in parameter.shape:  # All of it may be on other ranks.
            continue
        if is_distributed_tensor(tensor):
            yield Part(key, partial(_of_dtensor, tensor), whole=False)
        elif wrappers and wrappers[0].sharding_strategy.name != "NO_SHARD":
            yield Part(
                key, partial(_in_first_group, tensor, wrappers[0].process_group), whole=False
            )
        else:
            yield Part(key, partial(_itself, tensor), whole=True)


def _is_module(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def _itself(tensor: Any) -> Any:
    return tensor


def _in_first_group(tensor: Any, group: Any) -> Any:
    """Each group of ranks holds a copy of the model."""
    ranks = sys.modules["torch"].distributed.get_process_group_ranks(group)
    return tensor if 0 in ranks else None


def _fsdp1_wrappers(model: Any) -> list[Any]:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if fsdp is None or not _is_module(model):
        return []
    return list(fsdp.FullyShardedDataParallel.fsdp_modules(model))


def _of_dtensor(tensor: Any) -> Any:
    places = list(zip(tensor.placements, tensor.device_mesh.get_coordinate(), strict=True))
    if any(placement.is_partial() for placement, _ in places):
        raise ValueError("its ranks' values are not summed yet")
    is_copy = any(index and placement.is_replicate() for placement, index in places)
    return None if is_copy else tensor.detach().to_local()


def _of_deepspeed(parameter: Any, engine: Any, kind: str) -> tuple[Callable[[], Any], bool]:
    stage = engine.zero_optimization_stage()
    if kind == "parameters":
        return partial(_zero3_weights if stage == 3 else _itself, parameter), stage != 3
    if not parameter.requires_grad:
        return lambda: None, True
    whole = stage == 0 and not hasattr(parameter, "_hp_mapping")
    fetch = _zero3_gradient if stage == 3 else _plain_gradient if whole else _zero2_gradient

    def unscaled() -> Any:
        gradient = fetch(parameter)
        if gradient is None or not engine.fp16_enabled():
            return gradient
        return gradient.float() / engine.optimizer.loss_scale

    return unscaled, whole


def _plain_gradient(parameter: Any) -> Any:
    return parameter.grad


def _zero2_gradient(parameter: Any) -> Any:
    """DeepSpeed's public function is a collective call that builds the whole gradient."""
    if (mapping := parameter._hp_mapping) is None:
        return None
    gradient = mapping.get_lp_grad_fragment(parameter._index_in_param_group).flatten()
    if gradient.numel() < parameter.numel():
        return gradient
    return gradient.narrow(0, mapping.lp_fragment_address.start, mapping.lp_fragment_address.numel)


def _zero3_weights(parameter: Any) -> Any:
    from deepspeed.utils import safe_get_local_fp32_param

    shard = safe_get_local_fp32_param(parameter) if parameter.requires_grad else parameter.ds_tensor
    return _without_padding(shard, parameter)


def _zero3_gradient(parameter: Any) -> Any:
    from deepspeed.utils import safe_get_local_grad

    return _without_padding(safe_get_local_grad(parameter), parameter)


def _without_padding(shard: Any, parameter: Any) -> Any:
    """ZeRO-3 gives all ranks shards of one size."""
    group = parameter.ds_process_group
    before = sys.modules["torch"].distributed.get_rank(group) * shard.numel()
    return _in_first_group(shard.flatten()[: max(0, parameter.ds_numel - before)], group)
