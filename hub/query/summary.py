"""All that is shown of a run, gathered in one pass over its journal and then kept up to date."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from hub.errors import JournalError
from hub.events import (
    Captured,
    Data,
    Event,
    HasFile,
    Metrics,
    Offsets,
    Params,
    Stepped,
    Table,
    kind_of,
)
from hub.journal.codec import Damaged
from hub.journal.folder import RunFolder
from hub.journal.ranks import RankView
from hub.notices import Once
from hub.query.backlog import deliveries
from hub.query.captured import Parts
from hub.query.curve import Curve

_PENDING_POINTS = 100_000


class Logged(msgspec.Struct):
    """What a run holds under one key, if that is no metric."""

    kind: str
    key: str
    count: int = 0
    step: int | None = None
    latest: str | None = None
    """The text, or the file's path."""
    rows: int | None = None
    """Of a table, with all that was appended."""


class Summary:
    """A run's status, params, curves and deliveries as of the last ``refresh``."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._view = RankView(folder)
        self._clear()

    def _clear(self) -> None:
        self.attempts = 0
        self.params: dict[str, Any] = {}
        self.curves: dict[str, Curve] = defaultdict(Curve)
        self.others: dict[tuple[str, str], Logged] = {}
        self.parts = Parts()
        self.damaged = 0
        self.first_damaged: list[Damaged] = []
        self._offsets: Offsets = {}
        self._resumes: list[tuple[str, int | None]] = []

    def refresh(self) -> None:
        """Take in what was written since the last time."""
        folder = self.folder
        if not folder.exists():
            raise JournalError(f"The run's folder {folder.path} is gone.")
        # The status comes first: whatever was logged before an end is then read as well.
        outcome, changes = folder.outcome(), self._view.changes
        self.status, self.as_of, self.doubt = outcome.status, outcome.time, outcome.doubt
        sizes = self._view.look()
        resumes = folder.resumes()
        # Rows that were counted may since be abandoned, or give way to a lower rank's.
        if resumes != self._resumes or changes != self._view.changes:
            self._clear()
        self._resumes, self.attempts, self.info = resumes, len(resumes), folder.info()
        self.parts.attempt = outcome.attempt
        self._read(sizes)
        self.step = folder.last_step()
        self.deliveries = deliveries(folder, outcome)

    def to_data(self, keys: Iterable[str]) -> dict[str, Any]:
        """For ``--json``, with these metrics."""
        curves = {key: self.curves[key] for key in keys if key in self.curves}
        return {
            "status": self.status,
            "doubt": self.doubt,
            "ended": None if self.status == "running" else self.as_of,
            "attempts": self.attempts,
            "host": None if self.info.start.source else self.info.start.host,  # The importer's.
            "source": self.info.start.source,
            "command": self.info.start.command,
            "framework": self.info.start.framework,
            "step": self.step,
            "params": self.params,
            "metrics": {
                key: {
                    "last": curve.last,
                    "step": curve.last_step,
                    "min": curve.lowest,
                    "max": curve.highest,
                    "points": curve.count,
                    "non_finite": curve.non_finite,
                }
                for key, curve in curves.items()
            },
            "other": msgspec.to_builtins(list(self.others.values())),
            **self.parts.to_data(),
            "trackers": [delivery.to_data() for delivery in self.deliveries],
            "damaged_lines": self.damaged,
        }

    def _read(self, sizes: Offsets) -> None:
        # This loop sees every point, so it only sorts them by key; curves take them in bulk.
        pending: dict[str, list[Any]] = defaultdict(list)
        offsets, points = self._offsets, 0
        for whole, event in self._view.events(dict(offsets), sizes):
            offsets[whole.segment] = whole.offset
            if event is None:
                continue
            if type(event) is not Metrics:
                self._note(event)
                continue
            step = event.step
            for key, value in event.values.items():
                pending[key] += step, value
                points += 1
            if points > _PENDING_POINTS:
                self._draw(pending)
                points = 0
        self._draw(pending)

    def _draw(self, pending: dict[str, list[Any]]) -> None:
        for key, flat in pending.items():
            self.curves[key].extend(flat[::2], flat[1::2])
        pending.clear()

    def _note(self, event: Event) -> None:
        if isinstance(event, Params):
            self.params |= event.values
        elif isinstance(event, Damaged):
            self.damaged += 1
            if self.damaged <= Once.MOST + 1:
                self.first_damaged.append(event)
        elif isinstance(event, Captured) and not isinstance(event, HasFile):
            self.parts.note(event, self.info.created)
        elif isinstance(event, Data):
            kind, key = kind_of(event), event.subject
            logged = self.others.setdefault((kind, key), Logged(kind, key))
            logged.count += 1
            logged.step = event.step if isinstance(event, Stepped) else None
            logged.latest = event.preview
            if isinstance(event, Table):
                logged.rows = event.rows + ((logged.rows or 0) if event.append else 0)
