"""Takes what ``hub tag`` and ``hub rename`` have changed to one tracker."""

from collections.abc import Callable

from hub import notices
from hub.errors import RejectError, StopError, describe
from hub.events import Edits, RunInfo
from hub.journal.edits import NO_EDITS, read_edits
from hub.journal.folder import RunFolder

HOOK = "hub_apply_edits"


class EditSender:
    """Gives a tracker each new state of a run's edits, once. A refusal holds up no data.

    ``apply`` calls the tracker's hook, and ``confirm`` notes what the backend has.
    """

    def __init__(
        self,
        tracker: str,
        folder: RunFolder,
        apply: Callable[[RunInfo], None],
        confirm: Callable[[Edits], None],
    ) -> None:
        self._tracker, self._folder, self._apply, self._confirm = tracker, folder, apply, confirm
        self._tried = NO_EDITS
        self.refusal: str | None = None

    def send(self, *, warn: bool = False) -> None:
        if read_edits(self._folder.path) in (self._tried, NO_EDITS):
            return
        run = self._folder.info()
        self._tried, self.refusal = run.edits, None
        try:
            self._apply(run)
        except (RejectError, StopError) as error:
            self.refusal = describe(error)
            if warn:
                notices.warn(f"{self._tracker} did not take the new name or tags: {self.refusal}")
        else:
            self._confirm(run.edits)
