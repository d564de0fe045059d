"""Uploads of a trainer's checkpoints and final model."""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from hub import notices
from hub.errors import describe
from hub.hookspecs.tracker import LogModel
from hub.journal import disk, uploads
from hub.journal.folder import RunFolder
from hub.metric_names import EPOCH
from hub.query.record import RunRecord
from hub.settings import is_url
from hub.training.choices import choice
from hub.training.reporter import Reporter


@dataclass(frozen=True, kw_only=True)
class Labels:
    """What a framework's built-in calls an upload. They apply if ``tracker`` gets it."""

    tracker: str
    name: str | None = None
    aliases: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)


class ModelReporter:
    """Uploads a trainer's model.

    ``None`` leaves it to each tracker's own variables, and ``False`` is off.
    """

    def __init__(self, log_model: LogModel | bool | None) -> None:
        self._log_model = choice("log_model", log_model, get_args(LogModel), "end")
        self.reset()

    def reset(self) -> None:
        self._uploaded: set[int] = set()

    def wants_checkpoints(self, reporter: Reporter) -> bool:
        return bool(self._takers(reporter, "checkpoint"))

    def checkpoint(
        self,
        reporter: Reporter,
        path: str,
        private: Collection[str],
        labels: Labels | None,
        *,
        whole: bool,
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
            self._uploaded.add(state.step)
            source = _fetched(path, state.run.dir) if is_url(path) else _without(private, path)
            _upload(reporter, source, state.step, [f"checkpoint-{state.step}"], trackers, labels)
            if uploads.make_room(RunFolder(state.run.dir)):
                once("lag", "Uploads lag and the disk is filling, so checkpoints are passed over.")

    def final(
        self,
        reporter: Reporter,
        save: Callable[[Path], None],
        step: int | None,
        labels: Labels | None,
    ) -> None:
        if not (trackers := self._takers(reporter, "checkpoint", "end")):
            return
        step = reporter.state.step if step is None else step
        aliases = ["final"] + [f"checkpoint-{step}"] * (step not in self._uploaded)
        _upload(reporter, _saved(save, reporter.state.run.dir), step, aliases, trackers, labels)

    def initial(self, reporter: Reporter, save: Callable[[Path], None], labels: Labels) -> None:
        source, step = _saved(save, reporter.state.run.dir), reporter.state.step
        _upload(reporter, source, step, [], [labels.tracker], labels)

    def goes_to(self, reporter: Reporter, tracker: str) -> bool:
        return tracker in self._takers(reporter, "checkpoint", "end")

    def _takers(self, reporter: Reporter, *modes: str) -> list[str]:
        return [
            name
            for name, wish in reporter.claim.takes_models.items()
            if (wish if self._log_model is None else self._log_model) in modes
            and not reporter.claim.rank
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
def _fetched(url: str, under: Path) -> Iterator[Path]:
    from fsspec.core import url_to_fs

    store, name = url_to_fs(url)
    with tempfile.TemporaryDirectory(dir=under, ignore_cleanup_errors=True) as scratch:
        copy = Path(scratch, os.path.basename(name.rstrip("/")))
        store.get(name, str(copy), recursive=True)
        yield copy


@contextmanager
def _without(private: Collection[str], checkpoint: str) -> Iterator[Path]:
    """The checkpoint, or if it holds private files, a view of the rest."""
    path = Path(checkpoint)
    if not any((path / name).exists() for name in private):
        yield path
        return
    with tempfile.TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as scratch:
        view = Path(scratch, path.name)
        shutil.copytree(path, view, ignore=lambda *_: private, copy_function=disk.link)
        yield view


def _upload(
    reporter: Reporter,
    source: AbstractContextManager[Path],
    step: int,
    aliases: list[str],
    trackers: list[str],
    labels: Labels | None,
) -> None:
    """The copy is what makes an upload safe against the trainer's rotation of checkpoints."""
    state = reporter.state
    run, folder = state.run, RunFolder(state.run.dir)
    try:
        metrics = state.metrics if step == state.step else _metrics_at(step, run.dir)
        epoch = state.epoch if step == state.step else metrics.get(EPOCH)
        metadata = {"step": step, "epoch": epoch, **metrics}
        name = f"model-{run.id}"
        if labels and labels.tracker in trackers:
            name, aliases = labels.name or name, [*aliases, *labels.aliases]
            metadata |= labels.metadata
        with source as path:
            artifact = reporter.claim.opened.session.log_artifact(
                path, name, "model", aliases, metadata, uploads.UPLOADS, trackers
            )
        if artifact is not None:
            uploads.remember(folder, artifact)
    except Exception as error:  # The framework's saving may raise anything.
        notices.warn(f"The model at step {step} is not uploaded: {describe(error)}")
    uploads.delete_delivered(folder)


def _metrics_at(step: int, run: Path) -> dict[str, float]:
    """From the journal, since the step may be one of an earlier attempt."""
    rows = (row for row in RunRecord(run).rows() if row.step <= step)
    return {key: value for row in rows for key, value in row.values.items()}
