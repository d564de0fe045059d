"""Reads the loss file back, for ``hub verify``."""

import json
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path

import hub
from hub.plugins import LossFileSource, to_path
from hub_jsonl.lines import to_lines
from hub_jsonl.tracker import Settings


class JsonlSource(LossFileSource):
    """It recognises no place, since the source ``files`` takes loss files too."""

    @hub.hookimpl
    def hub_find_copy(self, run: hub.RunInfo, settings: Settings) -> hub.Copy | None:
        place = settings.place(run)
        if not (path := to_path(place)).is_file():
            return None

        def points(row: hub.Metrics) -> Iterator[tuple[str, float]]:
            for line in map(json.loads, to_lines(row, None, all_metrics=settings.all_metrics)):
                yield self.key_of(line["name"]), float(line["data"]["value"])

        read = partial(self._own_lines, path, run)
        copy = hub.SourceRun(
            key=place, store=place, name=run.name, created=run.created, handle=read
        )
        return hub.Copy(run=copy, points=points, time_error=None)

    def _own_lines(self, path: Path, run: hub.RunInfo) -> Iterator[hub.SourceItem]:
        """Other runs may have written to the file too. Only its time tells whose a line is."""
        moments = set(map(_moment, hub.read_run(Path(run.dir)).rows(abandoned=True)))
        for item in self.points(path):
            if not isinstance(item, hub.Metrics) or _moment(item) in moments:
                yield item


def _moment(row: hub.Metrics) -> int:
    """Without the hour and the minute, which depend on the zone of whoever wrote the line."""
    time = datetime.fromtimestamp(row.time)
    return (row.step * 60 + time.second) * 10**6 + time.microsecond
