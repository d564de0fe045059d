"""What a tracker is not told of an ``Accelerator``: its checkpoints, updates and models."""

import inspect
import json
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator
from torch.optim.optimizer import register_optimizer_step_pre_hook

from hub.plugins import warn

_FILE = "hub_run.json"
"""A file of its own: a registered object would make every older checkpoint fail to load."""
_SHARDED = ("FSDP", "DEEPSPEED", "MEGATRON_LM")


class InitCall(NamedTuple):
    accelerator: Any = None
    project: str | None = None
    init_kwargs: dict[str, Any] | None = None


def init_call() -> InitCall:
    """The ``init_trackers`` call under way. accelerate passes none of it to a tracker object."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "init_trackers":
            given = frame.f_locals
            if isinstance(given.get("self"), Accelerator):
                return InitCall(given["self"], given.get("project_name"), given.get("init_kwargs"))
    return InitCall()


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
        prepared = getattr(owner(), "_optimizers", ())
        alive = call()
        if alive and any(getattr(each, "optimizer", None) is optimizer for each in prepared):
            alive()

    return register_optimizer_step_pre_hook(hook)


def model_of(accelerator: Any) -> Any:
    """The prepared model, or a list of several as one module."""
    models = [accelerator.unwrap_model(each) for each in getattr(accelerator, "_models", ())]
    return torch.nn.ModuleList(models) if len(models) > 1 else next(iter(models), None)


def save_model(accelerator: Any, folder: Path) -> None:
    if (model := model_of(accelerator)) is None:
        raise RuntimeError("no model went through accelerator.prepare")
    if accelerator.distributed_type.value in _SHARDED:
        # Gathering the shards takes every rank, and trackers live on the first alone.
        raise RuntimeError('the model is sharded. Use log_model="checkpoint" and save_state')
    if hasattr(model, "save_pretrained"):
        model.save_pretrained(folder)
    else:
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
