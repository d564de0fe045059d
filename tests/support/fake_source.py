"""A source for the files of `fake_trackers`, and one that gives what a test has put in it."""

import json
from pathlib import Path

import hub
import hub.plugins

SHELF = {}
"""For each key, a run's fields and its items. An item that is an exception is raised."""


class Shelf:
    @hub.hookimpl
    def hub_recognises(self, place):
        return place == "shelf:"

    @hub.hookimpl
    def hub_list_runs(self):
        for key, (fields, _) in SHELF.items():
            yield hub.SourceRun(**{"key": key, "name": key, "store": "/s", "created": 1e9} | fields)

    @hub.hookimpl
    def hub_read_run(self, run):
        for item in SHELF[run.key][1]():
            if isinstance(item, BaseException):
                raise item
            yield item


class Calls:
    @hub.hookimpl
    def hub_find_copy(self, run, settings):
        path = Path(settings["dir"], f"notebook-{hub.plugins.file_name(run.id)}.calls")
        if not path.exists():
            return None
        calls = [json.loads(line) for line in path.read_text().splitlines()]
        status = [call[1] for call in calls if call[0] == "close"][-1]
        found = hub.SourceRun(key="", store="", name="", created=0, status=status, handle=calls)
        kinds = ("metrics", "params", "text")
        return hub.Copy(run=found, kinds=kinds, time_error=None, statuses={})

    @hub.hookimpl
    def hub_read_run(self, run):
        for kind, *call in run.handle:
            if kind == "metrics":
                yield [hub.Metrics(time=0, step=step, values=values) for step, values in call[0]]
            elif kind == "params":
                yield hub.Params(time=0, values=call[0])
            elif kind == "text":
                yield hub.Text(time=0, key=call[0], step=call[1], value=call[2])
