"""What a ``Trainer`` and its model say of a run."""

from functools import partial
from typing import Any

import torch

from hub.training import Setup, read_config
from hub_lightning import folders

_SETTINGS = (
    "max_epochs", "min_epochs", "max_steps", "min_steps", "accumulate_grad_batches",
    "gradient_clip_val", "precision", "log_every_n_steps", "val_check_interval",
    "check_val_every_n_epoch", "num_nodes", "num_devices",
)  # fmt: skip


def setup_of(trainer: Any, *params: Any) -> Setup:
    settings = {name: getattr(trainer, name) for name in _SETTINGS}
    settings["strategy"] = type(trainer.strategy).__name__
    return Setup(
        config=[{"trainer": settings}, *params],
        model=trainer.lightning_module,
        trainer=trainer,
        output_dir=folders.output(trainer),
        chosen_dir=folders.chosen(trainer),
        rank=trainer.global_rank if trainer.world_size > 1 else None,
        gather=partial(_gather, trainer.strategy) if trainer.world_size > 1 else None,
    )


def as_tuned(trainer: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Lightning logs ``hparams_initial``, though its ``Tuner`` has changed ``hparams`` since."""
    tuned: dict[str, Any] = {}
    for owner in (trainer.datamodule, trainer.lightning_module):
        if owner is None:
            continue
        initial, current = (read_config(each) for each in (owner.hparams_initial, owner.hparams))
        tuned |= {k: v for k, v in current.items() if k in params and params[k] == initial.get(k)}
    return params | tuned


def _gather(strategy: Any, number: int) -> list[int]:
    everyones = strategy.all_gather(torch.tensor(number, device=strategy.root_device))
    return [int(each) for each in everyones.flatten().tolist()]
