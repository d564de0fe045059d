"""What a trainer can send of its model: checkpoints, and histograms of its weights."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from hub import notices
from hub.errors import UsageError, describe
from hub.hookspecs.tracker import LogModel, Watch
from hub.hookspecs.trainer import TrainerState
from hub.journal import uploads
from hub.journal.folder import RunFolder

WATCH_STEPS = 100


class ModelReporter:
    """For each choice, ``None`` leaves it to each tracker's own variables, and ``False`` is off."""

    def __init__(self, log_model: LogModel | bool | None, watch: Watch | bool | None) -> None:
        self._log_model = _choice("log_model", log_model, get_args(LogModel), "end")
        self._watch = _choice("watch", watch, get_args(Watch), "gradients")
        self.reset()

    def reset(self) -> None:
        self._watched_at: int | None = None
        self._uploaded_at: int | None = None

    def watch(self, state: TrainerState, step: int) -> None:
        if self._watched_at is not None and step - self._watched_at < WATCH_STEPS:
            return
        self._watched_at = step
        wishes = {chosen.prepared.watch for chosen in state.run._selection.chosen}
        modes = (wishes if self._watch is None else {self._watch}) - {None, False}
        if not modes or state.rank or state.model is None:
            return
        for name, parameter in state.model.named_parameters():
            if modes & {"parameters", "all"}:
                state.run.log_histogram(f"parameters/{name}", parameter, step)
            if modes & {"gradients", "all"} and parameter.grad is not None:
                state.run.log_histogram(f"gradients/{name}", parameter.grad, step)

    def checkpoint(self, state: TrainerState, path: Path) -> None:
        if trackers := self._takers(state, "checkpoint"):
            self._uploaded_at = state.step
            _upload(state, lambda: path, [f"checkpoint-{state.step}"], trackers)

    def final(self, state: TrainerState, save: Callable[[Path], None]) -> None:
        if not (trackers := self._takers(state, "checkpoint", "end")):
            return
        aliases = ["final"] + [f"checkpoint-{state.step}"] * (self._uploaded_at != state.step)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:

            def saved() -> Path:
                folder = Path(scratch, "model")
                folder.mkdir()
                save(folder)
                return folder

            _upload(state, saved, aliases, trackers)

    def _takers(self, state: TrainerState, *modes: str) -> list[str]:
        return [
            chosen.name
            for chosen in state.run._selection.chosen
            if (chosen.prepared.log_model if self._log_model is None else self._log_model) in modes
            and chosen.plugin.implements("hub_log_artifact")
        ]


def _upload(
    state: TrainerState, source: Callable[[], Path], aliases: list[str], trackers: list[str]
) -> None:
    """The copy is what makes an upload safe against the trainer's rotation of checkpoints."""
    run, folder = state.run, RunFolder(state.run.dir)
    metadata = {"step": state.step, "epoch": state.epoch, **state.metrics}
    try:
        artifact = run._log_artifact(
            source(), f"model-{run.id}", "model", aliases, metadata, uploads.UPLOADS, trackers
        )
        if artifact is not None:
            uploads.remember(folder, artifact)
    except Exception as error:  # The framework's saving may raise anything.
        notices.warn(f"The model at step {state.step} is not uploaded: {describe(error)}")
    uploads.delete_delivered(folder)
    if uploads.delete_superseded(folder):
        run._once("superseded", "Uploads lag behind checkpoints, so some are passed over.")


def _choice(name: str, value: Any, allowed: tuple[str, ...], if_true: str) -> Any:
    if value is None or value is False or value in allowed:
        return value
    if value is True:
        return if_true
    raise UsageError(f"{name} is {value!r}. Use {', '.join(map(repr, allowed))} or False.")
