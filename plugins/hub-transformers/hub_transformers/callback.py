"""Translates the Trainer's events for hub's lifecycle."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

import hub
from hub.training import Lifecycle, Setup

_SAVED_AS = "hub"
"""The key in ``trainer_state.json``. An ``ExportableState`` would crash on older checkpoints."""


class HubCallback(TrainerCallback):
    """Reports a ``Trainer`` to hub.

    Takes the arguments of ``hub.init``, and ``log_model`` and ``watch``. If a hub run is open, it
    logs there. Otherwise each ``train()`` gets a run, which stays open for ``evaluate()`` and
    ``predict()`` until the next one starts, ``finish()`` is called or the process ends.
    """

    def __init__(self, project: str | None = None, **arguments: Any) -> None:
        self._lifecycle = Lifecycle("transformers", project=project, **arguments)

    @property
    def run(self) -> hub.Run | None:
        return self._lifecycle.run

    def finish(self, status: hub.Status | None = None) -> None:
        """End the run now, unless it is the user's own."""
        self._lifecycle.finish(status)

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        saved = state.stateful_callbacks.get(_SAVED_AS) if state.global_step else None
        setup = _setup(args, state, given.get("model"))
        requests = self._lifecycle.begin(
            setup, step=state.global_step, epoch=state.epoch, saved=saved
        )
        state.stateful_callbacks[_SAVED_AS] = self._lifecycle.identity()
        _honour(requests, control)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **given: Any) -> None:
        self._log(args, state, given, logs, "train")

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **given: Any) -> None:
        self._log(args, state, given, metrics, "test")

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        _honour(self._lifecycle.evaluated(), control)  # Its metrics have come through `on_log`.

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._lifecycle.gradients_ready(state.global_step + 1)

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        _honour(self._lifecycle.step_end(state.global_step, state.epoch), control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        _honour(self._lifecycle.epoch_end(state.global_step, state.epoch), control)

    def on_save(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        _honour(self._lifecycle.checkpoint_saved(_checkpoint(args, state)), control)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._lifecycle.end(partial(_save, given.get("model"), given.get("processing_class")))

    def _log(self, args: Any, state: Any, given: Any, metrics: Any, section: str) -> None:
        self._lifecycle.attach(partial(_setup, args, state, given.get("model")))
        self._lifecycle.log(metrics or {}, state.global_step, state.epoch, section=section)


class ReportTo(HubCallback):
    """The callback that ``report_to`` stands for after ``hub.enable()``."""


def _setup(args: Any, state: Any, model: Any) -> Setup:
    model_config = getattr(model, "config", None)
    peft = getattr(model, "peft_config", None)
    readable = isinstance(model_config, dict) or hasattr(model_config, "to_dict")
    # The arguments come last: where a name is in both, the training's value is the one meant.
    config = [model_config if readable else None, peft and {"peft_config": peft}, args]
    searching = state.is_hyper_param_search
    return Setup(
        name=state.trial_name or (args.run_name if args.run_name != args.output_dir else None),
        config=config,
        model=model,
        output_dir=args.output_dir,
        rank=args.process_index if args.world_size > 1 else None,
        trial=(state.trial_params or {}) if searching else None,
        gather=partial(_gather, args) if args.world_size > 1 else None,
    )


def _honour(requests: hub.Request, control: Any) -> None:
    control.should_training_stop |= hub.Request.STOP in requests
    control.should_save |= hub.Request.SAVE in requests
    control.should_evaluate |= hub.Request.EVALUATE in requests


def _gather(args: Any, number: int) -> list[int]:
    mine = torch.tensor([number], device=args.device)
    everyones = [torch.empty_like(mine) for _ in range(args.world_size)]
    torch.distributed.all_gather(everyones, mine)
    return [int(each) for each in everyones]


def _checkpoint(args: Any, state: Any) -> Path:
    """No callback is told the path. A trial's lies in a folder that the search has named."""
    output, name = Path(args.output_dir), f"checkpoint-{state.global_step}"
    trials = output.glob(f"*/{name}") if state.is_hyper_param_search else ()
    return max(trials, key=lambda path: path.stat().st_mtime, default=output / name)


def _save(model: Any, processor: Any, folder: Path) -> None:
    if hasattr(model, "save_pretrained"):
        model.save_pretrained(folder)
    else:
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    if hasattr(processor, "save_pretrained"):
        processor.save_pretrained(folder)
