"""What is particular to the transformers ``Trainer``."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

import hub
from hub.training import ControlAdapter, Labels, RankFiles, Setup
from hub_transformers import private

_SAVED_AS = "hub"
"""The key in ``trainer_state.json``. An ``ExportableState`` would crash on older checkpoints."""
_BADGE = (
    '[<img src="https://raw.githubusercontent.com/wandb/assets/main/wandb-github-badge-28.svg"'
    ' alt="Visualize in Weights & Biases" width="200" height="32"/>]({})'
)


class HubCallback(ControlAdapter, TrainerCallback):
    """Reports a ``Trainer`` to hub.

    Takes the arguments of ``hub.init``, and ``log_model``, ``watch`` and ``trial``. If a hub run is
    open, it logs there. Otherwise each ``train()`` gets a run, which stays open for ``evaluate()``
    and ``predict()`` until the next one starts, ``finish()`` is called or the process ends.
    """

    framework = "transformers"
    _lifted_filter = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._restore_filter(args)
        super().on_train_begin(args, state, control, **given)
        ours = self._lifecycle.state
        if ours and ours.unfiltered_loss and args.logging_nan_inf_filter:
            args.logging_nan_inf_filter, self._lifted_filter = False, True
        if self._uploads_for_wandb():
            model = given["model"]
            labels = super().wandb_labels(args, state, model, final=False)
            metadata = {"initial_model": True, "num_parameters": _size(model)}
            metadata["model_config"] = getattr(model, "config", None)
            self._lifecycle.upload_initial(
                partial(_save_architecture, model),
                replace(labels, aliases=["base_model"], metadata=metadata),
            )

    def on_save(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        super().on_save(args, state, control, **given)
        self._add_badge()

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._lifecycle.gradients_ready(state.global_step + 1)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._restore_filter(args)
        if self._uploads_for_wandb() and self.run and "wandb" not in self.run.links():
            self.run.flush()
        self._add_badge()
        super().on_train_end(args, state, control, **given)

    def setup(self, args: Any, state: Any, model: Any) -> Setup:
        setup = super().setup(args, state, model)
        if peft := getattr(model, "peft_config", None):
            setup.config.append({"peft_config": peft})
        if (size := _size(model)) is not None:
            setup.config.append({"model/num_parameters": size})
        if args.auto_find_batch_size:
            size = (state.train_batch_size or args.train_batch_size) // max(1, args.n_gpu)
            setup.tuned = {"per_device_train_batch_size": size}
        if state.is_hyper_param_search:
            setup.trial = state.trial_params or {}
        return setup

    def needs_built_ins(self, args: Any) -> list[str]:
        """Trackio's logs to a Space, or makes one of the logs when the model is pushed."""
        static = getattr(args, "trackio_static_space_id", False)
        makes_one = static or (static is None and args.push_to_hub)
        return ["trackio"] if makes_one or getattr(args, "trackio_space_id", None) else []

    def fed_by_built_ins(self, args: Any, state: Any) -> list[str]:
        """W&B's search adds the built-in. Only after ``hub.enable()`` does hub replace that."""
        added = state.is_hyper_param_search and args.report_to == ["wandb"] and not self.replaced
        return ["wandb"] if added else []

    def wandb_labels(self, args: Any, state: Any, model: Any, *, final: bool) -> Labels:
        labels = super().wandb_labels(args, state, model, final=final)
        metadata = {"model/num_parameters": _size(model)}
        if final:
            return replace(
                labels, aliases=["final_model"], metadata=metadata | {"final_model": True}
            )
        aliases = [f"epoch_{round(state.epoch, 2)}", f"checkpoint_global_step_{state.global_step}"]
        return replace(labels, aliases=aliases, metadata=metadata)

    def read_identity(self, state: Any) -> Any:
        return state.stateful_callbacks.get(_SAVED_AS)

    def write_identity(self, state: Any, identity: dict[str, str]) -> None:
        state.stateful_callbacks[_SAVED_AS] = identity

    def checkpoint(self, args: Any, state: Any) -> Path:
        """A trial's lies in a folder that the search has named."""
        path = super().checkpoint(args, state)
        if not state.is_hyper_param_search:
            return path
        named = Path(path.parent, state.trial_name or "", path.name)
        if state.trial_name and named.is_dir():
            return named
        trials = path.parent.glob(f"*/{path.name}/trainer_state.json")
        newest = max(trials, key=lambda file: file.stat().st_mtime_ns, default=None)
        return newest.parent if newest else path

    def wait_for_ranks(self, args: Any, checkpoint: Path) -> None:
        """Each rank's last file is its random state. Without those, rank 0 writes all."""
        if args.world_size > 1 and args.process_index == 0 and not args.save_only_model:
            self._rank_files.wait(checkpoint, private.RANDOM_STATE, args.world_size)

    @cached_property
    def _rank_files(self) -> RankFiles:
        return RankFiles()

    def gather(self, args: Any, number: int) -> list[int]:
        mine = torch.tensor([number], device=args.device)
        everyones = [torch.empty_like(mine) for _ in range(args.world_size)]
        torch.distributed.all_gather(everyones, mine)
        return [int(each) for each in everyones]

    def save_model(self, args: Any, given: Mapping[str, Any], folder: Path) -> None:
        model, processor = given["model"], given.get("processing_class")
        if args.world_size > 1 and private.is_sharded(model):
            # Gathering it takes every rank, and this one would wait for the others for ever.
            raise hub.UsageError("it is sharded over the ranks. Use log_model='checkpoint'.")
        if hasattr(model, "save_pretrained"):
            model.save_pretrained(folder)
        else:
            torch.save(model.state_dict(), folder / "pytorch_model.bin")
        if processor is not None and hasattr(processor, "save_pretrained"):
            processor.save_pretrained(folder)
        if self._uploads_for_wandb():
            _save_architecture(model, folder)
            if not self.holds_secret(args):
                torch.save(args, folder / "training_args.bin")

    def _uploads_for_wandb(self) -> bool:
        return "wandb" in self.replaced and self._lifecycle.uploads_to("wandb")

    def _add_badge(self) -> None:
        link = self.run.links().get("wandb", "") if self.run and self._uploads_for_wandb() else ""
        if link.startswith("http"):
            private.add_to_model_card(_BADGE.format(link))

    def _restore_filter(self, args: Any) -> None:
        if self._lifted_filter:
            args.logging_nan_inf_filter, self._lifted_filter = True, False


def _size(model: Any) -> Any:
    return model.num_parameters() if hasattr(model, "num_parameters") else None


def _save_architecture(model: Any, folder: Path) -> None:
    (folder / "model_architecture.txt").write_text(f"{model}\n", encoding="utf-8")
