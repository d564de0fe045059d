"""What is particular to the PaddleNLP ``Trainer``."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import paddle
from paddlenlp.trainer import TrainerCallback
from paddlenlp.transformers import PretrainedModel

import hub
from hub.training import BuiltInDefaults, ControlAdapter, Labels, Setup

_SAVED_AS = "hub"
"""The key in the state's ``trial_params``, which PaddleNLP keeps for callbacks' own use.

A field of our own would make ``trainer_state.json`` unloadable, and a file beside it could not be
found again: callbacks are not told which checkpoint is resumed.
"""

_COUNTERS = ("global_step", "progress_or_epoch")
"""Every row has its step, and the epoch has hub's name."""


class HubCallback(ControlAdapter, TrainerCallback):
    """Reports a ``Trainer`` to hub.

    Takes the arguments of ``hub.init``, and ``log_model``, ``watch`` and ``trial``. If a hub run is
    open, it logs there. Otherwise each ``train()`` gets a run, which stays open for ``evaluate()``
    until the next one starts, ``finish()`` is called or the process ends.
    """

    framework = "paddlenlp"
    defaults = BuiltInDefaults("PaddleNLP", wandb_in_logging_dir=True, named_after_folder=True)

    def on_optimizer_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._lifecycle.gradients_ready(state.global_step + 1)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **given: Any) -> None:
        metrics = {key: value for key, value in (logs or {}).items() if key not in _COUNTERS}
        super().on_log(args, state, control, metrics, **given)

    def setup(self, args: Any, state: Any, model: Any) -> Setup:
        setup = super().setup(args, state, model)
        for name in ("lora_config", "prefix_config"):
            if wrapping := getattr(model, name, None):
                setup.config.append({name: wrapping})
        # The built-in VisualDL callback records these too.
        sizes = {"train_batch_size": args.train_batch_size, "eval_batch_size": args.eval_batch_size}
        setup.config.append(sizes)
        if isinstance(model, PretrainedModel) and model.config and not model.config.architectures:
            setup.config.append({"architectures": [type(model).__name__]})
        return setup

    def options_in(self, args: Any) -> dict[str, dict[str, str]]:
        return {"wandb": {"api_key": args.wandb_api_key}} if args.wandb_api_key else {}

    def wandb_labels(self, args: Any, state: Any, model: Any, *, final: bool) -> Labels:
        labels = super().wandb_labels(args, state, model, final=final)
        if final or self.run is None:
            return labels
        name = labels.name or f"model-{self.run.id}"
        return replace(labels, name=name.replace("model", "checkpoint", 1))

    def read_identity(self, state: Any) -> Any:
        return (state.trial_params or {}).get(_SAVED_AS)

    def write_identity(self, state: Any, identity: dict[str, str]) -> None:
        state.trial_params = {**(state.trial_params or {}), _SAVED_AS: identity}

    def saves_in_background(self, args: Any) -> bool:
        unified = args.unified_checkpoint and "async_save" in (args.unified_checkpoint_config or ())
        return bool(unified or getattr(args, "use_async_save", False))

    def gather(self, args: Any, number: int) -> list[int]:
        everyones: list[Any] = []
        paddle.distributed.all_gather(everyones, paddle.to_tensor([number], dtype="int32"))
        return [int(each.item()) for each in everyones]

    def save_model(self, args: Any, given: Mapping[str, Any], folder: Path) -> None:
        model, tokenizer = given["model"], given.get("tokenizer")
        split = max(args.tensor_parallel_degree, args.pipeline_parallel_degree) > 1
        if split or any(option.value == "stage3" for option in args.sharding):
            raise hub.UsageError("it is sharded over the ranks. Use log_model='checkpoint'.")
        if hasattr(model, "save_pretrained"):
            model.save_pretrained(str(folder))
        else:
            paddle.save(model.state_dict(), str(folder / "model_state.pdparams"))
        if tokenizer is not None:
            tokenizer.save_pretrained(str(folder))
        if "wandb" in self.replaced and not self.holds_secret(args):
            paddle.save(args, str(folder / "training_args.bin"))
