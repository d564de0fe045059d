"""Uploads of a trainer's checkpoints and final model."""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import get_args

from hub import notices
from hub.errors import describe
from hub.hookspecs.tracker import LogModel
from hub.journal import uploads
from hub.journal.folder import RunFolder
from hub.training.choices import choice
from hub.training.reporter import Reporter


class ModelReporter:
    """Uploads a trainer's model.

    ``None`` leaves it to each tracker's own variables, and ``False`` is off.
    """

    def __init__(self, log_model: LogModel | bool | None) -> None:
        self._log_model = choice("log_model", log_model, get_args(LogModel), "end")
        self.reset()

    def reset(self) -> None:
        self._uploaded_at: int | None = None

    def checkpoint(
        self, reporter: Reporter, path: Path, private: Collection[str], *, whole: bool
    ) -> None:
        state, once = reporter.state, reporter.claim.opened.session.once
        trackers = self._takers(reporter, "checkpoint")
        if trackers and not whole:
            once(
                "unfinished",
                "Checkpoints are not uploaded: the trainer is still writing them when it tells of"
                " them. Turn asynchronous saving off, or use log_model='end'.",
            )
        elif trackers:
            self._uploaded_at = state.step
            _upload(reporter, _without(private, path), [f"checkpoint-{state.step}"], trackers)
            # The final model supersedes nothing: unlike the last checkpoint, it cannot be resumed.
            if uploads.delete_superseded(RunFolder(state.run.dir)):
                once("lag", "Uploads lag behind checkpoints, so some are passed over.")

    def final(self, reporter: Reporter, save: Callable[[Path], None]) -> None:
        if not (trackers := self._takers(reporter, "checkpoint", "end")):
            return
        state = reporter.state
        aliases = ["final"] + [f"checkpoint-{state.step}"] * (self._uploaded_at != state.step)
        _upload(reporter, _saved(save, state.run.dir), aliases, trackers)

    def _takers(self, reporter: Reporter, *modes: str) -> list[str]:
        return [
            chosen.name
            for chosen in reporter.claim.opened.session.selection.chosen
            if (chosen.prepared.log_model if self._log_model is None else self._log_model) in modes
            and chosen.plugin.implements("hub_log_artifact")
        ]


@contextmanager
def _saved(save: Callable[[Path], None], under: Path) -> Iterator[Path]:
    """Not in the system's temporary folder, which is often too small for a model."""
    with tempfile.TemporaryDirectory(dir=under, ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, "model")
        folder.mkdir()
        save(folder)
        yield folder


@contextmanager
def _without(private: Collection[str], path: Path) -> Iterator[Path]:
    """The checkpoint, or if it holds private files, a view of the rest."""
    if not any((path / name).exists() for name in private):
        yield path
        return
    with tempfile.TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as scratch:
        view = Path(scratch, path.name)
        shutil.copytree(path, view, ignore=lambda *_: private, copy_function=_link)
        yield view


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # The file system has no hard links.
        shutil.copy2(source, target)


def _upload(
    reporter: Reporter,
    source: AbstractContextManager[Path],
    aliases: list[str],
    trackers: list[str],
) -> None:
    """The copy is what makes an upload safe against the trainer's rotation of checkpoints."""
    state = reporter.state
    run, folder = state.run, RunFolder(state.run.dir)
    metadata = {"step": state.step, "epoch": state.epoch, **state.metrics}
    try:
        with source as path:
            artifact = reporter.claim.opened.session.log_artifact(
                path, f"model-{run.id}", "model", aliases, metadata, uploads.UPLOADS, trackers
            )
        if artifact is not None:
            uploads.remember(folder, artifact)
    except Exception as error:  # The framework's saving may raise anything.
        notices.warn(f"The model at step {state.step} is not uploaded: {describe(error)}")
    uploads.delete_delivered(folder)
