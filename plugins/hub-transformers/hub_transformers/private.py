"""All that this plugin uses of the private names of transformers and torch."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from hub.plugins import private_api
from hub.training import ReportToRouter

INTEGRATIONS = "transformers.integrations.integration_utils"
TRAINER = "transformers.trainer"
RANDOM_STATE = "rng_state_{}.pth"
"""The last file that each rank writes into a checkpoint."""


@private_api("transformers")
def route_all(router: ReportToRouter, integrations: ModuleType) -> None:
    router.route_all(integrations, sys.modules["transformers.integrations"])


@private_api("transformers")
def route_names(router: ReportToRouter, trainer: ModuleType) -> None:
    router.route_names(trainer, import_module(INTEGRATIONS))


@private_api("torch")
def is_sharded(model: Any) -> bool:
    """By DTensors, and the marks that FSDP 1 and DeepSpeed's ZeRO-3 leave on parameters."""
    from torch.distributed.fsdp._common_utils import _is_fsdp_flattened
    from torch.distributed.tensor import DTensor

    return any(
        isinstance(each, DTensor) or _is_fsdp_flattened(each) or hasattr(each, "ds_id")
        for each in model.parameters()
    )
