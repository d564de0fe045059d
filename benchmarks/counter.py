"""A tracker that only counts points, to measure a courier without a backend."""

import resource
from collections.abc import Sequence
from pathlib import Path

import hub


class Counter:
    @hub.hookimpl
    def hub_open(self, run: hub.RunInfo) -> None:
        self._id, self._count = run.id, 0

    @hub.hookimpl
    def hub_log_metrics(self, batch: Sequence[hub.Metrics]) -> None:
        self._count += sum(len(row.values) for row in batch)

    @hub.hookimpl
    def hub_close(self) -> None:
        Path(f"{self._id}.count").write_text(str(self._count))
        Path(f"{self._id}.kib").write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
