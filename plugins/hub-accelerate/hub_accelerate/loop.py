"""What a tracker is not told of an ``Accelerator``: its checkpoints, updates and models."""

import json
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from hub.plugins import warn
from hub_accelerate import private

_FILE = "hub_run.json"
"""A file of its own: a registered object would make every older checkpoint fail to load."""
_SHARDED = ("FSDP", "DEEPSPEED", "MEGATRON_LM")


def write_state(folder: Path, state: dict[str, Any]) -> None:
    try:
        (folder / _FILE).write_text(json.dumps(state), encoding="utf-8")
    except OSError as error:
        warn(f"Cannot write {folder / _FILE}: {error.strerror}. A resume will start a new run.")


def read_state(folder: Path) -> dict[str, Any]:
    """Nothing for a checkpoint that was written without hub."""
    try:
        state = json.loads((folder / _FILE).read_bytes())
        run, step = state["run"], state["step"]
        if not (isinstance(step, int | None) and all(isinstance(v, str) for v in run.values())):
            raise ValueError("its values have the wrong types")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        warn(f"Cannot read {folder / _FILE} ({error}), so the checkpoint's run is not resumed.")
        return {}
    return {"run": run, "step": step}


def before_updates(accelerator: Any, method: Callable[[], None]) -> Any:
    """Call ``method`` before each step of the accelerator's optimizers, also of later ones.

    Returns the handle that removes the hook, which keeps neither argument alive.
    """
    owner, call = weakref.ref(accelerator), weakref.WeakMethod(method)

    def hook(optimizer: Any, *_: Any) -> None:
        alive, its = call(), owner()
        if alive and its and any(each is optimizer for each in private.optimizers(its)):
            alive()

    return register_optimizer_step_pre_hook(hook)


def hides_updates(accelerator: Any) -> bool:
    """Whether an engine updates the model, so that no optimizer's hook may fire."""
    return accelerator is None or accelerator.distributed_type.value in ("DEEPSPEED", "MEGATRON_LM")


def model_of(accelerator: Any) -> Any:
    """The prepared model, or a list of several as one module."""
    models = [accelerator.unwrap_model(each) for each in private.models(accelerator)]
    return torch.nn.ModuleList(models) if len(models) > 1 else next(iter(models), None)


def save_model(accelerator: Any, folder: Path) -> None:
    if accelerator is None or (model := model_of(accelerator)) is None:
        raise RuntimeError("no model went through accelerator.prepare")
    if accelerator.distributed_type.value in _SHARDED:
        # Gathering the shards takes every rank, and trackers live on the first alone.
        raise RuntimeError('the model is sharded. Use log_model="checkpoint" and save_state')
    if hasattr(model, "save_pretrained"):
        model.save_pretrained(folder)
    else:
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
