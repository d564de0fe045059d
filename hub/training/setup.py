"""What an adapter knows of its trainer."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hub.capture.config import to_params
from hub.capture.secrets import mask_text
from hub.names import encodable
from hub.notices import Once
from hub.settings import absolute, is_url
from hub.training.places import Places

Folder = str | os.PathLike[str]


@dataclass(kw_only=True)
class Setup:
    """What an adapter knows of its trainer. The user's own arguments win over all of it."""

    project: str | None = None
    name: str | None = None
    config: list[Any] = field(default_factory=list)
    """Anything that ``log_params`` takes; later ones win."""
    tuned: Mapping[str, Any] = field(default_factory=dict)
    """Params that the framework may still change. They are logged once a step has succeeded."""
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    model: Any = None
    trainer: object = None
    """Any object that is one trainer's alone. It tells the next fold from the last."""
    output_dir: Folder | None = None
    chosen_dir: Folder | None = None
    """The output folder as the user chose it, if they did. It tells a branch from a resume."""
    log_dir: Folder | None = None
    """Where the framework was told to put trackers' files."""
    places: Places | None = None
    """Where the built-ins that the adapter replaces would have put the run."""
    rank: int | None = None
    trial: Mapping[str, Any] | None = None
    """In a hyperparameter search, this trial's params."""
    gather: Callable[[int], Iterable[int]] | None = None
    """A collective call that gives every rank's number to all; ``None`` in a single process."""

    def params(self, users_config: object) -> dict[str, Any]:
        """All the params at once, because some backends show only the first that they get."""
        params: dict[str, Any] = {}
        for part in (*self.config, users_config, self.trial):
            params |= {} if part is None else read_config(part)
        return {key: value for key, value in params.items() if key not in self.tuned}

    def folder(self) -> str | None:
        """The training's folder, as checkpoints carry it."""
        given = self.chosen_dir or self.output_dir
        return mask_text(encodable(located(given))) if given else None


def read_config(config: object) -> dict[str, Any]:
    """A config as it is now, for an adapter that logs it later. Takes what ``log_params`` does."""
    return to_params(config, Once())


def located(folder: Folder) -> str:
    """A URL, or an absolute path. A relative one counts from here, as it does for the trainer."""
    return absolute(folder) if is_url(folder) else os.path.abspath(folder)
