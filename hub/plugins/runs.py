"""What a tracker may need to know of the run that it is given."""

import contextlib
import time
from pathlib import Path

from hub.delivery.job_state import current
from hub.errors import JournalError
from hub.events import RunInfo
from hub.journal.destinations import Destination, InlineDestination
from hub.journal.folder import RunFolder
from hub.settings import env_text
from hub.start.registry import withdrawn

_claims: dict[tuple[str, str], str] = {}
"""For each variable and value that this process has seen, the hub run that got it."""


def claim_run_id(variable: str, run: RunInfo) -> str | None:
    """A variable that names one run of the backend, if ``run`` is this process's first to ask.

    Later runs, such as a search's trials, get ``None``. A new value serves once again.
    """
    id = env_text(variable)
    if id and _claims.get((variable, id)) in withdrawn:
        del _claims[variable, id]
    return id if id and _claims.setdefault((variable, id), run.id) == run.id else None


def is_running(run: RunInfo) -> bool:
    """Whether the run is still being written, by its journal as it is now."""
    return RunFolder(Path(run.dir)).outcome().status == "running"


def links_of(run: RunInfo, seconds: float = 0) -> dict[str, str]:
    """Each tracker's link to the run. It waits so many ``seconds`` for couriers that start up."""
    folder, deadline = RunFolder(Path(run.dir)), time.monotonic() + seconds
    links = {}
    for each in (*Destination.all(folder), *InlineDestination.all(folder)):
        while not ((cursor := each.cursor()).link or cursor.offsets or cursor.problem):
            if time.monotonic() >= deadline:
                break
            time.sleep(0.1)
        with contextlib.suppress(JournalError):
            if cursor.link:
                links[each.address().tracker] = cursor.link
    return links


def is_sync() -> bool:
    """Whether this courier works for ``hub sync``, rather than for the training that it reports.

    The run's folder, with its settings and ``state``, may then be someone else's.
    """
    return current.state is not None and current.state.job.attempt is None


def is_anonymous() -> bool:
    """Whether only the run's folder names the server, which then must get no credentials.

    Such a courier has no home folder or variables. This is for an SDK that looks elsewhere too.
    """
    return current.state is not None and current.state.job.anonymous
