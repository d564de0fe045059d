"""An adapter's hold on a run, and where its training stands."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from hub.events import Status
from hub.hookspecs.tracker import LogModel
from hub.journal.folder import RunFolder
from hub.run import Run
from hub.start import registry
from hub.start.registry import Opened
from hub.training.planning import Saved
from hub.training.setup import Setup


class Phase(Enum):
    """Where a claim's training stands."""

    WAITING = auto()
    """The run was opened for something logged before training. The training will take it."""
    BEGUN = auto()
    """No step is done. Beginning again, as with a smaller batch, keeps the run."""
    TRAINING = auto()
    JUDGED = auto()
    """A trial was evaluated. Its scheduler may end it here, and tells no callback."""
    OVER = auto()
    """The run takes later evaluations. The next training gets another."""


class Bookmark(NamedTuple):
    """Enough of a claim to take it up again, also in another process."""

    identity: dict[str, str]
    phase: Phase
    step: int
    outcome: Status
    base: str | None
    output_dir: str | None
    log_dir: str | None


@dataclass(eq=False)
class Claim:
    """An adapter's hold on one attempt of a run."""

    opened: Opened
    owned: bool
    """Whether the adapter opened the run, and so ends it. Otherwise it is the user's."""
    users: Opened | None
    """The run that the user had open at the time."""
    setup: Setup
    rank: int
    resumed_at: int | None
    base: str | None = None
    """The id of the checkpoint's run, which this one is or has branched from."""
    named: bool = False
    """The user chose the run's id."""
    takes_models: dict[str, LogModel | None] = field(default_factory=dict)
    """The trackers that take artifacts, each with what its own variables ask for."""
    left_out: tuple[str, ...] = ()
    """Trackers of a borrowed run that write where a built-in does, and so get nothing twice."""
    layout: dict[str, str] = field(default_factory=dict)
    """What a resume needs to find the projects and folders that ``Setup.places`` gave."""
    fallback: "Claim | None" = None
    """The training before, which gets what this provisional run holds if none follows."""
    phase: Phase = Phase.WAITING
    began_at: int = 0
    step: int = 0
    failed: bool = False
    """A callback has stopped the training as failed."""
    outcome: Status = "finished"
    """How the training ended. A later evaluation must not make a crash look like a success."""

    @property
    def run(self) -> Run:
        return self.opened.run

    @property
    def training(self) -> bool:
        return self.phase not in (Phase.WAITING, Phase.OVER)

    @property
    def provisional(self) -> bool:
        """Whether no tracker has heard of the run yet, so that its events can still move."""
        delivery = self.opened.session.delivery
        return bool(self.owned and delivery and delivery.delayed)

    def is_current(self) -> bool:
        """Outside training, a run that the user has opened since takes this one's place."""
        return self.run.is_open and (self.training or registry.users_run() in (None, self.users))

    def already_in(self, trackers: Iterable[str] = ()) -> AbstractContextManager[None]:
        recorder, names = self.opened.session.recorder, (*self.left_out, *trackers)
        return recorder.already_in(names) if names and recorder else nullcontext()

    def identity(self) -> dict[str, str]:
        info = self.run.info
        fields = {"id": info.id, "project": info.project, "name": info.name, "group": info.group}
        fields |= {"folder": self.setup.folder(), **self.layout}
        return {} if self.rank else {key: value for key, value in fields.items() if value}

    def bookmark(self) -> Bookmark:
        phase = Phase.WAITING if self.phase is Phase.WAITING else Phase.OVER
        outcome = "failed" if self.failed else self.outcome
        start = self.run.info.start
        return Bookmark(
            self.identity(), phase, self.step, outcome, self.base, start.output_dir, start.log_dir
        )

    def branch_from(self, base: str | None) -> None:
        """Note the parent of a run that was opened, under the user's id, before that was known."""
        self.base, folder = base, RunFolder(self.run.dir)
        if self.owned and not (self.rank or self.run.info.parent or base == self.run.id):
            folder.create(replace(folder.header, parent=base), resume=True)

    def can_train(self, setup: Setup, saved: Saved, step: int) -> bool:
        """Whether a training that starts so is the one that this has been waiting for."""
        base = saved.get("id") if saved else None
        if base == self.run.id:  # Only a new attempt can abandon the rows after a checkpoint.
            same_run = step == self.resumed_at
        else:
            same_run = base == self.base or self.named
        untrained = self.phase in (Phase.WAITING, Phase.BEGUN)
        return untrained and same_run and setup.trial is self.setup.trial and self.is_current()

    def takes(self, setup: Setup, saved: Saved, step: int | None) -> bool:
        """Whether what a trainer logs outside training goes to this run."""
        if self.named or setup.trial is not None or (not self.owned and self.run.is_open):
            return True
        if saved:
            about_to_resume = self.provisional and step is not None
            return saved.get("id") in (self.run.id, self.base) or about_to_resume
        if self.phase is Phase.WAITING and not (self.fallback or self.base):
            # A job that only evaluates may try many models.
            return not self.is_of_another(setup) or setup.name == self.setup.name
        return not self.is_of_another(setup)

    def is_of_another(self, setup: Setup) -> bool:
        """Whether ``setup`` is of another trainer, with a model, name or folder of its own."""
        own = self.setup
        if setup.trainer is None or setup.trainer is own.trainer:
            return False
        if own.model is None:  # The script has logged with no trainer at hand.
            return self.phase is not Phase.WAITING
        moved = setup.chosen_dir is not None and setup.folder() != own.folder()
        return setup.model is not own.model or setup.name not in (None, own.name) or moved


def model_takers(opened: Opened) -> dict[str, LogModel | None]:
    chosen = opened.session.selection.chosen
    return {c.name: c.prepared.log_model for c in chosen if c.plugin.implements("hub_log_artifact")}
