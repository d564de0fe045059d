"""A Trainer for plain PyTorch. Only ``Trainer`` imports torch."""

from typing import TYPE_CHECKING

from hub.training import on_first_use
from hub_torch.early_stopping import Best
from hub_torch.errors import CheckpointError
from hub_torch.plugin import Torch
from hub_torch.result import TrainingResult

if TYPE_CHECKING:
    from hub_torch.trainer import Trainer

__all__ = ["Best", "CheckpointError", "Torch", "Trainer", "TrainingResult"]

__getattr__ = on_first_use(__name__, {"hub_torch.trainer": "Trainer"})
