"""All that is shown of a run."""

from collections.abc import Iterable
from typing import Any

import msgspec

from hub.journal.folder import RunFolder
from hub.query.backlog import deliveries
from hub.query.contents import decode_params
from hub.query.index.summary import SummaryIndex


class Summary:
    """A run's status, params, curves and deliveries as of the last ``refresh``."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.index = SummaryIndex(folder)

    def refresh(self) -> None:
        """Take in what was written since the last time."""
        overview, contents = self.index.read()
        outcome = overview.outcome
        self.status, self.as_of, self.doubt = outcome.status, outcome.time, outcome.doubt
        self.step, self.params = overview.step, decode_params(overview.params)
        self.curves, self.others, self.parts = contents.curves, contents.others, contents.parts
        self.parts.attempt = outcome.attempt
        self.damaged, self.first_damaged = contents.damaged, contents.first_damaged
        self.attempts, self.info = len(self.folder.attempts()), self.folder.info()
        self.deliveries = deliveries(self.folder, outcome, overview.sizes)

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
